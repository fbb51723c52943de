"""How the camera and the layers of a scene move.

At time t, the point x of the picture shows what a layer has at x − D(x, t) at time 0. The
displacement D is a sum of five fixed terms, (x, y, 1, sin(k₁·x + φ₁), sin(k₂·x + φ₂)), each with a
weight that depends on the time alone. So all the instants of an exposure are one matrix product.
"""

import math
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from blur3d.restore.network.training.scenes.sampler import Sampler, Span, Vector

SIDE = 256

Times = Float[np.ndarray, " instants"]
Weights = Float[np.ndarray, "instants terms 2"]

_LARGEST_TERMS = np.array([SIDE / 2, SIDE / 2, 1, 1, 1])
_STEEPEST_DEFORMATION, _STEEPEST_BEND = 0.2, 0.12
"""In pixels per pixel and frame. Steeper ones could fold the picture, which leaves no true flow."""


@dataclass(frozen=True)
class AffineMotionConfig:
    """How a camera or a thing moves. Its other motions are in proportion to its speed."""

    still_share: float
    speed: Span
    """Pixels a frame, drawn evenly in the logarithm."""
    fast_share: float
    fast_speed: Span
    """These leave the long streaks."""
    tremor: float
    """The most speed of its shaking."""
    turn: float
    """Radians a frame for each pixel a frame, typically. It also zooms and shears, by less."""
    bend: float
    """The most speed of the waves that bend it."""
    acceleration: float = 0.65
    tremor_rate: Span = (1, 6)
    """Radians a frame."""
    erratic_share: float = 0.12
    """These are knocked off their course at one instant, and shake hard and quickly."""
    erratic_tremor_rate: Span = (4, 14)


@dataclass(frozen=True)
class MotionConfig:
    camera: AffineMotionConfig = AffineMotionConfig(
        0.35, (2, 56), fast_share=0.04, fast_speed=(56, 120), tremor=2.3, turn=0.0005, bend=0.2
    )
    things: AffineMotionConfig = AffineMotionConfig(
        0.15, (2.5, 72), fast_share=0.08, fast_speed=(80, 200), tremor=1.1, turn=0.004, bend=0.6
    )
    stabilised_share: float = 0.2
    """A stabiliser takes the camera's move out between frames, and leaves its blur in each."""
    followed_share: float = 0.15
    """Things that the camera follows, so that its own motion does not move them."""
    parallax_share: float = 0.5
    parallax: Span = (0.4, 1.6)
    """How far the camera moves a thing, against the backdrop."""
    bend_wavelength: Span = (120, 700)


@dataclass(frozen=True)
class AffineMotion:
    """An affine motion: a path, and a deformation about a pivot."""

    speed: float
    velocity: Vector
    acceleration: Vector
    tremor: Vector
    """The shaking's peak velocity."""
    tremor_rate: float
    tremor_phase: float
    knock: Vector
    """The velocity changes by this at `knock_time`."""
    knock_time: float
    deformation: Float[np.ndarray, "2 2"]
    """What a frame adds to a point, as a matrix that its row (x, y) is multiplied by."""
    easing: float
    """The deformation at time t is that of t + easing × t² frames."""
    pivot: Vector

    def weights(self, times: Times) -> Weights:
        """Of the terms x, y and 1."""
        t = times[:, None]
        swing = np.sin(self.tremor_rate * t + self.tremor_phase) - math.sin(self.tremor_phase)
        since_knock = (abs(t - self.knock_time) - abs(self.knock_time)) / 2
        path = self.velocity * t + self.acceleration * t**2 + self.knock * since_knock
        path += self.tremor * swing / self.tremor_rate
        matrices = self.deformation * (t + self.easing * t**2)[..., None]
        return np.concatenate([matrices, (path - self.pivot @ matrices)[:, None]], 1)


@dataclass(frozen=True)
class Bend:
    """Two standing waves that grow with time, as limbs, cloth and uneven depth give."""

    wave_vectors: Float[np.ndarray, "2 waves"]
    phases: Float[np.ndarray, " waves"]
    velocities: Float[np.ndarray, "waves 2"]
    easing: float

    def weights(self, times: Times) -> Weights:
        return self.velocities * (times + self.easing * times**2)[:, None, None]


@dataclass(frozen=True)
class CameraMotion:
    course: AffineMotion
    stabilised: float
    """The share of its move from frame to frame that is taken out."""

    def weights(self, frame: int, offsets: Times) -> Weights:
        moved = self.course.weights(frame + offsets)
        return moved - self.stabilised * self.course.weights(np.array([frame], float))


@dataclass(frozen=True)
class LayerMotion:
    """All that moves one layer."""

    own: AffineMotion
    camera: CameraMotion
    parallax: float
    bend: Bend

    def weights(self, frame: int, offsets: Times) -> Weights:
        """Of all five terms, at instants that are given from the middle of a frame."""
        times = frame + offsets
        affine = self.own.weights(times) + self.parallax * self.camera.weights(frame, offsets)
        return np.concatenate([affine, self.bend.weights(times)], 1)

    def streak(self, frame: int, exposure: float) -> float:
        """About the longest way that a point of the picture goes during an exposure."""
        steps = np.diff(self.weights(frame, np.linspace(-0.5, 0.5, 9) * exposure), axis=0)
        return float(np.linalg.norm(np.linalg.norm(steps, axis=2).sum(0) * _LARGEST_TERMS))


def draw_camera(sampler: Sampler, config: MotionConfig) -> CameraMotion:
    stabilised = sampler.uniform(0.4, 1) * sampler.chance(config.stabilised_share)
    return CameraMotion(_draw_affine(sampler, config.camera, np.zeros(2)), stabilised)


def draw_motion(
    sampler: Sampler, config: MotionConfig, camera: CameraMotion, pivot: Vector | None
) -> LayerMotion:
    """Of a thing that turns about `pivot`, or without one of the backdrop."""
    if pivot is None:
        own, parallax = _draw_affine(sampler, config.things, np.zeros(2), still=True), 1.0
    else:
        own = _draw_affine(sampler, config.things, pivot)
        parallax = sampler.uniform(*config.parallax) if sampler.chance(config.parallax_share) else 1
        parallax *= not sampler.chance(config.followed_share)
    bending = config.things.bend * own.speed + config.camera.bend * camera.course.speed
    return LayerMotion(own, camera, parallax, _draw_bend(sampler, config.bend_wavelength, bending))


def _draw_affine(
    sampler: Sampler, config: AffineMotionConfig, pivot: Vector, still: bool = False
) -> AffineMotion:
    speed = sampler.log_uniform(
        *config.fast_speed if sampler.chance(config.fast_share) else config.speed
    )
    speed *= not (still or sampler.chance(config.still_share))
    erratic = sampler.chance(config.erratic_share)
    tremor = sampler.uniform(0.5, 1) if erratic else sampler.mostly_small(1)
    rates = sampler.rng.normal(size=4) * (1, 0.4, 0.25, 0.25) * sampler.uniform(0, 2) * config.turn
    turn, zoom, stretch, shear = speed * rates
    deformation = np.array([[zoom + stretch, shear + turn], [shear - turn, zoom - stretch]])
    return AffineMotion(
        speed=speed,
        velocity=sampler.vector(speed),
        acceleration=sampler.vector(speed * sampler.mostly_small(config.acceleration)),
        tremor=sampler.vector(speed * tremor * config.tremor),
        tremor_rate=sampler.uniform(*config.erratic_tremor_rate if erratic else config.tremor_rate),
        tremor_phase=sampler.angle(),
        knock=sampler.vector(speed * sampler.uniform(0.5, 2) * erratic),
        knock_time=sampler.uniform(-1, 1),
        deformation=deformation / max(1, np.linalg.norm(deformation, 2) / _STEEPEST_DEFORMATION),
        easing=sampler.uniform(-0.3, 0.3),
        pivot=pivot,
    )


def _draw_bend(sampler: Sampler, wavelength: Span, most_speed: float) -> Bend:
    wave_numbers = [math.tau / sampler.log_uniform(*wavelength) for _ in range(2)]
    speeds = [min(sampler.mostly_small(most_speed), _STEEPEST_BEND / k) for k in wave_numbers]
    return Bend(
        wave_vectors=np.stack([sampler.vector(k) for k in wave_numbers], 1),
        phases=np.array([sampler.angle() for _ in wave_numbers]),
        velocities=np.stack([sampler.vector(speed) for speed in speeds]),
        easing=sampler.uniform(-0.4, 0.4),
    )
