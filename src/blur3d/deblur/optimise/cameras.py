"""Small corrections to the training cameras, learned from what moves."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import pad

from blur3d.deblur.model.animation import rotation_matrix
from blur3d.deblur.viewpoint import Viewpoint
from blur3d.geometry.camera import Camera

LEAST_CORRECTION_PX = 0.35
"""A smaller one is noise, and is taken back."""
_CAUTION = 6
"""Roll, swing and zoom learn so many times more slowly, or they would stand in for a shift."""


class Corrections:
    """For each camera a turn (3), a swing around the subject (2) and a zoom.

    A pan or tilt of 1 moves the subject by a pixel.
    """

    def __init__(
        self,
        given: Sequence[Viewpoint],
        views: Sequence[Viewpoint],
        points: Float[Tensor, "n 3"],
    ):
        """`views` are the `given` ones as corrected so far. `points` lie on the subject."""
        self.given, self.views, self._points = given, views, pad(points, (0, 1), value=1)
        self._lenses, self._cameras = (part.to(points) for part in matrices(views))
        self._given = self._pixels(*(part.to(points) for part in matrices(given)))
        centre = points.mean(dim=0)
        self._depths = (self._cameras[:, :, :3] @ centre + self._cameras[:, :, 3]).norm(dim=1)
        focal = self._lenses[:, 0, 0]
        size_px = ((points - centre).norm(dim=1).mean() * focal / self._depths).clamp(
            min=focal / 20
        )
        self._units = 1 / torch.stack([focal, focal, *[_CAUTION * size_px] * 4], dim=1)
        self._centres = self._cameras[:, :, :3] @ centre + self._cameras[:, :, 3]
        self.values = torch.zeros_like(self._units)

    def matrices(self) -> tuple[Float[Tensor, "camera 3 3"], Float[Tensor, "camera 3 4"]]:
        """The lenses, and camera from world."""
        turn, swing, zoom = (self.values * self._units).split([3, 2, 1], dim=1)
        turn, swing = (
            rotation_matrix(pad(angles / 2, (0, 1), value=1))
            for angles in (turn, pad(swing, (0, 1)))
        )
        pivot = pad(self._centres[..., None], (3, 0))
        cameras = turn @ (swing @ (self._cameras - pivot) + pivot)
        return self._lenses * pad(1 + zoom.expand(-1, 2), (0, 1), value=1)[:, None], cameras

    def distances_px(self, lenses: Tensor, cameras: Tensor) -> Float[Tensor, " camera"]:
        """By how much each shows the subject elsewhere than the given camera does."""
        moves = (self._pixels(lenses, cameras) - self._given).clamp(-100, 100)
        return (moves.square().sum(dim=-1).mean(dim=1) + 0.05**2).sqrt()

    @torch.no_grad()
    def result(self, least_px: float) -> list[Viewpoint]:
        lenses, cameras = self.matrices()
        views, moved = [], self.distances_px(lenses, cameras) > least_px
        for view, lens, camera, wrong in zip(
            self.given, lenses.tolist(), cameras, moved, strict=True
        ):
            left, _, right = np.linalg.svd(camera[:, :3].double().cpu().numpy())
            pose = np.linalg.inv(np.r_[np.c_[left @ right, camera[:, 3].tolist()], [[0, 0, 0, 1]]])
            intrinsics = Camera(lens[0][0], lens[1][1], view.camera.cx, view.camera.cy)
            views.append(
                replace(view, camera=intrinsics, world_from_camera=pose) if wrong else view
            )
        return views

    def _pixels(self, lenses: Tensor, cameras: Tensor) -> Float[Tensor, "camera n 2"]:
        seen = self._points @ (lenses @ cameras).mT
        return seen[..., :2] / seen[..., 2:].maximum(seen[..., 2:].detach().abs().mean() / 4)


def matrices(views: Sequence[Viewpoint]) -> tuple[Tensor, Tensor]:
    lenses = np.array([view.camera.matrix for view in views])
    cameras = np.linalg.inv([view.world_from_camera for view in views])[:, :3]
    return torch.tensor(lenses).float(), torch.tensor(cameras).float()
