"""A whole frame, small, beside what the bodies cover of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from blur3d.background.foreground import Labels
from blur3d.background.pixels import FLOOR, Plane, Rgb, Rgba, dilate
from blur3d.deblur.optimise.context import FitContext, FitState
from blur3d.deblur.optimise.footage import Footage, shrunk_tones
from blur3d.deblur.optimise.shots import Shot, drawings, shots_at
from blur3d.deblur.render.splatting import Drawing
from blur3d.deblur.viewpoint import Viewpoint


@dataclass(frozen=True, eq=False)
class Glance:
    """Pictures are tones, at the size of the footage's marks."""

    camera: int
    number: int
    time: float
    footage: Footage
    view: Viewpoint
    gain: np.ndarray
    drawn: tuple[Shot, Drawing] | None

    @cached_property
    def marks(self) -> Labels:
        return self.footage.marks(self.number)

    @cached_property
    def disparity(self) -> Plane:
        scale = self.footage.small_scale
        whole = self.footage.small_box.of(self.footage.disparity)
        return np.ascontiguousarray(whole[scale // 2 :: scale, scale // 2 :: scale])

    @cached_property
    def layer(self) -> Rgba:
        return self.pasted(self.drawn[1].layer if self.drawn else None)

    @property
    def cover(self) -> Plane:
        return self.layer[..., 3]

    def near(self, pixels: int) -> np.ndarray:
        """Whether a body is within so many pixels."""
        return dilate(self.cover > 0.05, pixels)

    def frame(self) -> Rgb:
        return self.footage.small(self.number)

    def plate(self) -> Rgb:
        return shrunk_tones(self.footage.small_box.of(self.footage.plate), self.footage.small_scale)

    def background(self) -> Rgb:
        footage = self.footage
        return self.plate() * footage.light(self.number, footage.small_box, footage.small_scale)

    def fitted(self, background: Rgb) -> Rgb:
        clear = 1 - self.layer[..., 3:]
        light = self.gain * self.layer[..., :3] + clear * background**2 + (1 - clear) * FLOOR
        return np.sqrt(light.clip(0))

    def pasted(self, layer: Rgba | None) -> Rgba:
        """A layer of the drawing, in the whole frame."""
        whole = np.zeros((*self.footage.small_shape, 4), np.float32)
        if self.drawn and layer is not None:
            shot = self.drawn[0]
            part = whole[shot.box.top // shot.scale :, shot.box.left // shot.scale :]
            part = part[: layer.shape[0], : layer.shape[1]]
            part[:] = layer[: part.shape[0], : part.shape[1]]
        return whole


def glance(
    context: FitContext, estimate: FitState, camera: int, number: int, spacing_px: float = 4
) -> Glance:
    footage, movers = context.footages[camera], estimate.movers
    time = float(footage.instants[number] - movers.delays[camera])
    bodies, drawn = [body for body in movers.bodies if round(time) in body.frames], None
    for shot in shots_at(
        context, estimate, bodies, [(camera, number)] * bool(bodies), footage.small_scale
    ):
        drawn = shot, drawings([shot], estimate, bodies, spacing_px)[1][0]
    view = estimate.views[camera].part(*footage.small_box).resized(*footage.small_shape[::-1])
    return Glance(camera, number, time, footage, view, estimate.gains[camera].numpy(), drawn)


def glances(
    context: FitContext, estimate: FitState, time: int, most: int | None = None
) -> list[Glance]:
    return [glance(context, estimate, *each) for each in estimate.frames_at(context, time, most)]
