"""The frame in which the browser draws: z up, and one size whatever the capture's units."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from blur3d.deblur.scene.scene import Scene

DISTANCE = 4.0
"""From the cameras to the point that they look at, which is the origin."""


@dataclass(frozen=True, eq=False)
class BrowserFrame:
    centre: Float[np.ndarray, " 3"]
    turn: Rotation
    scale: float

    @classmethod
    def of(cls, scene: Scene) -> "BrowserFrame":
        turn, _ = Rotation.align_vectors([(0, 0, 1)], [scene.up])
        return cls(scene.centre, turn, DISTANCE / scene.distance)

    def points(self, captured: Float[np.ndarray, "*n 3"]) -> Float[np.ndarray, "*n 3"]:
        return self.scale * self.turn.apply(captured - self.centre)

    def quat_wxyz(self, world_from_camera: Float[np.ndarray, "4 4"]) -> Float[np.ndarray, " 4"]:
        turn = self.turn * Rotation.from_matrix(world_from_camera[:3, :3])
        return turn.as_quat(scalar_first=True)

    def world_from_camera(
        self, quat_wxyz: Float[np.ndarray, " 4"], position: Float[np.ndarray, " 3"]
    ) -> Float[np.ndarray, "4 4"]:
        """The browser's camera in the capture's frame."""
        back, pose = self.turn.inv(), np.eye(4)
        pose[:3, :3] = (back * Rotation.from_quat(quat_wxyz, scalar_first=True)).as_matrix()
        pose[:3, 3] = self.centre + back.apply(position / self.scale)
        return pose
