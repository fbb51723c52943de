"""How much of the model's change the frames bear out, place by place.

Two shares follow from seven cues by logistic regression: the *trust* in the change, and the
*keenness* with which the exposure is shortened. A doubtful edge is best drawn a little soft.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import expit

from blur3d.restore.level import Level
from blur3d.restore.motion import BEND, OWN_VELOCITY, VELOCITY, basis, length
from blur3d.restore.pixels import Picture, Plane, grey, resize, shrink, soften

_CELL_PX, _POOL_CELLS = 4, 6
_CAUTIOUS = 0.4
"""The part of the exposure that stays where keenness is 0."""
_LEAST_TRUST = 0.04

# fmt: off
WEIGHTS = np.array([
    # trust, keenness
    [0.63, 0.31],  # evidence: the change against what the own frame leaves unexplained
    [-12.27, -8.54],  # overblur: how far the recording is sharper than the model blurs it
    [-1.39, -0.53],  # swerve: the course's bend against the streak
    [-9.1, 4.17],  # slowing: the course's speed against the exposure's own
    [-0.32, -0.39],  # misfit: the neighbours' error on this part of the layer
    [-1.13, -0.86],  # streak
    [-0.86, 0.99],  # detail: the recording's fine texture
    [1.79, 1.29],  # constant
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
    return Shares((shares[..., 0] - _LEAST_TRUST).clip(min=0) / (1 - _LEAST_TRUST), shares[..., 1])


def trusted_change(level: Level, shares: Shares) -> Picture:
    """The tones to add to the level's own frame."""
    _, keen, cautious = changes(level)
    trust, keenness = (resize(share, level.shape)[..., None] for share in shares)
    return trust * (cautious + keenness * (keen - cautious))


def changes(level: Level) -> tuple[Picture, Picture, Picture]:
    """The predicted recording, and what shortening its exposure adds: wholly, and cautiously."""
    blurred, recorded = level.predicted(), level.pictures[0][0][..., 3:]
    keen, cautious = (
        (level.predicted(0, basis(0, level.shutter, part=part)) - blurred) * recorded
        for part in (0, _CAUTIOUS)
    )
    return blurred, keen, cautious


def cues(level: Level, blurred: Picture, change: Picture) -> Float[np.ndarray, "rows columns 8"]:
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
    errors, counted = _others_errors(level)
    return np.dstack(
        [
            np.log(energy / (pooled(grey(left**2) * streaked) + 1e-6 * pooled(streaked))),
            (pooled(grey(left * change)) / energy).clip(-1, 1),
            np.log(speed(motion[BEND]) + 0.5) - streak,
            (speed(motion[VELOCITY]) / (own_speed + 1)).clip(max=2),
            np.log(pooled(errors * opacity) / pooled(counted * opacity) + 1e-5),
            streak,
            np.log(pooled(grey(detail**2) * streaked) / pooled(streaked) + 1e-5),
            np.ones_like(energy),
        ]
    )


def _others_errors(level: Level) -> tuple[Plane, Plane]:
    """The squared error where each pixel of the layer lands in the neighbours, and its count."""
    sums = np.zeros(level.shape, np.float32)
    for frame in range(1, len(level.bases)):
        tones, pull = level.pictures[frame][0], np.zeros(level.shape, np.float32)
        error = (tones[..., :3] - level.predicted(frame)) * tones[..., 3:]
        pull[..., 0], pull[..., 1] = grey(soften(error, 1.5) ** 2), tones[..., 3]
        level.gather(level.paths(level.bases[frame]), pull, sums)
    return sums[..., 0], sums[..., 1]
