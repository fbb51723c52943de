"""Where the fitted layer takes over from the network.

The layer knows the plate and the physics, and the network knows pictures, so they err in different
ways. Two gates follow from the cues: the *trust* in the layer, and the *sharpness*, which is how
far its exposure is shortened. An uncertain edge is best drawn a little soft.
"""

import cv2
import numpy as np
from scipy import ndimage

from blur3d.background.pixels import (
    Plane,
    bounding_box,
    disc,
    downsample,
    gaussian,
    grey,
    magnitude,
    max_difference,
    resize,
)
from blur3d.restore.gates import CELL_PX, Cues, gate, pooled
from blur3d.restore.layers.level import Level
from blur3d.restore.layers.motion import BEND, OWN_VELOCITY, VELOCITY

_POOL_CELLS = 6
_STILL_TONE = 0.005
_LONE = 0.3


def cues(level: Level, network_power: Plane) -> Cues:
    """Computes the gates' inputs at unit scale, given the power of the network's whole change.

    misfit: the neighbours' error on this part of the layer.
    evidence: the change against what the own frame leaves unexplained.
    excess: the change against the network's.
    swerve: the course's bend against the streak.
    detail: the recording's fine texture.
    lone: whether the streak's own shape gave its motion.
    """
    motion, window = level.motion, level.window

    def near(plane: Plane) -> Plane:
        return pooled(plane, _POOL_CELLS)

    def speed(nodes: np.ndarray) -> Plane:
        return near(opacity * motion.per_pixel(magnitude(nodes)[..., 0], level.shape)) / near(
            opacity
        )

    opacity, tones = level.state[..., 3], level.pictures[0][0]
    own, streaked = np.ascontiguousarray(tones[..., :3]), level.swept
    power = near(grey(np.mean(level.changes, axis=0) ** 2))
    left = near(grey(level.error(0) ** 2) * streaked) + 1e-6 * near(streaked)
    errors, counted = level.neighbour_errors(lambda error: grey(gaussian(error, 1.5) ** 2))
    streak = speed(motion[VELOCITY] + motion[OWN_VELOCITY]) * level.shutter
    network = near(window.cut(resize(network_power, window.frames[0].moving.shape), level.scale))
    lone = near(window.lone(level.scale) * streaked) / (near(streaked) + 1e-4)
    return {
        "misfit": np.log(near(errors * opacity) / near(counted * opacity) + 1e-5),
        "evidence": np.log(power / left),
        "excess": np.log((power + 1e-6) / (network + 1e-6)) * (1 - lone),
        "swerve": np.log((speed(motion[BEND]) + 0.5) / (streak + 0.3)) * (1 - lone),
        "detail": np.log(
            near(grey((own - gaussian(own, 1.5)) ** 2) * streaked) / near(streaked) + 1e-5
        ),
        "lone": lone,
    }


def trust(level: Level, cues: Cues) -> Plane:
    """Gates the layer. A lone streak is gated as a whole, or it would keep a faint tail."""
    shares, (labels, count) = gate("layers", cues), ndimage.label(cues["lone"] > _LONE)
    for label in range(1, count + 1):
        shares[labels == label] = shares[labels == label].max()
    return shares * reach(level)


def reach(level: Level) -> Plane:
    """1 in the cells that the layer may change: swept by it, in view, and not still."""
    return _in_view(level) * _changing(level) * _nearby(level.swept)


def _nearby(plane: Plane) -> Plane:
    return cv2.dilate(downsample(plane, CELL_PX), disc(1))


def _in_view(level: Level) -> Plane:
    """Falls to 0 where a streak leaves the picture, since nothing there holds the layer."""
    reach = np.abs(level.motion.velocity(level.shape)) * level.shutter * 0.75 + 1e-3
    recorded, (rows, columns) = level.pictures[0][0][..., 3], np.indices(level.shape[:2])
    ys, xs = bounding_box(recorded > 0)
    across = np.minimum(columns - xs.start + 1, xs.stop - columns) / reach[..., 0]
    down = np.minimum(rows - ys.start + 1, ys.stop - rows) / reach[..., 1]
    return downsample(np.minimum(across, down).clip(0, 1).astype(np.float32) ** 2, CELL_PX)


def _changing(level: Level) -> Plane:
    """Falls to 0 where the frames agree within their noise, whatever the plate says."""
    own, *others = (np.ascontiguousarray(tones[..., :3]) for tones, _ in level.pictures)
    apart = gaussian(np.max([max_difference(own, other) for other in others], axis=0), 1.5)
    return (_nearby(apart) / (2 * np.percentile(apart, 25) + _STILL_TONE) - 1).clip(0, 1)
