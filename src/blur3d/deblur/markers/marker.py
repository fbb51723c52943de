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
from blur3d.measure.track import turns_suddenly

_GRAVITY = {"m": 9.81, "mm": 9810.0}
_GRAVITY_SLACK = 0.15
_WANDER = 0.08
"""Of a body's radius. Such jitter is smooth, and in parts a parabola."""
_AGREEMENT = 3
"""In standard errors of the path, within which a flight may speak for it."""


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
        """The same point of the scene in other units."""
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
            errors[agrees] = np.hypot(closer, corners * ~self._near_bounce(times, 2))[agrees]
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
        """Of a rigid object's centre, if it falls freely, and as fast as things do."""
        moving, scene = self.moving, self.scene
        if self.name or moving.bends:
            return None
        known = self._trusted(moving.times)
        track = moving.times, moving.position(moving.times), self._covariances
        found = find_flights(*(part[known] for part in track), up=scene.up)
        if found and not self._shows(found):
            return None
        if found and scene.unit and scene.clock.unit == "second":
            excess = np.linalg.norm(found.gravity) / _GRAVITY[scene.unit] - 1
            return found if abs(excess) < _GRAVITY_SLACK else None
        return found

    @cached_property
    def bouncing(self) -> Bool[np.ndarray, " frame"]:
        """The frames beside a sudden turn, in which a smooth path overshoots."""
        return (self._corner_errors > 0) | self._near_bounce(self.moving.times, 0.5)

    @cached_property
    def _corner_errors(self) -> Float[np.ndarray, " frame"]:
        """A smooth path cuts a corner, and errs by anything up to half the change of velocity."""
        times, frame = self.moving.times, 1 / self.scene.fps
        before, after = (
            self.moving.velocity(np.clip(times + step, times[0], times[-1]))
            for step in (-frame, frame)
        )
        return turns_suddenly(before, after) * np.linalg.norm(after - before, axis=1) / 12**0.5

    def _near_bounce(self, times: np.ndarray, frames: float) -> Bool[np.ndarray, " time"]:
        """Of those that the flight knows, and whose corners it does not cut."""
        bounces = [bounce.time_s for bounce in self.flight.bounces] if self.flight else []
        return (np.abs(times[:, None] - bounces) <= frames / self.scene.fps).any(axis=1)

    def _shows(self, found: FreeFlight) -> bool:
        """Whether it curves by more than the centre of a thing that sits may wander."""
        body = self.moving.body
        sag = np.linalg.norm(found.gravity) * np.diff(found.spans).max() ** 2 / 8
        return bool(sag > max(body.pixel, _WANDER * body.radius) * self.scene.world.scale)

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
        """A named point is defined by its pick, and has none."""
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
