"""A photomontage of the empty scene: which frame shows it at each place.

The commonest value of a pixel is often a subject that stays put. So a frame is chosen for each
place by a graph cut: its pixels should recur, stand still, not have the colours of what moves,
and meet the next frame's without a seam. A piece of a subject cannot end without one.
"""

from collections.abc import Sequence
from itertools import combinations, pairwise

import cv2
import numpy as np
from jaxtyping import Float, Int
from scipy.ndimage import gaussian_filter
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, maximum_flow

from blur3d.background.pixels import Plane, Rgb, downsample, gaussian, grey

Colours = Float[np.ndarray, "frames places 3"]
Costs = Float[np.ndarray, "frames places"]
Choice = Int[np.ndarray, " places"]

_LEAST_NOISE = (0.7 / 255) ** 2
_PLACE_PX = 4
_RARE, _MOVING, _COLOURED = 0.4, 0.7, 2.0
_SEAM = 1.5
"""The cost of a seam, for each tone by which the two frames differ along it."""
_BINS = 24
_SWEEPS = 2
_CHANGE_PX, _CHANGE_LEVELS = 6, 8
"""Flow wanders on a plain wall, so it counts only this near to a change of this size."""


def montage_weights(frames: Sequence[Rgb]) -> list[Plane]:
    """Each frame's weight in the montage. The frames are in order, aligned and equally lit."""
    noise = max(
        np.median([np.median(_squared_error(*pair)) for pair in pairwise(frames)]), _LEAST_NOISE
    )

    def alike(first: Rgb, second: Rgb) -> Plane:
        return 1 / (1 + _squared_error(first, second) / np.float32(4 * noise)) ** 2

    votes = np.full((len(frames), *frames[0].shape[:2]), 0.3, np.float32)
    for first, second in combinations(range(len(frames)), 2):
        votes[[first, second]] += alike(frames[first], frames[second])
    rarity = np.stack([downsample(-np.log(vote), _PLACE_PX) for vote in votes])
    pictures, moving = np.stack([downsample(frame, _PLACE_PX) for frame in frames]), _moving(frames)
    coloured = _foreground_odds(pictures, moving)
    choice = _alpha_expansion(_RARE * rarity + _MOVING * moving + _COLOURED * coloured, pictures)

    chosen = cv2.resize(choice, frames[0].shape[1::-1], interpolation=cv2.INTER_NEAREST)
    montage = np.empty_like(frames[0])
    for number, frame in enumerate(frames):
        montage[chosen == number] = frame[chosen == number]
    shares = [alike(frame, montage) for frame in frames]
    total = sum(shares)
    return [gaussian(share / total, 1.5) for share in shares]


def _squared_error(first: Rgb, second: Rgb) -> Plane:
    return gaussian(grey(cv2.absdiff(first, second) ** 2), 1.5)


def _moving(frames: Sequence[Rgb]) -> Float[np.ndarray, "frames rows columns"]:
    """1 where optical flow finds a pixel's move to both the frame before and the one after."""
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    shades = [cv2.convertScaleAbs(grey(frame), alpha=255) for frame in frames]

    def moves(own: np.ndarray, other: np.ndarray) -> Plane:
        speed = cv2.magnitude(*cv2.split(flow.calc(own, other, None)))  # type: ignore[call-overload]
        change = gaussian(cv2.absdiff(own, other).astype(np.float32), _CHANGE_PX)
        return downsample(np.minimum(speed, 1) * np.minimum(change / _CHANGE_LEVELS, 1), _PLACE_PX)

    forwards = [moves(own, other) for own, other in pairwise(shades)]
    backwards = [moves(own, other) for other, own in pairwise(shades)]
    return np.minimum(forwards + backwards[-1:], forwards[:1] + backwards)


def _foreground_odds(pictures: np.ndarray, moving: np.ndarray) -> np.ndarray:
    """Half the log odds, within ±1, that a colour belongs to what moves and not to its way."""
    bins = (pictures * _BINS).astype(int).clip(0, _BINS - 1) @ [_BINS**2, _BINS, 1]

    def frequency(weights: np.ndarray) -> np.ndarray:
        shares = np.bincount(bins.ravel(), weights.ravel(), _BINS**3) / max(weights.sum(), 1)
        return gaussian_filter(shares.reshape((_BINS,) * 3), 0.5).ravel() + 1e-5

    odds = frequency(moving) / frequency((1 - moving) * moving.max(axis=0))
    return (np.log(odds) / 2).clip(-1, 1)[bins]


def _alpha_expansion(costs: np.ndarray, pictures: np.ndarray) -> np.ndarray:
    """The frame for each place, by α-expansion (Boykov, Veksler and Zabih, 2001)."""
    count, *shape = costs.shape
    places = np.arange(costs[0].size).reshape(shape)
    left = np.r_[places[:, :-1].ravel(), places[:-1].ravel()]
    right = np.r_[places[:, 1:].ravel(), places[1:].ravel()]
    costs, colours = costs.reshape(count, -1), pictures.reshape(count, -1, 3)
    choice = costs.argmin(axis=0)
    for frame in [*range(count)] * _SWEEPS:
        choice[_expansion_move(frame, choice, costs, colours, left, right)] = frame
    return choice.reshape(shape).astype(np.int32)


def _expansion_move(
    frame: int, choice: Choice, costs: Costs, colours: Colours, left: np.ndarray, right: np.ndarray
) -> np.ndarray:
    """The places that together gain most by changing to `frame`: one side of a minimum cut."""

    def seam(first: Choice | int, second: Choice | int) -> np.ndarray:
        sides = (
            cv2.absdiff(flat.take(first * size + side, 0), flat.take(second * size + side, 0))
            for side in (left, right)
        )
        return np.add(*sides) @ np.full(3, _SEAM, np.float32)

    size, flat = len(choice), colours.reshape(-1, 3)
    places, source, sink = np.arange(size), size, size + 1
    neither = seam(choice[left], choice[right])
    only_right, only_left = seam(choice[left], frame), seam(frame, choice[right])
    change = costs[frame] - costs[choice, places]
    change += np.bincount(left, only_left - neither, size) - np.bincount(right, only_left, size)
    capacity = np.r_[only_right + only_left - neither, change, -change].clip(min=0)
    tails, heads = np.r_[left, [source] * size, places], np.r_[right, places, [sink] * size]
    ends = tails.astype(np.int32), heads.astype(np.int32)
    graph = csr_array((np.rint(200 * capacity).astype(np.int32), ends), (size + 2, size + 2))
    spare = (graph - maximum_flow(graph, source, sink).flow) > 0
    reached = breadth_first_order(spare.T.tocsr(), sink, return_predecessors=False)
    return reached[reached < size]
