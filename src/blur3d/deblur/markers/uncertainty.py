"""The standard error of a point's speed, from the covariances that the fit found for its nodes.

The path is taken to have white jerk, as strong as its own third differences nearby, and to be
measured in each frame with that covariance. Kriging then gives the speed's variance, which grows
at ends, gaps and bounces by itself.
"""

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.ndimage import uniform_filter1d

from blur3d.deblur.model.animation import POSITION, twist_jacobians
from blur3d.deblur.model.body import Body
from blur3d.deblur.scene.moving_object import MovingObject
from blur3d.deblur.scene.scene import Scene

MOST_MISFIT = 0.3
"""Of the change around an object in a frame. With more left unexplained, nothing is reported."""
_UNSTATED_PX = 0.3
"""The standard error of a place in a scene of blur3d 0.5 or earlier, which stored none."""
_WINDOW = 7
"""Frames. Farther ones hardly bear on a speed."""


def camera_counts(scene: Scene, moving: MovingObject) -> Int[np.ndarray, " frame"]:
    """How many training cameras are running, and have the point in their picture."""
    frames, places = np.array(moving.body.frames), moving.position(moving.times)
    counts = np.zeros(len(frames), int)
    for name in scene.training_cameras:
        instants = scene.recordings[name].instants if name in scene.recordings else frames
        is_running = (instants[0] - 1 < frames) & (frames < instants[-1] + 1)
        counts += is_running & scene.cameras[name].look_up(places)[2]
    return counts


def is_measured(body: Body, cameras: Int[np.ndarray, " frame"]) -> Bool[np.ndarray, " frame"]:
    return (cameras >= 2) & (body.misfit is None or body.misfit.numpy() <= MOST_MISFIT)


def position_covariances(moving: MovingObject) -> Float[np.ndarray, "frame 3 3"]:
    """In the capture's frame and units. The errors of neighbouring nodes count as one."""
    body, world = moving.body, moving.world
    if body.covariances is None:
        return np.tile(
            (_UNSTATED_PX * body.pixel * world.scale) ** 2 * np.eye(3), (len(body.frames), 1, 1)
        )
    weights = body.skin(body.centre[None])[0].numpy()
    own = weights > 0
    places = world.normalised_points(moving.position(moving.times))
    arms = places[:, None] - body.animation.controls.numpy()[1:-1, own, POSITION]
    jacobians = world.scale * world.rotation @ twist_jacobians(arms)
    each = jacobians @ body.covariances.numpy()[:, own] @ jacobians.mT
    return np.average(each, axis=1, weights=weights[own])


def speed_errors(
    places: Float[np.ndarray, "frame 3"],
    velocities: Float[np.ndarray, "frame 3"],
    covariances: Float[np.ndarray, "frame 3 3"],
) -> Float[np.ndarray, " frame"]:
    """With time in frames. It includes the gap between the given speed and the kriged one."""
    count, speeds = len(places), np.linalg.norm(velocities, axis=1)
    ways = np.where(speeds[:, None] > 0, velocities / (speeds[:, None] + 1e-30), (1, 0, 0))
    size = min(_WINDOW, count)
    rows = (np.arange(count) - size // 2).clip(0, count - size)[:, None] + np.arange(size)
    lags = (rows - np.arange(count)[:, None]).astype(float)
    noise = np.einsum("fi,fnij,fj->fn", ways, covariances[rows], ways)
    if count < 4:  # No jerk shows, so a straight line must do.
        return np.sqrt(2 * noise.max(axis=1) + velocities.var(axis=0).sum())
    # A third difference has 0.55 of the jerk's variance.
    thirds = np.pad(np.square(np.diff(places, 3, axis=0)).mean(axis=1), 2, "edge")
    jerks = uniform_filter1d((thirds[:-1] + thirds[1:]) / 2, 3, mode="nearest") / 0.55
    jerks = np.maximum(jerks, 1e-3 * np.median(noise, axis=1)) + 1e-30
    trends = lags[..., None] ** np.arange(3)
    kernel = -(np.abs(lags[:, :, None] - lags[:, None]) ** 5) / 240
    kernel += np.eye(size) * (noise / jerks[:, None])[:, None]
    matrix = np.block([[kernel, trends], [trends.mT, np.zeros((count, 3, 3))]])
    wanted = np.c_[np.sign(lags) * lags**4 / 48, np.tile([0, 1, 0], (count, 1))]
    weights = np.linalg.solve(matrix, wanted[..., None])[..., 0]
    kriged = np.einsum("fn,fni,fi->f", weights[:, :size], places[rows] - places[:, None], ways)
    return np.sqrt((-jerks * np.vecdot(weights, wanted)).clip(min=0) + (kriged - speeds) ** 2)
