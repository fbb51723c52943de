"""How sure a point's speed is. The constants are ours, fitted to motions that are known."""

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.ndimage import distance_transform_cdt, uniform_filter1d

from blur3d.deblur.model.body import Body
from blur3d.deblur.scene.moving_object import MovingObject
from blur3d.deblur.scene.scene import Scene

MOST_MISFIT = 0.3
"""Of the change around an object in a frame. With more left unexplained, nothing is reported."""
_NOISE_PX, _LOCAL_NOISE_PX = 0.035, 0.2
"""A frame: of a rigid body, which all its pixels fix, and of a point that only a few do."""
_FEW_PX = 4
"""From the centre to the rim."""
_CAMERAS, _CAMERA_POWER = 8, 0.75
"""Those are for so many cameras. Fewer see from fewer sides too, hence more than a square root."""
_USUAL_MISFIT = 0.04
_ROUGHNESS = 0.07
"""Of the change of acceleration in a frame, which is noise, or more than a spline can follow."""
_END_NOISE, _END_LAG, _END_DECAY = 3.0, 0.1, 0.3
"""At an end, one side is missing: noise grows, and speed lags by a share of the acceleration."""
_SHARE = 0.002
"""Of the speed: the followed point is not quite the one that is meant, nor the rig quite true."""


def misfits(body: Body) -> Float[np.ndarray, " frame"]:
    return np.zeros(len(body.frames)) if body.misfit is None else body.misfit.numpy()


def witnesses(scene: Scene, moving: MovingObject) -> Int[np.ndarray, " frame"]:
    """How many training cameras are running, and have the point in their picture."""
    frames, places = np.array(moving.body.frames), moving.position(moving.times)
    counts = np.zeros(len(frames), int)
    for name in scene.training_cameras:
        instants = scene.recordings[name].instants if name in scene.recordings else frames
        is_running = (instants[0] - 1 < frames) & (frames < instants[-1] + 1)
        counts += is_running & scene.cameras[name].look_up(places)[2]
    return counts


def known(body: Body, cameras: Int[np.ndarray, " frame"]) -> Bool[np.ndarray, " frame"]:
    return (misfits(body) <= MOST_MISFIT) & (cameras >= 2)


def floor(velocities: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, " n"]:
    """What no number of frames averages away."""
    return _SHARE * np.linalg.norm(velocities, axis=1)


def speed_errors(
    moving: MovingObject, cameras: Int[np.ndarray, " frame"]
) -> Float[np.ndarray, " frame"]:
    """The standard error in each of its frames, in the capture's units a second."""
    body, times, half = moving.body, moving.times, 0.5 / moving.clock.fps
    is_local = body.bends or body.reach < _FEW_PX * body.pixel
    noise_px = _LOCAL_NOISE_PX if is_local else _NOISE_PX
    noise = (_CAMERAS / cameras.clip(min=1)) ** _CAMERA_POWER
    noise *= np.hypot(1, misfits(body) / _USUAL_MISFIT)
    noise *= noise_px * body.pixel * moving.world.scale * moving.clock.fps
    kicks = moving.velocity(times + half) - moving.velocity(times - half)
    jerks = np.square(np.diff(kicks, axis=0)).sum(axis=1) if len(times) > 1 else np.zeros(1)
    jerks = np.pad(jerks, 1, "edge")[: len(times) + 1]
    rough = uniform_filter1d((jerks[:-1] + jerks[1:]) / 2, 3, mode="nearest").clip(min=0) ** 0.5
    inside = distance_transform_cdt(np.pad(known(body, cameras), 1))[1:-1].clip(min=1) - 1
    ends = np.hypot(_END_NOISE * noise, _END_LAG * np.linalg.norm(kicks, axis=1))
    parts = noise, _ROUGHNESS * rough, _END_DECAY**inside * ends, floor(moving.velocity(times))
    return np.linalg.norm(parts, axis=0)
