"""Following small things that move further than their own size, which a pyramid's flow loses."""

from dataclasses import dataclass

import cv2
import numpy as np

from blur3d.background.pixels import Plane, disc
from blur3d.shutter.matching import Match, difference


@dataclass(frozen=True)
class SpeckConfig:
    """Lengths are in pixels of the working picture, and errors in its levels."""

    lost: float = 20
    """A pixel with this error towards both neighbours belongs to something that was lost."""
    areas: tuple[int, int] = 6, 1600
    most: int = 8
    """The largest few are sought."""
    reach: int = 120
    swerve: int = 8
    """By how much the move to one neighbour may differ from that from the other."""
    probes: int = 24
    """The pixels by which a speck is known."""
    found: float = 0.4
    """A match must bring the error under this share."""


CONFIG = SpeckConfig()
Link = tuple[Match, Match]
"""From a frame to its neighbour, and back."""


def follow_specks(before: Link, after: Link) -> tuple[Match, Match]:
    """The matches to both neighbours, mended where a lost speck is found in both."""
    matches = [
        own._replace(flow=own.flow.copy(), error=own.error.copy()) for own, _ in (before, after)
    ]
    error = np.minimum(matches[0].error, matches[1].error)
    lost = cv2.morphologyEx((error > CONFIG.lost).view(np.uint8), cv2.MORPH_OPEN, disc(1))
    _, labels, stats, _ = cv2.connectedComponentsWithStats(lost)
    areas = stats[:, cv2.CC_STAT_AREA]
    specks = [n for n in np.argsort(-areas) if n and CONFIG.areas[0] <= areas[n] <= CONFIG.areas[1]]
    targets = [_target(back) for _, back in (before, after)] if specks else []
    for speck in specks[: CONFIG.most]:
        mask = labels == speck
        pixels = np.argwhere(mask)[:: -(-areas[speck] // CONFIG.probes)]
        costs = [_costs(*pair, pixels) for pair in zip(matches, targets, strict=True)]
        ends = _steady_ends(*costs)
        left = [cost[end] for cost, end in zip(costs, ends, strict=True)]
        if max(left) < CONFIG.found * error[mask].mean():
            rimmed = cv2.dilate(mask.view(np.uint8), disc(1)) > 0
            for match, end, cost in zip(matches, ends, left, strict=True):
                match.flow[rimmed], match.error[rimmed] = np.subtract(end[::-1], CONFIG.reach), cost
    return matches[0], matches[1]


def _target(back: Match) -> np.ndarray:
    """A neighbour's levels, and a fourth channel that is 0 where a speck can be, since it moves."""
    still = (back.camera_error < CONFIG.lost / 2).view(np.uint8) * np.uint8(255)
    rim = (CONFIG.reach,) * 4
    return cv2.copyMakeBorder(cv2.merge([back.levels, still]), *rim, 0, value=(0, 0, 0, 255))


def _costs(match: Match, target: np.ndarray, pixels: np.ndarray) -> Plane:
    """The pixels' mean error for each move within reach."""
    side = 2 * CONFIG.reach + 1
    costs = np.zeros((side, side), np.float32)
    for y, x in pixels:
        costs += difference(target[y : y + side, x : x + side], (*match.levels[y, x].tolist(), 0))
    return costs / len(pixels)


def _steady_ends(before: Plane, after: Plane) -> list[tuple[int, int]]:
    """The cheapest two moves that are nearly opposite, as indices of the costs."""
    opposite = cv2.erode(before, disc(CONFIG.swerve))[::-1, ::-1]
    forward = cv2.minMaxLoc(after + opposite)[2]
    near = np.zeros(before.shape, np.uint8)
    cv2.circle(near, [2 * CONFIG.reach - n for n in forward], CONFIG.swerve + 1, [1], cv2.FILLED)
    return [(y, x) for x, y in (cv2.minMaxLoc(before, near)[2], forward)]
