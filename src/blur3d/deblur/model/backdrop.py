"""The static part of the field."""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from blur3d.deblur.kernels.grid import Grid
from blur3d.deblur.kernels.march import march
from blur3d.deblur.model.atlas import Atlas
from blur3d.deblur.viewpoint import Viewpoint

_CHUNK_RAYS = 1 << 17


@dataclass(frozen=True, eq=False)
class Backdrop:
    grid: Grid
    atlas: Atlas
    void: Float[Tensor, " 3"]
    """The light of rays that meet nothing."""
    distance: float
    """The median depth that the cameras see."""

    @classmethod
    def plain(cls, void: Float[Tensor, " 3"], distance: float) -> "Backdrop":
        """One colour, for cameras that share no background."""
        atlas = Atlas(np.eye(4)[None], np.array([[[0.0, 0, 0], [1, 1, 1]]]))
        return cls(Grid.of_cells(atlas.shape, np.zeros((0, 3), int), 0), atlas, void, distance)

    def render(
        self, view: Viewpoint
    ) -> tuple[Float[Tensor, "height width 3"], Float[Tensor, "height width"]]:
        """Linear light, and disparity, which is 0 where a ray is mostly clear."""
        light, disparity = (
            torch.empty(view.height, view.width, 3),
            torch.empty(view.height, view.width),
        )
        rows = max(_CHUNK_RAYS // view.width, 1)
        corner, right, below = view.directions(np.array([[0, 0], [1, 0], [0, 1]]))
        first_row = corner + np.arange(view.width)[:, None] * (right - corner)
        for top in range(0, view.height, rows):
            down = np.arange(top, min(top + rows, view.height))[:, None, None] * (below - corner)
            layer = march(
                self.grid, self.atlas.rays(view.position, (first_row + down).reshape(-1, 3))
            )
            light[top : top + rows] = layer.over(self.void).view(-1, view.width, 3)
            solid = layer.disparity * (layer.opacity > 0.5)
            disparity[top : top + rows] = solid.view(-1, view.width)
        return light, disparity
