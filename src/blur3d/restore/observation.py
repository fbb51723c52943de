"""A frame beside the plate, and what differs between them."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from blur3d.background.lighting import relit
from blur3d.background.pixels import Picture, Plane, distance, shrink, soften, survey_scale
from blur3d.background.registration import find_shift, same_scene, shifted

_FAINT_TONE, _NOISES = 0.026, 3
"""A pixel is the plate's if within this tone of it, or so many times the usual difference."""
_CLEAR_TONE = 0.08
"""This much further away, it is the subject's."""
_SPECK_PX = 8


@dataclass(frozen=True)
class Observation:
    """A frame, with the plate as it stood and was lit just then."""

    time: float
    """In usual frame intervals."""
    tones: Picture
    plate: Picture
    moving: Plane
    """0 where the frame is the plate within its noise, and 1 where it clearly is not."""

    @classmethod
    def of(cls, time: float, tones: Picture, plate: Picture) -> "Observation":
        plate = relit(shifted(plate, find_shift(plate, tones)), tones)
        if not same_scene(plate, tones):
            return cls.alone(time, tones)
        apart = soften(distance(tones, plate), 1.2)
        faint = max(_FAINT_TONE, _NOISES * float(np.median(apart[::4, ::4])))
        return cls(time, tones, plate, ((apart - faint) / _CLEAR_TONE).clip(0, 1))

    @classmethod
    def alone(cls, time: float, tones: Picture) -> "Observation":
        """A frame that has no plate stands for its own, and so stays as it is."""
        return cls(time, tones, tones, np.zeros_like(tones[..., 0]))

    @property
    def has_plate(self) -> bool:
        return self.plate is not self.tones

    @cached_property
    def differing(self) -> np.ndarray:
        """1 where something moves, without specks."""
        mask = (self.moving > 1 / 8).astype(np.uint8)
        _, labels, sizes, _ = cv2.connectedComponentsWithStats(mask)
        large = sizes[:, cv2.CC_STAT_AREA] >= _SPECK_PX * survey_scale(mask.shape)
        large[0] = False
        return large.astype(np.uint8).take(np.asarray(labels, np.int32))

    def shrunk(self, factor: int) -> "Observation":
        pictures = self.tones, self.plate, self.moving
        return Observation(self.time, *(shrink(picture, factor) for picture in pictures))
