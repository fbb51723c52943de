"""The static field, which is the background of new views."""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from blur3d.deblur.model.atlas import Atlas
from blur3d.deblur.rendering.voxels import march
from blur3d.deblur.rendering.voxels.constants import NEAREST
from blur3d.deblur.rendering.voxels.grid import Grid
from blur3d.deblur.viewpoint import Viewpoint
from blur3d.threads import spread

_BAND_ROWS = 32
"""Of one job for a thread."""


@dataclass(frozen=True, eq=False)
class Backdrop:
    grid: Grid
    atlas: Atlas
    void: Float[Tensor, " 3"]
    """The light of rays that meet nothing."""
    distance: float
    """The median depth that the cameras see."""
    cell_angle: float = 0.0
    """Under which the cameras see a cell, if that is known."""

    @classmethod
    def plain(cls, void: Float[Tensor, " 3"], distance: float) -> "Backdrop":
        """One colour, for cameras that share no background."""
        atlas = Atlas(np.eye(4)[None], np.array([[[0.0, 0, 0], [1, 1, 1]]]))
        return cls(Grid.of_cells(atlas.shape, np.zeros((0, 3), int), 0), atlas, void, distance)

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
        field = tuple(self.grid.baked), self.atlas.table, camera

        def draw(top: int) -> None:
            spans, rows = (
                np.empty((len(self.atlas.charts), 2), np.float32),
                slice(top, top + _BAND_ROWS),
            )
            march.draw(*field, spans, top, light[rows], disparity[rows])

        spread(draw, range(0, view.height, _BAND_ROWS))
        return torch.from_numpy(light), torch.from_numpy(disparity)
