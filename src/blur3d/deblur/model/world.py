"""The normalised world, which depends on the rig alone and not on the capture's frame or units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from blur3d.deblur.viewpoint import Viewpoint


@dataclass(frozen=True, eq=False)
class World:
    """capture = origin + scale · rotation · normalised."""

    origin: Float[np.ndarray, " 3"]
    rotation: Float[np.ndarray, "3 3"]
    scale: float

    @classmethod
    def of_rig(cls, views: Sequence[Viewpoint]) -> "World":
        """The frame of the mean camera, in which the cameras' RMS distance from the origin is 1."""
        positions = np.array([view.position for view in views])
        weights = np.ones(len(views))
        weights[0] += 0.01  # A symmetric ring has no mean direction.
        mean = Rotation.from_matrix([view.rotation for view in views]).mean(weights)
        spread = np.sqrt(positions.var(axis=0).sum())
        return cls(positions.mean(axis=0), mean.as_matrix(), float(spread))

    def normalised(self, view: Viewpoint) -> Viewpoint:
        """Rounded, so that the last digits of a transformed capture do not change the fit."""
        pose = np.eye(4)
        pose[:3, :3] = self.rotation.T @ view.rotation
        pose[:3, 3] = self.normalised_points(view.position)
        return replace(view, world_from_camera=np.round(pose * 2**18) / 2**18 + 0.0)

    def original(self, view: Viewpoint) -> Viewpoint:
        """A normalised camera in the capture's frame and units."""
        pose = np.eye(4)
        pose[:3, :3], pose[:3, 3] = self.rotation @ view.rotation, self.points(view.position)
        return replace(view, world_from_camera=pose)

    def normalised_points(self, points: Float[np.ndarray, "*batch 3"]) -> np.ndarray:
        return (points - self.origin) @ self.rotation / self.scale

    def points(self, normalised: Float[np.ndarray, "*batch 3"]) -> Float[np.ndarray, "*batch 3"]:
        return self.origin + self.vectors(normalised)

    def vectors(self, normalised: Float[np.ndarray, "*batch 3"]) -> Float[np.ndarray, "*batch 3"]:
        return self.scale * normalised @ self.rotation.T
