"""The static field of formats 1 and 2."""

from dataclasses import dataclass, field

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from blur3d.deblur.model.backdrop import Backdrop
from blur3d.deblur.model.splats import Splats
from blur3d.deblur.scene.voxels import march
from blur3d.deblur.scene.voxels.atlas import Atlas
from blur3d.deblur.scene.voxels.constants import NEAREST
from blur3d.deblur.scene.voxels.grid import Grid
from blur3d.deblur.viewpoint import Viewpoint
from blur3d.threads import spread

_BAND_ROWS = 32
"""Of one job for a thread."""


@dataclass(frozen=True, eq=False, kw_only=True)
class VoxelBackdrop(Backdrop):
    """It has a grid in place of splats."""

    splats: Splats = field(default_factory=lambda: torch.zeros(0, 4, 4))
    grid: Grid
    atlas: Atlas

    def render(
        self, view: Viewpoint, near: float = 0.0
    ) -> tuple[Float[Tensor, "height width 3"], Float[Tensor, "height width"]]:
        """Linear light beyond the depth `near`, and disparity: 0 where a ray is mostly clear."""
        light = np.empty((view.height, view.width, 3), np.float32)
        disparity, camera = np.empty_like(light[..., 0]), np.zeros((5, 4), np.float32)
        corner, right, below = view.directions(np.array([[0, 0], [1, 0], [0, 1]]))
        camera[:4, :3] = (view.position, corner, right - corner, below - corner)
        camera[4, 1:] = self.void.numpy()
        camera[0, 3] = 1 / max(near, 1 / NEAREST)
        tables = tuple(self.grid.baked), self.atlas.table, camera

        def draw(top: int) -> None:
            spans, rows = (
                np.empty((len(self.atlas.charts), 2), np.float32),
                slice(top, top + _BAND_ROWS),
            )
            march.draw(*tables, spans, top, light[rows], disparity[rows])

        spread(draw, range(0, view.height, _BAND_ROWS))
        return torch.from_numpy(light), torch.from_numpy(disparity)
