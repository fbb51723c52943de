"""One camera's footage on its own clock."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float

from blur3d.background.pixels import Rgb, srgb_to_tone, thumbnail
from blur3d.background.plate import blend, plate_weights
from blur3d.deblur.capture.clips import Clip
from blur3d.deblur.capture.lens import Lens, Rectifier
from blur3d.io.video import Frame

_LONGEST_SIDE_PX = 1920
"""More pixels take longer, and place a ball no better than its pattern allows."""


@dataclass(frozen=True, eq=False)
class Stream:
    """Pictures come undistorted as far as `lens` knows how, and in its size."""

    name: str
    clip: Clip
    lens: Lens
    numbers: range
    times: Float[np.ndarray, " frames"]
    """In seconds."""

    def within(self, longest_side_px: int = _LONGEST_SIDE_PX) -> "Stream":
        scale = min(1, longest_side_px / max(self.size))
        return replace(self, lens=self.lens.resized(*(round(side * scale) for side in self.size)))

    @property
    def size(self) -> tuple[int, int]:
        return self.lens.width, self.lens.height

    @property
    def interval(self) -> float:
        return float(np.ptp(self.times) / max(len(self.times) - 1, 1))

    def frames(self, part: slice | Sequence[int] = slice(None)) -> Iterator[Frame]:
        return map(Rectifier(self.lens), self.clip.read(np.array(self.numbers)[part].tolist()))

    def normalised(self, pixels: Float[np.ndarray, "*n 2"]) -> Float[np.ndarray, "*n 2"]:
        return self.lens.camera.rays(pixels)[..., :2]

    def rows(self, xy: Float[np.ndarray, "n 2"]) -> Float[np.ndarray, " n"]:
        """How far along the readout these normalised positions lie, from −0.5 to 0.5."""
        camera = self.lens.camera
        pixels = xy * (camera.fx, camera.fy) + (camera.cx, camera.cy)
        return ((pixels + 0.5) / self.size - 0.5) @ self.clip.downwards


def plate_of(samples: Sequence[Frame], cut_pixels: int = 130_000) -> Rgb:
    """The empty scene in tones, from some frames in order."""
    weights = plate_weights([thumbnail(srgb_to_tone(own)) for own in samples], None, cut_pixels)
    return blend(map(srgb_to_tone, samples), weights)
