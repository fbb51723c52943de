"""The static field: splats that are the background of new views."""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from blur3d.deblur.model.cameras import open_space
from blur3d.deblur.model.splats import CENTRE, Splats
from blur3d.deblur.rendering.footprint import Skinned, Taps
from blur3d.deblur.rendering.rasterize import Raster, rasterize
from blur3d.deblur.viewpoint import Viewpoint


@dataclass(frozen=True, eq=False)
class Backdrop:
    splats: Splats
    void: Float[Tensor, " 3"]
    """The light of rays that meet nothing."""
    distance: float
    """The median depth that the cameras see."""
    cell_angle: float = 0.0
    """Under which the cameras see its finest detail, if that is known."""

    @torch.no_grad()
    def render(
        self, view: Viewpoint, near: float = 0.0
    ) -> tuple[Float[Tensor, "height width 3"], Float[Tensor, "height width"]]:
        """Linear light beyond the depth `near`, and disparity: 0 where a ray is mostly clear."""
        splats = self.splats
        if near:
            splats = splats[torch.from_numpy(view.project(splats[CENTRE].numpy())[1] > near)]
        raster = still_raster(splats, [view], disparities=True)
        (layer,), (disparity,) = raster.layers, raster.disparities
        return torch.addcmul(layer[..., :3], 1 - layer[..., 3:], self.void), disparity


def still_raster(splats: Splats, views: list[Viewpoint], disparities: bool = False) -> Raster:
    """Draws splats that stand still in the world."""
    poses = np.tile(np.eye(4), (len(views), 1, 1, 1, 1))
    poses[:, 0, 0, :3] = [v.camera.matrix @ np.linalg.inv(v.world_from_camera)[:3] for v in views]
    ones, tap = splats.new_ones(len(splats), 1), splats.new_ones(len(views), 1)
    skinned = Skinned(splats, torch.zeros_like(ones, dtype=torch.int32), ones)
    fars = [open_space(view.height, view.width, splats.device) for view in views]
    return rasterize(skinned, splats.new_tensor(poses), Taps(0 * tap, tap), fars, disparities)
