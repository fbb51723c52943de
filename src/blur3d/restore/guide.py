"""Guiding a frame by the renders of a 3D fit, which other cameras have constrained too."""

from pathlib import Path
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from blur3d.background.lighting import relight
from blur3d.background.pixels import (
    FLOOR,
    Rgb,
    Rgba,
    gaussian,
    grey,
    over,
    resize,
    thumbnail_scale,
    to_tone,
)
from blur3d.restore.reader import VideoReader

_POOL_PX = 5
_MOST_SHARE = 0.6


class GuideLayers(NamedTuple):
    """Upright linear light. It may be smaller than the video."""

    plate: Rgb
    blurred: Rgba
    sharp: Rgba


class Guide(Protocol):
    """It is sent to the workers, and its `repr` tells one job from another."""

    @property
    def folder(self) -> Path:
        """What it reads, which no output may replace."""

    def opinion(self, number: int) -> GuideLayers | None:
        """Renders a frame of the video, if the fit covers it."""


def guided(recorded: Rgb, restored: Rgb, opinion: GuideLayers, reader: VideoReader) -> Rgb:
    """Blends the restored tones with the guide's, where its blur explains the recording well.

    The two err in different ways, so even a good guide gets only a share.
    """
    plate, blurred, sharp = (reader.info.display.to_stored(np.copy(each)) for each in opinion)
    frame, own = (resize(each, plate.shape) for each in (recorded, restored - recorded))
    plate = relight(to_tone(plate / np.float32(reader.white)), frame) ** 2
    for layer in blurred, sharp:
        layer[..., :3] = layer[..., :3] / reader.white + FLOOR * layer[..., 3:]
    predicted, pool = over(blurred, plate), _POOL_PX * thumbnail_scale(plate.shape)
    change = over(sharp, plate) - predicted
    energy, left = (gaussian(grey(each**2), pool) for each in (change, frame - predicted))
    share = _MOST_SHARE * energy / (energy + left + 1e-7)
    more = share[..., None] * (change - own)
    return restored + cv2.resize(more, restored.shape[1::-1], interpolation=cv2.INTER_CUBIC)
