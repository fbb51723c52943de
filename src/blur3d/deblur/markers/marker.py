"""A named point of a moving object, and what is known of its motion."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike

from blur3d.deblur.markers import uncertainty
from blur3d.deblur.markers.spin import shows_turn
from blur3d.deblur.model.centre import CentroidRays
from blur3d.deblur.scene.moving_object import MovingObject
from blur3d.deblur.scene.scene import Scene
from blur3d.measure.flight.fit import find_flights
from blur3d.measure.flight.free_flight import FreeFlight
from blur3d.measure.track import corner_errors, near_bounce, sag

_GRAVITY = {"m": 9.81, "mm": 9810.0}
_GRAVITY_SLACK = 0.15
_WANDER = 0.08
"""Of a body's radius: how far the centre of a thing that sits may wander. A flight sags more."""
_AGREEMENT = 3
"""In standard errors. A flight's velocity replaces the path's if they agree within so many."""


class Readings(NamedTuple):
    """In the capture's frame and units."""

    positions: Float[np.ndarray, "time 3"]
    velocities: Float[np.ndarray, "time 3"]
    speed_errors: Float[np.ndarray, " time"]
    """Standard errors."""
    trusted: Bool[np.ndarray, " time"]
    """Whether the object is there, explains the footage, and is seen by two cameras."""

    @property
    def speeds(self) -> Float[np.ndarray, " time"]:
        return np.linalg.norm(self.velocities, axis=-1)


@dataclass(frozen=True, eq=False)
class Marker:
    scene: Scene
    number: int
    """Of its object."""
    name: str = ""
    """Empty for the object's own centre."""
    offset: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """In the object's frame."""

    @property
    def label(self) -> str:
        return self.name or f"object{self.number}"

    def within(self, scene: Scene) -> "Marker":
        """The same point in a copy of the scene that has other units."""
        x, y, z = np.multiply(self.offset, scene.world.scale / self.scene.world.scale).tolist()
        return Marker(scene, self.number, self.name, (x, y, z))

    @cached_property
    def moving(self) -> MovingObject:
        whole = self.scene.objects[self.number]
        return whole.following(np.array(self.offset)) if any(self.offset) else whole

    @cached_property
    def readings(self) -> Readings:
        """In each of its frames."""
        return self.at(self.moving.times)

    def at(self, times: ArrayLike) -> Readings:
        """In free flight, velocities are the flight's, which many frames fix together."""
        times, moving, scene = np.atleast_1d(np.asarray(times, float)), self.moving, self.scene
        velocities, errors = moving.velocity(times), np.interp(times, moving.times, self._errors)
        corners = np.interp(times, moving.times, self._corner_errors)
        errors, trusted = np.hypot(errors, corners), self._trusted(times)
        if self.flight:
            _, flown, closer = self.flight.at(times)
            agrees = np.linalg.norm(flown - velocities, axis=1) < _AGREEMENT * errors
            velocities[agrees] = flown[agrees]
            corners[near_bounce(self.flight, times, 2 / scene.fps)] = 0  # The flight cuts none.
            errors[agrees] = np.hypot(closer, corners)[agrees]
        errors = np.hypot(errors, self._centre_drift)
        errors = np.hypot(errors, scene.scale_error * np.linalg.norm(velocities, axis=1))
        return Readings(moving.position(times), velocities, errors, trusted)

    @cached_property
    def spins(self) -> Float[np.ndarray, "frame 3"] | None:
        """The angular velocity in each frame, if the object is rigid and its surface shows it."""
        is_shown = not self.moving.bends and shows_turn(self.scene, self.moving.body)
        return self.moving.angular_velocity(self.moving.times) if is_shown else None

    @cached_property
    def flight(self) -> FreeFlight | None:
        """Of a rigid object's centre, if it falls freely: at about g, if the unit is known."""
        moving, scene = self.moving, self.scene
        if self.name or moving.bends:
            return None
        known = self._trusted(moving.times)
        track = moving.times, moving.position(moving.times), self._covariances
        found = find_flights(*(part[known] for part in track), up=scene.up)
        wander = max(moving.body.pixel, _WANDER * moving.body.radius) * scene.world.scale
        if not found or sag(found) <= wander:
            return None
        if scene.unit and scene.clock.unit == "second":
            excess = np.linalg.norm(found.gravity) / _GRAVITY[scene.unit] - 1
            return found if abs(excess) < _GRAVITY_SLACK else None
        return found

    @cached_property
    def bouncing(self) -> Bool[np.ndarray, " frame"]:
        """The frames beside a sudden turn, in which a smooth path overshoots."""
        near = near_bounce(self.flight, self.moving.times, 0.5 / self.scene.fps)
        return near | (self._corner_errors > 0)

    @cached_property
    def _corner_errors(self) -> Float[np.ndarray, " frame"]:
        times, frame = self.moving.times, 1 / self.scene.fps
        before, after = (
            self.moving.velocity(np.clip(times + step, times[0], times[-1]))
            for step in (-frame, frame)
        )
        return corner_errors(before, after)

    @cached_property
    def _measured(self) -> Bool[np.ndarray, " frame"]:
        cameras = uncertainty.camera_counts(self.scene, self.moving)
        return uncertainty.is_measured(self.moving.body, cameras)

    @cached_property
    def _covariances(self) -> Float[np.ndarray, "frame 3 3"]:
        return uncertainty.position_covariances(self.moving)

    @cached_property
    def _errors(self) -> Float[np.ndarray, " frame"]:
        moving, fps = self.moving, self.scene.fps
        path = moving.position(moving.times), moving.velocity(moving.times) / fps
        return fps * uncertainty.speed_errors(*path, self._covariances)

    @cached_property
    def _centre_drift(self) -> float:
        """The speed at which a centre may wander in its object. A picked point does not."""
        scene, world = self.scene, self.scene.world
        if self.name:
            return 0
        views = [world.normalised(scene.cameras[name]) for name in scene.training_cameras]
        return CentroidRays(self.moving.body, views).drift() * world.scale * scene.fps

    def _trusted(self, times: np.ndarray) -> Bool[np.ndarray, " time"]:
        body = self.moving.body
        rows = np.floor(self.scene.clock.counts(times) + 0.5).astype(int) - body.frames.start
        known = self._measured[rows.clip(0, len(body.frames) - 1)]
        return known & (rows >= 0) & (rows < len(body.frames))
