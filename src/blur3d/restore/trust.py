"""How much of the model's change the frames bear out, place by place.

Two shares follow from nine cues by logistic regression: the *trust* in the change, and the
*keenness* with which the exposure is shortened. A doubtful edge is best drawn a little soft.
"""

from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float
from scipy.special import expit

from blur3d.restore.level import Level
from blur3d.restore.motion import BEND, OWN_VELOCITY, VELOCITY, basis, length
from blur3d.restore.pixels import Picture, Plane, disc, distance, grey, resize, shrink, soften

_CELL_PX, _POOL_CELLS = 4, 6
_CAUTIOUS = 0.4
"""The part of the exposure that stays where keenness is 0."""
_LEAST_TRUST = 0.04
_STILL_TONE = 0.005

# Fitted to sharp truth as docs/restore-method.md says. A change to the fit calls for new ones.
# fmt: off
WEIGHTS = np.array([
    # trust, keenness
    [0.32, 0.15],  # evidence: the change against what the own frame leaves unexplained
    [-13.47, -10.95],  # overblur: how far the recording is sharper than the model blurs it
    [-1.31, -0.51],  # swerve: the course's bend against the streak
    [-4.96, 2.52],  # slowing: the course's speed against the exposure's own
    [-0.58, -0.51],  # misfit: the neighbours' error on this part of the layer
    [-0.46, -0.95],  # streak
    [-0.34, 1.07],  # detail: the recording's fine texture
    [0.58, 0.15],  # contrast of the layer with the plate, which a shadow lacks
    [-0.83, 1.42],  # the neighbours are all on one side
    [-0.52, 3.38],  # constant
], np.float32)
# fmt: on


class Shares(NamedTuple):
    """Coarse maps of the window, from 0 to 1."""

    trust: Plane
    keenness: Plane


def judge(level: Level) -> Shares:
    """Of a level at unit scale."""
    blurred, keen, cautious = changes(level)
    shares = expit(cues(level, blurred, (keen + cautious) / 2) @ WEIGHTS)
    trust = (shares[..., 0] - _LEAST_TRUST).clip(min=0) / (1 - _LEAST_TRUST)
    return Shares(trust * _in_view(level) * _changing(level), shares[..., 1])


def _in_view(level: Level) -> Plane:
    """Falls to 0 where a streak leaves the picture, since nothing there holds the layer."""
    reach = np.abs(level.motion.velocity(level.shape)) * level.shutter * 0.75 + 1e-3
    recorded, (rows, columns) = level.pictures[0][0][..., 3], np.indices(level.shape[:2])
    left, top, width, height = cv2.boundingRect(recorded.astype(np.uint8))
    across = np.minimum(columns - left + 1, left + width - columns) / reach[..., 0]
    down = np.minimum(rows - top + 1, top + height - rows) / reach[..., 1]
    return shrink(np.minimum(across, down).clip(0, 1).astype(np.float32) ** 2, _CELL_PX)


def _changing(level: Level) -> Plane:
    """Falls to 0 where the frames agree within their noise, whatever the plate says."""
    own, *others = (np.ascontiguousarray(tones[..., :3]) for tones, _ in level.pictures)
    apart = soften(np.max([distance(own, other) for other in others], axis=0), 1.5)
    nearby = cv2.dilate(shrink(apart, _CELL_PX), disc(1))
    return (nearby / (2 * np.percentile(apart, 25) + _STILL_TONE) - 1).clip(0, 1)


def trusted_change(level: Level, shares: Shares) -> Picture:
    """The tones to add to the level's own frame."""
    _, keen, cautious = changes(level)
    trust, keenness = (resize(share, level.shape)[..., None] for share in shares)
    keen *= trust * keenness
    cautious *= trust * (1 - keenness)
    return np.add(keen, cautious, out=keen)


def changes(level: Level) -> tuple[Picture, Picture, Picture]:
    """The predicted recording, and what shortening its exposure adds: wholly, and cautiously."""
    blurred, recorded = level.predicted(), level.pictures[0][0][..., 3:]
    keen, cautious = (
        (level.predicted(0, basis(0, level.shutter, part=part)) - blurred) * recorded
        for part in (0, _CAUTIOUS)
    )
    return blurred, keen, cautious


def cues(level: Level, blurred: Picture, change: Picture) -> Float[np.ndarray, "rows columns 10"]:
    """In the order of `WEIGHTS`. Each is a mean over the layer nearby, or a ratio of two."""
    motion = level.motion

    def pooled(plane: Plane) -> Plane:
        return soften(shrink(plane, _CELL_PX), _POOL_CELLS) + 1e-12

    opacity, tones = level.state[..., 3], level.pictures[0][0]
    streaked = np.minimum(4 * level.smear(level.paths(level.bases[0]))[..., 3], 1) * tones[..., 3]
    own = np.ascontiguousarray(tones[..., :3])
    left, detail = own - blurred, own - soften(own, 1.5)
    energy, mass = pooled(grey(change**2)), pooled(opacity)

    def speed(nodes: np.ndarray) -> Plane:
        return pooled(opacity * motion.per_pixel(length(nodes)[..., 0], level.shape)) / mass

    own_speed = speed(motion[VELOCITY] + motion[OWN_VELOCITY])
    streak = np.log(own_speed * level.shutter + 0.3)
    errors, counted = level.others_errors(lambda error: grey(soften(error, 1.5) ** 2))
    contrast = grey((level.state[..., :3] - np.sqrt(level.pictures[0][1][..., :3])) ** 2)
    one_sided = len({np.sign(offset) for offset in level.window.offsets[1:]}) == 1
    return np.dstack(
        [
            np.log(energy / (pooled(grey(left**2) * streaked) + 1e-6 * pooled(streaked))),
            (pooled(grey(left * change)) / energy).clip(0, 1),
            np.log(speed(motion[BEND]) + 0.5) - streak,
            (speed(motion[VELOCITY]) / (own_speed + 1)).clip(max=2),
            np.log(pooled(errors * opacity) / pooled(counted * opacity) + 1e-5),
            streak,
            np.log(pooled(grey(detail**2) * streaked) / pooled(streaked) + 1e-5),
            np.log(pooled(contrast * opacity) / mass + 1e-3),
            np.full_like(energy, one_sided),
            np.ones_like(energy),
        ]
    )
