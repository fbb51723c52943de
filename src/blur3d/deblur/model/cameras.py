"""A batch of cameras, and the bodies as they see them during their exposures."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import pad

from blur3d.deblur.model.animation import POSITION
from blur3d.deblur.model.blur import BlurModel, Cameras, NoBlur, Views
from blur3d.deblur.model.body import Body, together
from blur3d.deblur.rendering.footprint import Depth, Poses
from blur3d.deblur.rendering.rasterize import Raster, rasterize
from blur3d.deblur.viewpoint import Viewpoint


@dataclass(frozen=True, eq=False)
class CameraBatch:
    """One exposure of each of some cameras."""

    lenses: Float[Tensor, "view 3 3"]
    cameras: Cameras
    times: Views
    shutters: Views
    readouts: Float[Tensor, "view 3"] | None = None
    """The pixel (u, v) is exposed later than `times` by this, times (u, v, 1)."""

    @classmethod
    def of(cls, view: Viewpoint, time: float, shutter: float = 0.0) -> "CameraBatch":
        parts = view.camera.matrix, np.linalg.inv(view.world_from_camera)[:3], time, shutter
        return cls(*(torch.tensor(part, dtype=torch.float32)[None] for part in parts))

    def __getitem__(self, views: slice) -> "CameraBatch":
        own = self.lenses[views], self.cameras[views], self.times[views], self.shutters[views]
        return CameraBatch(*own, None if self.readouts is None else self.readouts[views])

    def poses(self, bodies: Sequence[Body], blur: BlurModel, keys: int) -> Poses:
        """From rest points to u·z, v·z, z and brightness."""
        pixel_from_world = self.lenses @ self.cameras
        poses = torch.cat([self._in_world(body, blur, keys) for body in bodies], dim=2)
        rows = poses.movedim(3, 1).flatten(2)
        turned = torch.cat([pixel_from_world[..., :3] @ rows[:, :3], rows[:, 3:]], dim=1)
        shift = pad(pixel_from_world[..., 3:], (3, 0, 0, 1))[:, None, None]
        return turned.unflatten(2, (*poses.shape[1:3], 4)).movedim(1, 3) + shift

    @torch.no_grad()
    def render(
        self,
        bodies: Sequence[Body],
        fars: Sequence[Depth],
        blur: BlurModel | None = None,
        taps: int = 1,
        keys: int = 3,
        disparities: bool = False,
    ) -> Raster:
        """Each view is as large as its static depth in `fars`. Without `blur` it is sharp."""
        blur = blur or NoBlur()
        sampling = blur.taps(bodies, self.cameras, self.times, taps)
        return rasterize(
            together(bodies), self.poses(bodies, blur, keys), sampling, fars, disparities
        )

    def _in_world(self, body: Body, blur: BlurModel, keys: int) -> Poses:
        """A rolling shutter sees the body when it reaches its centre, and shears it about that."""
        if self.readouts is None:
            return blur.poses(body, self.times, self.shutters, keys)
        with torch.no_grad():
            times = self.times
            for _ in range(2):
                centres = body.animation.at(times)[..., POSITION].mean(dim=1, keepdim=True)
                times = self.times.detach() + self._row_delays(centres)[0][:, 0]
            poses = body.poses(times)[..., :3, :3]
            nodes, speeds = (body.animation.at(times, d)[..., POSITION] for d in (False, True))
            late, slope = self._row_delays(nodes)
            # What moves along with the readout takes longer to be caught up with.
            speeds /= (1 - (slope * speeds).sum(dim=-1, keepdim=True)).clamp(min=0.2)
            late, slope = late - (times - self.times)[:, None], (slope[..., None, :] @ poses)
            origin = late - (slope[..., 0, :] * body.rest).sum(dim=-1)
            shear = speeds[..., None] * torch.cat([slope, origin[..., None, None]], dim=-1)
        times = self.times + (times - self.times.detach())
        return blur.poses(body, times, self.shutters, keys) + pad(shear, (0, 0, 0, 1))[:, None]

    def _row_delays(self, points: Float[Tensor, "view n 3"]) -> tuple[Tensor, Tensor]:
        """When points of the world are exposed, after `times`, and the gradient of that."""
        assert self.readouts is not None
        rows = torch.cat([self.readouts[:, None] @ self.lenses, self.lenses[:, 2:]], dim=1)
        rows = rows @ self.cameras
        scaled, depths = (pad(points, (0, 1), value=1) @ rows.mT).unbind(dim=-1)
        late = (scaled / (depths := depths.clamp(min=1e-3))).clamp(-1, 1)
        return late, (rows[:, :1, :3] - late[..., None] * rows[:, 1:, :3]) / depths[..., None]


def open_space(height: int, width: int, device: torch.device | None = None) -> Depth:
    """A static depth that hides nothing."""
    return torch.full((height, width), torch.inf, device=device)
