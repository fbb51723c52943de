"""A layer and its motion at one size, and the pictures that they predict."""

from collections.abc import Callable
from functools import cached_property

import cv2
import numpy as np

from blur3d.background.pixels import Plane, Rgb, Rgba, disc, downsample, over, resize
from blur3d.restore.layers.losses import FAINTEST
from blur3d.restore.layers.motion import Basis, MotionGrid, basis
from blur3d.restore.layers.smear import BLOCK, Paths, new_scratch, smear, smear_backward
from blur3d.restore.layers.window import COARSEST, FrameWindow

_CELL_PX = 8
_KEPT_OPACITY = 0.03
_CAUTIOUS = 0.4
"""The part of the exposure that a cautious change leaves."""


class Level:
    """The window shrunk by `scale`. It starts from a coarser level, or from what moves."""

    def __init__(self, window: FrameWindow, shutter: float, coarser: "Level | None" = None) -> None:
        self.window, self.shutter = window, shutter
        self.scale: int = coarser.scale // 2 if coarser else COARSEST * window.unit
        self.pictures = window.pictures(self.scale)
        self.shape = self.pictures[0][0].shape
        cell = max(_CELL_PX * window.unit // self.scale, BLOCK)
        motion = coarser.motion if coarser else window.first_motion(shutter)
        self.motion: MotionGrid = motion.on(self.shape, cell, self.scale)
        others = enumerate(window.offsets[1:])
        self.bases = [basis(0, shutter), *(basis(offset, shutter, n) for n, offset in others)]

        inside = resize(window.support, self.shape) > 0.3
        if coarser:
            self.state: Rgba = resize(coarser.state, self.shape)
            """Tones and opacity."""
            kept = self.state[..., 3] > _KEPT_OPACITY
            inside &= cv2.dilate(kept.astype(np.uint8), disc(2)) > 0
        else:
            self.state = self.pictures[0][0].copy()
            self.state[..., 3] = window.cut(window.frames[0].moving, self.scale)
        blocks = downsample(inside.astype(np.float32), BLOCK) > 0.1
        blocks[[0, -1]] = blocks[:, [0, -1]] = False
        self.blocks = np.ascontiguousarray(np.argwhere(blocks) * BLOCK, np.int32)
        self.inside = blocks.repeat(BLOCK, 0).repeat(BLOCK, 1).astype(np.float32)
        opacity = self.state[..., 3] = np.maximum(self.state[..., 3], FAINTEST) * self.inside
        self.layer: Rgba = self.state**2
        """Light, premultiplied, and opacity."""
        self.layer[..., 3] = 1
        self.layer *= opacity[..., None]
        self.misfit: float | None = coarser.misfit if coarser else None
        """The neighbours' mean error, as last measured."""
        self._scratch = new_scratch()

    def paths(self, exposure: Basis) -> Paths:
        return self.motion.controls @ exposure

    def smear(self, paths: Paths, values: Rgba | None = None, out: Rgba | None = None) -> Rgba:
        """The layer, or other `values` that it carries, averaged along the paths."""
        out = np.zeros(self.shape, np.float32) if out is None else out
        values = self.layer if values is None else values
        smear(values, self.blocks, paths, self.motion.cell, self._scratch, out)
        return out

    def smear_backward(self, paths: Paths, d_out: Rgba, d_layer: Rgba) -> Paths:
        """The adjoint of `smear`: adds to `d_layer`, and returns the gradient by the paths."""
        d_paths, cell = np.zeros_like(paths), self.motion.cell
        smear_backward(self.layer, self.blocks, paths, cell, self._scratch, d_out, d_layer, d_paths)
        return d_paths

    def predicted(self, frame: int = 0, exposure: Basis | None = None) -> Rgb:
        """The tones of one of the window's frames, or of another exposure over its plate."""
        paths = self.paths(self.bases[frame] if exposure is None else exposure)
        return over(self.smear(paths), self.pictures[frame][1])

    def error(self, frame: int) -> Rgb:
        """What the layer leaves unexplained of one of the window's frames."""
        tones = self.pictures[frame][0]
        return (tones[..., :3] - self.predicted(frame)) * tones[..., 3:]

    def neighbour_errors(self, size: Callable[[Rgb], Plane]) -> tuple[Plane, Plane]:
        """The `size` of the error where each pixel lands in the neighbours, and in how many."""
        sums, d_out = np.zeros((2, *self.shape), np.float32)
        for frame in range(1, len(self.bases)):
            d_out[..., 0], d_out[..., 1] = size(self.error(frame)), self.pictures[frame][0][..., 3]
            self.smear_backward(self.paths(self.bases[frame]), d_out, sums)
        return sums[..., 0], sums[..., 1]

    @cached_property
    def swept(self) -> Plane:
        """1 where the layer passes during the exposure. Read it only after the fit."""
        cover = self.smear(self.paths(self.bases[0]))[..., 3]
        return np.minimum(16 * cover, 1) * self.pictures[0][0][..., 3]

    @cached_property
    def changes(self) -> tuple[Rgb, Rgb]:
        """What shortening the fitted exposure adds to the recording: wholly, and cautiously."""
        blurred, recorded = self.predicted(), self.pictures[0][0][..., 3:]
        whole, cautious = (
            (self.predicted(0, basis(0, self.shutter, part=part)) - blurred) * recorded
            for part in (0, _CAUTIOUS)
        )
        return whole, cautious
