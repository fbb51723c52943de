"""A frame beside the plate, and what differs between them."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from blur3d.background.foreground import align_plate, soft_mask
from blur3d.background.pixels import (
    Plane,
    Rgb,
    downsample,
    thumbnail_scale,
)

_SPECK_PX = 8


@dataclass(frozen=True)
class Observation:
    """A frame, with the plate as it stood and was lit just then."""

    time: float
    """In usual frame intervals."""
    tones: Rgb
    plate: Rgb
    moving: Plane
    """0 where the frame is the plate within its noise, and 1 where it clearly is not."""

    @classmethod
    def of(cls, time: float, tones: Rgb, plate: Rgb) -> "Observation":
        """A frame of another scene is its own plate, and so stays as it is."""
        if (aligned := align_plate(plate, tones)) is None:
            return cls(time, tones, tones, np.zeros_like(tones[..., 0]))
        return cls(time, tones, aligned, soft_mask(tones, aligned))

    @property
    def has_plate(self) -> bool:
        return self.plate is not self.tones

    @cached_property
    def differing(self) -> np.ndarray:
        """1 where something moves, without specks."""
        mask = (self.moving > 1 / 8).astype(np.uint8)
        _, labels, sizes, _ = cv2.connectedComponentsWithStats(mask)
        large = sizes[:, cv2.CC_STAT_AREA] >= _SPECK_PX * thumbnail_scale(mask.shape)
        large[0] = False
        return large.astype(np.uint8).take(np.asarray(labels, np.int32))

    def shrunk(self, factor: int) -> "Observation":
        pictures = self.tones, self.plate, self.moving
        return Observation(self.time, *(downsample(picture, factor) for picture in pictures))
