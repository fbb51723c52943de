"""How well the plates' straight edges vanish in three square directions, as a room's do."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from blur3d.deblur.rig.bundle import TURN, ZOOM, Rows, straightened
from blur3d.deblur.rig.figures import Figure

_SHORTEST_EDGE_PX, _EDGE_ERROR_PX, _ALIGNED = 15, 0.2, 0.4
"""`_ALIGNED` is the share of edges that are expected along the three directions."""


def rotations(vectors: Tensor) -> Tensor:
    return torch.linalg.matrix_exp(
        torch.linalg.cross(torch.eye(3)[None], vectors[:, None].expand(-1, 3, 3))
    )


def unbent(row: Rows, figure: Figure, pixels: np.ndarray) -> np.ndarray:
    """Normalised positions without the distortion that the plates' matches showed."""
    return straightened(row, figure.reel.normalised(pixels))[..., :2] * np.exp(row[ZOOM])


class Edges:
    """The plates' straight edges, in pixels from the principal point."""

    def __init__(self, figures: Sequence[Figure], rows: Rows) -> None:
        parts = []
        for camera, (figure, row) in enumerate(zip(figures, rows, strict=True)):
            found = cv2.createLineSegmentDetector().detect(figure.plate)[0]
            ends, focal = (
                np.reshape([] if found is None else found, (-1, 2, 2)),
                figure.reel.lens.camera.fx,
            )
            ends = focal * unbent(
                row,
                figure,
                ends[np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1) > _SHORTEST_EDGE_PX],
            )
            parts.append(
                np.c_[
                    np.tile([camera, focal], (len(ends), 1)),
                    ends.mean(1),
                    (ends[:, 0] - ends[:, 1]) / 2,
                ]
            )
        table = torch.tensor(np.vstack(parts)).float()
        self._camera, self._focal = table[:, 0].long(), table[:, 1]
        self._middle, self._half = table[:, 2:4], table[:, 4:]

    def search(self, cameras: Tensor) -> tuple[Tensor, float]:
        """The likeliest three directions as a rotation vector, and an edge's mean evidence."""
        tried = torch.tensor(Rotation.random(3000, 0).as_rotvec()).float()
        costs = torch.cat([self.costs(cameras, part, 0.07).sum(1) for part in tried.split(100)])
        return tried[None, costs.argmin()], float(-costs.min() / max(len(self._camera), 1))

    def costs(self, cameras: Tensor, axes: Tensor, radians: float) -> Tensor:
        """Each edge's negative log-likelihood ratio, for each set of axes."""
        local = (rotations(cameras[:, TURN]).mT @ rotations(axes)[:, None])[:, self._camera]
        focal = (self._focal * cameras[self._camera, ZOOM].exp())[:, None, None]
        towards = local[..., :2, :] * focal - self._middle[..., None] * local[..., 2:, :]
        half = self._half.norm(dim=1, keepdim=True)
        across = towards[..., 0, :] * self._half[:, 1:] - towards[..., 1, :] * self._half[:, :1]
        sines = across / towards.norm(dim=-2) / half
        errors = ((_EDGE_ERROR_PX / half) ** 2 + radians**2).sqrt()
        odds = np.sqrt(np.pi / 2) / errors * torch.exp(-((sines / errors) ** 2) / 2)
        return -torch.log(1 - _ALIGNED + _ALIGNED * odds.mean(-1))
