"""A fitted object as users see it: in the capture's frame and units, with time in seconds."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from blur3d.deblur.model.animation import POSITION, ROTATION, Animation, node_poses, rotation_matrix
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.world import World

_STEP = 1e-4
"""In frames, for derivatives."""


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
class MovingObject:
    """Its frame is that of its rest pose, with the origin at the point that is followed."""

    body: Body
    world: World
    clock: Clock

    @property
    def frames(self) -> range:
        """The frames in which it is in the scene."""
        return self.clock.frames[self.body.frames.start : self.body.frames.stop]

    @property
    def times(self) -> Float[np.ndarray, " frame"]:
        return self.clock.seconds(self.body.frames)

    @property
    def span(self) -> tuple[float, float]:
        return float(self.times[0]), float(self.times[-1])

    @property
    def bends(self) -> bool:
        return self.body.bends

    def position(self, times: ArrayLike) -> Float[np.ndarray, "*batch 3"]:
        return self.world.points(self._maps(times)[..., 3])

    def velocity(self, times: ArrayLike) -> Float[np.ndarray, "*batch 3"]:
        """In the capture's units a second."""
        before, after = (self._maps(times, shift)[..., 3] for shift in (-_STEP, _STEP))
        return self.world.vectors(after - before) * self.clock.fps / (2 * _STEP)

    def angular_velocity(self, times: ArrayLike) -> Float[np.ndarray, "*batch 3"]:
        """In radians a second about the world's axes, whether or not its surface shows it."""
        before, after = (self._turns(times, shift) for shift in (-_STEP, _STEP))
        turns = Rotation.from_matrix((after @ before.mT).reshape(-1, 3, 3)).as_rotvec()
        return turns.reshape(before.shape[:-1]) * self.clock.fps / (2 * _STEP)

    def pose(self, times: ArrayLike) -> Float[np.ndarray, "*batch 4 4"]:
        """world_from_object. If it bends, that of the part around the followed point."""
        return _poses(self._turns(times), self.position(times))

    def place(self, points: Float[np.ndarray, "n 3"], time: float) -> Float[np.ndarray, "n 3"]:
        """Where points of the object's frame are in the world, bending included."""
        rest = self.body.centre + torch.tensor(points / self.world.scale, dtype=torch.float32)
        count = torch.tensor(self.clock.counts(time), dtype=torch.float32)
        return self.world.points(self.body.place(rest, count).numpy())

    @property
    def nodes(self) -> Float[np.ndarray, "node 3"]:
        """In the object's frame."""
        return (self.body.rest - self.body.centre).double().numpy() * self.world.scale

    def node_poses(self, times: ArrayLike) -> Float[np.ndarray, "*batch node 4 4"]:
        """world_from_node. A node's frame is the object's, moved to the node."""
        states = self.body.animation.at(torch.tensor(self.clock.counts(times)))
        turns = self.world.rotation @ rotation_matrix(states[..., ROTATION]).numpy()
        return _poses(turns, self.world.points(states[..., POSITION].numpy()))

    def following(self, point: Float[np.ndarray, " 3"]) -> "MovingObject":
        """The same object, with its origin and its path at this point of its frame."""
        centre = self.body.centre + torch.tensor(point / self.world.scale, dtype=torch.float32)
        return replace(self, body=replace(self.body, centre=centre))

    @cached_property
    def _carriers(self) -> tuple[Animation, torch.Tensor, torch.Tensor]:
        """The nodes that carry the origin, with their offsets and weights, in float64."""
        body, animation = self.body, self.body.animation
        skin = body.skin(body.centre[None])[0].detach().double()
        nodes = skin > 0
        controls, detail = (x.detach().double() for x in (animation.controls, animation.detail))
        offsets = (body.rest[nodes] - body.centre).detach().double()
        return (
            Animation(animation.first, controls[:, nodes], detail),
            offsets,
            skin[nodes] / skin.sum(),
        )

    def _maps(self, times: ArrayLike, shift: float = 0.0) -> Float[np.ndarray, "*batch 3 4"]:
        animation, offsets, weights = self._carriers
        poses = node_poses(animation.at(torch.tensor(self.clock.counts(times) + shift)), offsets)
        return (weights[:, None, None] * poses[..., :3, :]).sum(dim=-3).numpy()

    def _turns(self, times: ArrayLike, shift: float = 0.0) -> Float[np.ndarray, "*batch 3 3"]:
        left, _, right = np.linalg.svd(self._maps(times, shift)[..., :3])
        left[..., 2] *= np.linalg.det(left @ right)[..., None]
        return self.world.rotation @ left @ right


def _poses(turns: np.ndarray, positions: np.ndarray) -> Float[np.ndarray, "*batch 4 4"]:
    poses = np.zeros((*turns.shape[:-2], 4, 4))
    poses[..., :3, :3], poses[..., :3, 3], poses[..., 3, 3] = turns, positions, 1
    return poses
