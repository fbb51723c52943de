"""Batches of camera rays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from blur3d.deblur.viewpoint import Viewpoint

_SLACK = 1.02
"""Rays run this far past the static surface, since its depth is not exact."""


@dataclass(frozen=True, eq=False)
class Sight:
    """Groups of pixels. A group shares a camera and a frame."""

    rotation: Float[Tensor, "group 3 3"]
    """World from camera."""
    position: Float[Tensor, "group 3"]
    focal: Float[Tensor, "group 2"]
    directions: Float[Tensor, "group taps_or_1 pixel 3"]
    """In the camera's frame, with z = 1."""
    disparity: Float[Tensor, "group pixel"]
    """Of the static surface, at which a ray ends."""

    @classmethod
    def of(
        cls,
        views: Sequence[Viewpoint],
        pixels: Float[np.ndarray, "group pixel 2"],
        disparity: Float[np.ndarray, "group pixel"],
        device: torch.device | None = None,
    ) -> "Sight":
        poses = np.array([view.world_from_camera for view in views])
        lenses = np.array([(c.fx, c.fy, c.cx, c.cy) for c in (view.camera for view in views)])
        directions = np.ones((len(views), 1, pixels.shape[1], 3), np.float32)
        directions[:, 0, :, :2] = (pixels - lenses[:, None, 2:]) / lenses[:, None, :2]
        parts = poses[:, :3, :3], poses[:, :3, 3], lenses[:, :2], directions, disparity
        return cls(*(torch.as_tensor(part, dtype=torch.float32, device=device) for part in parts))

    @property
    def far(self) -> Float[Tensor, "group pixel"]:
        return _SLACK / self.disparity.clamp(min=1e-6)

    def surface(self) -> Float[Tensor, "group pixel 3"]:
        """The static points that the pixels see."""
        local = self.directions[:, 0] / self.disparity.clamp(min=1e-4)[..., None]
        return self.position[:, None] + local @ self.rotation.mT

    def along(self, directions: Float[Tensor, "group tap pixel 3"]) -> "Sight":
        return replace(self, directions=directions)
