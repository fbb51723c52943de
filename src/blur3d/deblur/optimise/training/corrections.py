"""Small corrections to the training cameras, learned from what moves."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import pad

from blur3d.deblur.model.animation import rotation_matrix
from blur3d.deblur.optimise.context import camera_matrices
from blur3d.deblur.viewpoint import Viewpoint
from blur3d.geometry.camera import Camera

Values = Float[Tensor, "camera 6"]
"""A rotation (3), an orbit around the subject (2) and a change of focal length. A pan or tilt of 1
moves the subject by a pixel."""

_COST = 2e-3
"""Of moving a camera by a pixel, for each pixel of the subject. Right cameras then stay put."""
_LEAST_PX = 0.35
"""A smaller correction is noise, and is taken back."""
_CAUTION = 6
"""Roll, orbit and focal length learn so many times more slowly, or they would mimic a shift."""


class Corrections:
    """The cameras as a function of their corrections."""

    def __init__(
        self, given: Sequence[Viewpoint], views: Sequence[Viewpoint], points: Float[Tensor, "n 3"]
    ):
        """`views` are the `given` ones as corrected so far. `points` lie on the subject."""
        self._given, self._points = given, pad(points, (0, 1), value=1)
        self._lenses, self._cameras = (part.to(points) for part in camera_matrices(views))
        self._given_pixels = self._pixels(*(part.to(points) for part in camera_matrices(given)))
        centre, focal = points.mean(dim=0), self._lenses[:, 0, 0]
        pivots = self._cameras[:, :, :3] @ centre + self._cameras[:, :, 3]
        size_px = (points - centre).norm(dim=1).mean() * focal / pivots.norm(dim=1)
        slow = _CAUTION * size_px.clamp(min=focal / 20)
        self._units = 1 / torch.stack([focal, focal, *[slow] * 4], dim=1)
        self._pivots = pad(pivots[..., None], (3, 0))

    def matrices(self, values: Values) -> tuple[Tensor, Tensor]:
        """The intrinsics, and camera from world. Values that do not learn are taken to be 0."""
        if not values.requires_grad:
            return self._lenses, self._cameras
        turn, orbit, zoom = (values * self._units).split([3, 2, 1], dim=1)
        angles = torch.stack([turn, pad(orbit, (0, 1))])
        turn, orbit = rotation_matrix(pad(angles / 2, (0, 1), value=1))
        cameras = turn @ (orbit @ (self._cameras - self._pivots) + self._pivots)
        return self._lenses * pad(1 + zoom.expand(-1, 2), (0, 1), value=1)[:, None], cameras

    def cost(self, lenses: Tensor, cameras: Tensor) -> Tensor:
        """P_cameras, for each pixel of the subject: it grows as the distance that that is moved."""
        return _COST * self._shifts_px(lenses, cameras).mean()

    def result(self, values: Values, scale: int) -> list[Viewpoint]:
        """The corrected cameras, after training on pictures `scale` times smaller than frames."""
        lenses, cameras = (x.detach() for x in self.matrices(values.detach().requires_grad_()))
        moved = self._shifts_px(lenses, cameras) > _LEAST_PX * max(scale / 2, 1)
        views = list(self._given)
        for index in moved.nonzero()[:, 0].tolist():
            lens, camera = (each[index].double().cpu().numpy() for each in (lenses, cameras))
            left, _, right = np.linalg.svd(camera[:, :3])
            pose = np.linalg.inv(np.r_[np.c_[left @ right, camera[:, 3]], [[0, 0, 0, 1]]])
            old = views[index].camera
            intrinsics = Camera(float(lens[0, 0]), float(lens[1, 1]), old.cx, old.cy)
            views[index] = replace(views[index], camera=intrinsics, world_from_camera=pose)
        return views

    def _shifts_px(self, lenses: Tensor, cameras: Tensor) -> Float[Tensor, " camera"]:
        """The RMS distance between the subject's pixels in each camera and in the given one."""
        moves = (self._pixels(lenses, cameras) - self._given_pixels).clamp(-100, 100)
        return (moves.square().sum(dim=-1).mean(dim=1) + 0.05**2).sqrt()

    def _pixels(self, lenses: Tensor, cameras: Tensor) -> Float[Tensor, "camera n 2"]:
        seen = self._points @ (lenses @ cameras).mT
        return seen[..., :2] / seen[..., 2:].maximum(seen[..., 2:].detach().abs().mean() / 4)
