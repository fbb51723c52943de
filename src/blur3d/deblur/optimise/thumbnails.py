"""A whole frame, small, beside the bodies' render in it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from blur3d.background.foreground import BACKGROUND, FOREGROUND, SHADOW, Labels
from blur3d.background.pixels import FLOOR, Mask, Plane, Rgb, Rgba, despeckle, dilate, resize
from blur3d.deblur.initialise.hull import Silhouette
from blur3d.deblur.model.body import Body
from blur3d.deblur.optimise.context import FitContext, FitState
from blur3d.deblur.optimise.crops import Crop, coverage, cut_crops, render_crops
from blur3d.deblur.optimise.frames import FrameStore, downsampled_tones
from blur3d.deblur.rendering.rasterize import Raster
from blur3d.deblur.viewpoint import Viewpoint

_RIM_PX = 4
"""Around a body, what it does not explain is its own error and no other body."""


@dataclass(frozen=True, eq=False)
class Thumbnail:
    """Pictures are tones. Each is made when it is first asked for."""

    context: FitContext
    state: FitState
    camera: int
    number: int
    spacing_px: float = 4
    """Between taps."""

    @classmethod
    def all_at(
        cls, context: FitContext, state: FitState, time: int, most: int | None = None
    ) -> list["Thumbnail"]:
        return [cls(context, state, *each) for each in state.frames_at(context, time, most)]

    @property
    def store(self) -> FrameStore:
        return self.context.stores[self.camera]

    @property
    def time(self) -> float:
        return float(self.store.instants[self.number] - self.state.movers.delays[self.camera])

    @property
    def gain(self) -> np.ndarray:
        return self.state.gains[self.camera].numpy()

    @cached_property
    def view(self) -> Viewpoint:
        view = self.state.views[self.camera].part(*self.store.thumbnail_box)
        return view.resized(*self.store.thumbnail_shape[::-1])

    @cached_property
    def labels(self) -> Labels:
        return self.store.labels(self.number)

    @cached_property
    def disparity(self) -> Plane:
        whole = self.store.thumbnail_box.of(self.context.occluders[self.camera])
        scale = self.store.thumbnail_scale
        return np.ascontiguousarray(whole[scale // 2 :: scale, scale // 2 :: scale])

    @cached_property
    def layer(self) -> Rgba:
        whole = np.zeros((*self.store.thumbnail_shape, 4), np.float32)
        return self._pasted(self._drawn[1].layers[0].numpy(), whole) if self._drawn else whole

    @property
    def alpha(self) -> Plane:
        return self.layer[..., 3]

    def coverage(self, body: Body) -> Plane:
        """The share of each pixel that one body takes."""
        whole, bodies = np.zeros_like(self.alpha), self.state.bodies_at(self.time)
        if not self._drawn or body not in bodies:
            return whole
        return self._pasted(coverage(self._drawn[1], bodies, body)[0], whole)

    def near(self, pixels: int) -> Mask:
        """Where a body is within so many pixels."""
        return dilate(self.alpha > 0.05, pixels)

    @cached_property
    def changed(self) -> Mask:
        """Where the frame is not the plate. Under a user's masks, shadows do not count."""
        return despeckle(self.labels > (SHADOW if self.store.masked else BACKGROUND))

    @cached_property
    def unexplained(self) -> Mask:
        return self.changed & ~self.near(_RIM_PX)

    @property
    def foreground(self) -> Mask:
        return despeckle(self.labels == FOREGROUND)

    def silhouette(self) -> Silhouette:
        """Of what no body explains yet."""
        allowed = dilate(self.changed, 1) | (resize(self.store.valid, self.changed.shape) < 255)
        faint = (self.labels == SHADOW) | ~self.changed
        masks = self.unexplained, allowed, self.store.ghosted, faint
        return Silhouette(self.view, *masks, self.disparity)

    def frame(self) -> Rgb:
        return self.store.thumbnail(self.number)

    def plate(self) -> Rgb:
        whole = self.store.thumbnail_box.of(self.state.plates[self.camera])
        return downsampled_tones(whole, self.store.thumbnail_scale)

    def lit_plate(self) -> Rgb:
        store = self.store
        return self.plate() * store.light(self.number, store.thumbnail_box, store.thumbnail_scale)

    def over(self, background: Rgb) -> Rgb:
        """The bodies before a background."""
        clear = 1 - self.layer[..., 3:]
        return np.sqrt(
            self.gain * self.layer[..., :3] + clear * background**2 + (1 - clear) * FLOOR
        )

    @cached_property
    def _drawn(self) -> tuple[Crop, Raster] | None:
        bodies, frames = self.state.bodies_at(self.time), [(self.camera, self.number)]
        crops = cut_crops(self.context, self.state, bodies, frames, self.store.thumbnail_scale)
        return (
            (crops[0], render_crops(crops, self.state, bodies, self.spacing_px)) if crops else None
        )

    def _pasted(self, picture: np.ndarray, whole: np.ndarray) -> np.ndarray:
        assert self._drawn
        crop = self._drawn[0]
        part = whole[crop.box.top // crop.scale :, crop.box.left // crop.scale :]
        part = part[: picture.shape[0], : picture.shape[1]]
        part[:] = picture[: part.shape[0], : part.shape[1]]
        return whole
