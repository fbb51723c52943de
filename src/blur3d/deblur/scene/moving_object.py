"""A fitted object as users see it: in the capture's frame and units, with time in seconds."""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from numpy.typing import ArrayLike

from blur3d.colour import to_srgb
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.world import World


@dataclass(frozen=True)
class Clock:
    """Between seconds since the start of the clips and the fit's own count of frames."""

    frames: range
    """The clips' frames that were fitted."""
    fps: float
    """Fitted frames a second."""

    @property
    def unit(self) -> str:
        """Of time. It is the frame where the capture stated no rate."""
        return "frame" if np.isclose(self.fps * self.frames.step, 1) else "second"

    @property
    def playback(self) -> float:
        """The units of time that a second of playing shows."""
        return 30.0 if self.unit == "frame" else 1.0

    def seconds(self, counts: ArrayLike) -> np.ndarray:
        return (np.asarray(counts) + self.frames.start / self.frames.step) / self.fps

    def counts(self, seconds: ArrayLike) -> np.ndarray:
        return np.asarray(seconds, float) * self.fps - self.frames.start / self.frames.step


@dataclass(frozen=True, eq=False)
class Voxels:
    """Sample [i, j, k] lies at `origin + cell · (i, j, k)` in the object's frame.

    Only the shell that cameras saw is filled.
    """

    opacity: Float[np.ndarray, "x y z"]
    """Over the length of one cell."""
    colour: Float[np.ndarray, "x y z 3"]
    """sRGB in 0..1."""
    origin: Float[np.ndarray, " 3"]
    cell: float


@dataclass(frozen=True, eq=False)
class MovingObject:
    """Its frame has its origin at the centroid."""

    body: Body
    world: World
    clock: Clock

    @property
    def frames(self) -> range:
        """The frames in which it is in the scene."""
        return self.clock.frames[self.body.motion.first : self.body.motion.last + 1]

    @property
    def times(self) -> Float[np.ndarray, " frame"]:
        return self.clock.seconds(self.body.motion.frames)

    @property
    def span(self) -> tuple[float, float]:
        return float(self.times[0]), float(self.times[-1])

    @property
    def bends(self) -> bool:
        return self.body.bends

    def position(self, times: ArrayLike) -> Float[np.ndarray, "*batch 3"]:
        return self.world.points(self.body.motion.position(self._counts(times)).numpy())

    def velocity(self, times: ArrayLike) -> Float[np.ndarray, "*batch 3"]:
        """In the capture's units a second."""
        per_frame = self.body.motion.velocity(self._counts(times)).numpy()
        return self.world.vectors(per_frame) * self.clock.fps

    def pose(self, times: ArrayLike) -> Float[np.ndarray, "*batch 4 4"]:
        """world_from_object."""
        turn = self.world.rotation @ self.body.motion.rotation(self._counts(times)).numpy()
        pose = np.zeros((*turn.shape[:-2], 4, 4))
        pose[..., :3, :3], pose[..., :3, 3], pose[..., 3, 3] = turn, self.position(times), 1
        return pose

    def place(self, points: Float[np.ndarray, "n 3"], time: float) -> Float[np.ndarray, "n 3"]:
        """Where points of the object's frame are in the world, bending included."""
        local = torch.tensor(points / self.world.scale, dtype=torch.float32)
        return self.world.points(self.body.place(local, self._counts(time)).numpy())

    def voxels(self) -> Voxels:
        body, scale = self.body, self.world.scale
        points, values = body.grid.points.numpy(), body.grid.values.numpy()
        low = points.min(axis=0) - 1
        dense = np.zeros((*points.max(axis=0) - low + 2, 4), np.float32)
        samples = np.c_[-np.expm1(-np.exp(values[:, 0])), to_srgb(values[:, 1:] ** 2).clip(0, 1)]
        dense[*(points - low).T] = samples
        origin = (body.origin.numpy() + low * body.cell) * scale
        return Voxels(dense[..., 0], dense[..., 1:], origin, body.cell * scale)

    def _counts(self, times: ArrayLike) -> torch.Tensor:
        return torch.tensor(self.clock.counts(times), dtype=torch.float32)
