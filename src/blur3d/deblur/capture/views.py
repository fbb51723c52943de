"""A capture as the fit sees it: pinhole cameras whose frames stream from disk."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float

from blur3d.deblur.capture.clips import Clip
from blur3d.deblur.capture.lens import Lens, Rectifier
from blur3d.deblur.capture.masks import Mask, read_object_masks, read_valid
from blur3d.deblur.capture.rig import listing
from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera
from blur3d.io.calibration.labs import Unit
from blur3d.io.video import Frame


@dataclass(frozen=True, eq=False)
class View:
    """One fixed camera. Every image that it gives is undistorted and of its own size."""

    name: str
    world_from_camera: Float[np.ndarray, "4 4"]
    """OpenCV axes, in the capture's own frame and units."""
    bounds: tuple[float, float] | None
    """The nearest and farthest z-depth of the scene, where the capture tells."""
    lens: Lens
    clip: Clip
    frame_numbers: range
    """Which of the clip's frames were selected."""
    instants: Float[np.ndarray, " frames"]
    """The scene time at the mid-exposure of each selected frame's middle. It never falls."""
    interval: float
    """From one recorded frame to the next, in scene frames."""
    readout: tuple[float, float] = (0.0, 0.0)
    """The scene frames by which exposure gets later for each pixel to the right, and down."""
    exposure: float | None = None
    """In scene frames, where the calibration tells."""
    mask_clip: Clip | None = None
    valid_masks: tuple[Path, ...] = ()

    @property
    def camera(self) -> Camera:
        return self.lens.camera

    @property
    def width(self) -> int:
        return self.lens.width

    @property
    def height(self) -> int:
        return self.lens.height

    @property
    def files(self) -> tuple[tuple[Path, ...], ...]:
        """Its frames, its object masks and its masks of valid pixels."""
        return self.clip.files, self.mask_clip.files if self.mask_clip else (), self.valid_masks

    def frames(self, part: slice | Sequence[int] = slice(None)) -> Iterator[Frame]:
        """The selected frames in 8-bit sRGB, or a part of them. Each call reads the disk anew."""
        return map(Rectifier(self.lens), self.clip.read(self._numbers(part)))

    def object_masks(self, part: slice | Sequence[int] = slice(None)) -> Iterator[Mask] | None:
        """The user's masks of what moves, one for each of `frames(part)`, if there are any."""
        if self.mask_clip is None:
            return None
        return read_object_masks(self.mask_clip, self._numbers(part), self.lens)

    def _numbers(self, part: slice | Sequence[int]) -> list[int]:
        return np.array(self.frame_numbers)[part].tolist()

    @cached_property
    def valid(self) -> Bool[np.ndarray, "height width"] | None:
        """The pixels to learn from: recorded by the lens and not masked out. None means all."""
        if self.lens.distortion is None and not self.valid_masks:
            return None
        valid = read_valid(self.valid_masks, self.lens)
        return None if valid.all() else valid


@dataclass(frozen=True, eq=False)
class Capture:
    """Views on one clock: scene time counts the first view's selected frames, from 0.

    Photographs of a still scene have one frame each.
    """

    path: Path
    layout: str
    views: tuple[View, ...]
    fps: float
    """Scene frames a second. A capture that states no rate counts a frame as a second."""
    unregistered: tuple[str, ...] = ()
    """Cameras that have images but no pose, and so no view."""
    notes: tuple[str, ...] = ()
    """What was assumed or left out, in sentences for the user."""
    held_out: tuple[str, ...] = ()
    """Cameras that the capture itself keeps for testing, which a fit leaves out."""
    unit: Unit = ""
    """Of lengths."""
    scale_error: float = 0.0
    """The standard error that the calibration adds to a speed, as a share, where it tells."""
    up: Float[np.ndarray, " 3"] | None = None
    """Against gravity, where the calibration measured it."""

    @property
    def frame_numbers(self) -> range:
        """The first view's selected frames, counted from the start of its clip."""
        return self.views[0].frame_numbers

    @property
    def frame_count(self) -> int:
        return len(self.frame_numbers)

    @cached_property
    def outside(self) -> tuple[Path, ...]:
        """Its files that lie outside its folder, such as listed images and masks."""
        files = {file.resolve() for view in self.views for kind in view.files for file in kind}
        root = self.path.resolve()
        return tuple(sorted(file for file in files if not file.is_relative_to(root)))

    def view(self, name: str) -> View:
        for view in self.views:
            if view.name == name:
                return view
        names = listing([view.name for view in self.views])
        raise Blur3dError(f"{self.path} has no camera {name!r}; choose from {names}")
