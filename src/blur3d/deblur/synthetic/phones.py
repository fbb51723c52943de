"""Filming a throw as phones on tripods do: each with its own lens, clock and rolling shutter."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from blur3d.colour import to_srgb
from blur3d.deblur.synthetic.solids import Solid, Vectors
from blur3d.deblur.synthetic.stage import Stage, looking_at, room
from blur3d.deblur.synthetic.throws import Throw, Triple
from blur3d.deblur.synthetic.trace import RayBundle
from blur3d.geometry.camera import Camera
from blur3d.io.video import Frame, write_video

_INSTANTS = 48
_SPIN = np.array([4.0, -11.0, 7.0])
NOISE = 1.5
"""In levels of 255."""


@dataclass(frozen=True)
class Phone:
    """Its frame i is exposed around `start_s` + i / `fps` on the throw's clock."""

    name: str
    eye: Triple
    fps: float = 30
    start_s: float = 0.1
    duration_s: float = 2.4
    exposure_s: float = 0.012
    readout_s: float = 0.02
    size: tuple[int, int] = (480, 270)
    zoom: float = 0.8
    """The focal length over the longer side."""
    k1: float = -0.05
    target: Triple = (0, 0, 0.9)
    slowed: float = 1
    """Its video plays so many times slower than it was recorded."""

    @cached_property
    def camera(self) -> Camera:
        return Camera.centred(*self.size, self.zoom * max(self.size))

    @cached_property
    def world_from_camera(self) -> Float[np.ndarray, "4 4"]:
        return looking_at(np.array(self.eye, float), np.array(self.target, float))

    @property
    def pixels(self) -> Float[np.ndarray, "n 2"]:
        return np.indices(self.size[::-1], float)[::-1].reshape(2, -1).T

    @property
    def times(self) -> Float[np.ndarray, " frames"]:
        return self.start_s + np.arange(round(self.duration_s * self.fps)) / self.fps

    def rays(self, pixels: Float[np.ndarray, "n 2"]) -> Vectors:
        bend = np.array([self.k1, 0, 0, 0])
        flat = cv2.undistortPoints(pixels[:, None], self.camera.matrix, bend)[:, 0]
        rays = np.c_[flat, np.ones(len(flat))] @ self.world_from_camera[:3, :3].T
        return rays / np.linalg.norm(rays, axis=1, keepdims=True)

    def project(self, points: Vectors) -> Float[np.ndarray, "n 2"]:
        """The inverse of `rays`. NaN from 60° off the axis."""
        local = (points - self.eye) @ self.world_from_camera[:3, :3]
        ahead = 2 * local[:, 2:] > np.linalg.norm(local, axis=1, keepdims=True)
        flat = local[:, :2] / np.where(ahead, local[:, 2:], np.nan)
        bent = flat * (1 + self.k1 * np.square(flat).sum(1, keepdims=True))
        return self.camera.fx * bent + (self.camera.cx, self.camera.cy)

    def view(self, solids: list[Solid]) -> tuple[Vectors, Float[np.ndarray, " n"]]:
        """The light at each of its `pixels`, and the distance to what they see."""
        rays = (self.rays(self.pixels + shift) for shift in (-0.2, 0.2))
        shots = [RayBundle(np.array(self.eye), own, solids) for own in rays]
        return np.mean([shot.background for shot in shots], axis=0), shots[0].still.distances


PHONES = (
    Phone("a", (-2.7, -3.4, 1.5), 30, 0.3, exposure_s=0.016, readout_s=0.025),
    Phone("b", (0.3, -4.2, 2.1), 50, 0.113, exposure_s=0.008, readout_s=0.009, zoom=0.95, k1=0.02),
    Phone("c", (2.9, -3.1, 1.0), 24, 0.561, exposure_s=0.02, readout_s=0.03, zoom=0.7, k1=-0.1),
)


def film_throws(
    folder: Path,
    throws: Sequence[Throw] = (Throw(),),
    phones: Sequence[Phone] = PHONES,
    *,
    plain: bool = False,
    seed: int = 0,
    crf: int = 18,
) -> Path:
    """Writes a video for each phone and nothing else. A `plain` room has no detail to match."""
    solids = room(Stage(seed=seed))
    if plain:
        grey = np.full((1, 2, 2, 3), 0.3)
        solids = [Solid(s.shape, s.radii, s.centre, grey, s.rotation, False) for s in solids]
    for index, phone in enumerate(phones):
        frames = _frames(phone, solids, throws, np.random.default_rng([seed, index]))
        write_video(folder / f"{phone.name}.mp4", frames, phone.fps / phone.slowed, crf=crf)
    return folder


def _frames(
    phone: Phone, solids: list[Solid], throws: Sequence[Throw], random: np.random.Generator
) -> Iterator[Frame]:
    width, height = phone.size
    pixels, (plate, depths) = phone.pixels, phone.view(solids)
    rays, empty = phone.rays(pixels), 255 * to_srgb(plate.clip(0, 1))
    grain = random.normal(0, NOISE, 2 * empty.size).astype(np.float32)
    late = phone.readout_s * ((pixels[:, 1] + 0.5) / height - 0.5)
    for time in phone.times:
        frame = empty.astype(np.float32)
        for throw in throws:
            own = np.flatnonzero(_near(phone, throw, rays, time))
            scene = plate[own], depths[own]
            light = _exposed(phone, throw, pixels[own], time + late[own], *scene, random)
            frame[own] += 255 * to_srgb(light.clip(0, 1)) - empty[own]
        frame += grain[random.integers(empty.size) :][: empty.size].reshape(-1, 3)
        yield frame.round().clip(0, 255).astype(np.uint8).reshape(height, width, 3)


def _near(phone: Phone, throw: Throw, rays: Vectors, time: float) -> np.ndarray:
    """The rays that the ball may cross while any row is exposed."""
    reach = (phone.exposure_s + phone.readout_s) / 2
    offsets = throw.positions(time + np.linspace(-reach, reach, 7)) - phone.eye
    distances = np.linalg.norm(offsets, axis=1)
    slack = throw.radius + np.linalg.norm(np.diff(offsets, axis=0), axis=1).max() / 2
    angles = slack / distances + 1 / phone.camera.fx
    return (offsets @ rays.T > (distances * np.cos(angles))[:, None]).any(axis=0)


def _exposed(
    phone: Phone,
    throw: Throw,
    pixels: Float[np.ndarray, "n 2"],
    times: Float[np.ndarray, " n"],
    plate: Vectors,
    depths: Float[np.ndarray, " n"],
    random: np.random.Generator,
) -> Vectors:
    """The mean light over instants, each seen through another point of the pixel."""
    if not len(pixels):
        return plate
    phases = phone.exposure_s * ((np.arange(_INSTANTS) + 0.5) / _INSTANTS - 0.5)
    row_times, rows = np.unique(times, return_inverse=True)
    instants = row_times[:, None] + phases
    within = (np.arange(_INSTANTS)[:, None] * (0.7549, 0.5698) + random.random(2)) % 1 - 0.5
    corners = np.stack([phone.rays(pixels + shift) for shift in np.eye(3, 2, -1)], axis=1)
    rays = np.c_[1 - within.sum(1), within] @ corners  # A lens is linear within a pixel.
    rays /= np.sqrt(np.einsum("pik,pik->pi", rays, rays))[..., None]
    offsets = throw.positions(instants) - phone.eye
    along = np.einsum("pik,pik->pi", rays, offsets[rows])
    inside = (throw.radius**2 - np.vecdot(offsets, offsets))[rows] + along**2
    pixel, instant = hit = np.nonzero((inside > 0) & (along < depths[:, None]))
    reach, when = along[hit] - np.sqrt(inside[hit]), (rows[pixel], instant)
    normals = (rays[hit] * reach[:, None] - offsets[when]) / throw.radius
    spins = Rotation.from_rotvec(-instants[..., None] * _SPIN).as_matrix()
    x, y, z = np.einsum("nij,nj->in", spins[when], normals)
    shade, second = 0.75 + 0.25 * normals[:, 2], x * y * z <= 0
    panels = np.bincount(2 * pixel + second, shade, 2 * len(pixels)).reshape(-1, 2)
    missed = _INSTANTS - np.bincount(pixel, minlength=len(pixels))
    return (panels @ throw.colours + missed[:, None] * plate) / _INSTANTS
