"""The standard error of a point's speed. The constants are ours, fitted to known motions."""

import numpy as np
from jaxtyping import Float
from scipy.ndimage import uniform_filter1d

from blur3d.deblur.model.body import Body
from blur3d.deblur.scene.moving_object import MovingObject

_NOISE_PX, _BENDING_NOISE_PX = 0.1, 0.3
"""A frame, for `_CAMERAS` cameras."""
_CAMERAS = 8
_USUAL_MISFIT = 0.1
_ROUGHNESS = 0.2
"""Of the change of acceleration in a frame, which is noise, or more than a spline can follow."""
_END_NOISE, _END_LAG = 2.0, 0.2
"""At an end, one side is missing: noise grows, and speed lags by a share of the acceleration."""
_SHARE = 0.003
"""Of the speed: the followed point is not quite the one that is meant, nor the rig quite true."""


def misfits(body: Body) -> Float[np.ndarray, " frame"]:
    return np.zeros(len(body.frames)) if body.misfit is None else body.misfit.numpy()


def floor(moving: MovingObject, velocities: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, " n"]:
    """What no number of frames averages away."""
    return _SHARE * np.linalg.norm(velocities, axis=1)


def speed_errors(moving: MovingObject, cameras: int) -> Float[np.ndarray, " frame"]:
    """In each of its frames, in the capture's units a second."""
    body, times, half = moving.body, moving.times, 0.5 / moving.clock.fps
    pixel = body.pixel * moving.world.scale * moving.clock.fps
    noise = pixel * (_BENDING_NOISE_PX if body.bends else _NOISE_PX) * (_CAMERAS / cameras) ** 0.5
    noise *= np.hypot(1, misfits(body) / _USUAL_MISFIT)
    velocities = moving.velocity(times)
    kicks = moving.velocity(times + half) - moving.velocity(times - half)
    jerks = np.square(np.diff(kicks, axis=0)).sum(axis=1) if len(times) > 1 else np.zeros(1)
    jerks = np.pad(jerks, 1, "edge")[: len(times) + 1]
    rough = uniform_filter1d((jerks[:-1] + jerks[1:]) / 2, 3, mode="nearest").clip(min=0) ** 0.5
    inside = np.minimum(np.arange(len(times)), np.arange(len(times))[::-1])
    ends = 0.3**inside * np.hypot(_END_NOISE * noise, _END_LAG * np.linalg.norm(kicks, axis=1))
    return np.linalg.norm([noise, _ROUGHNESS * rough, ends, floor(moving, velocities)], axis=0)
