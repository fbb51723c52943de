"""What differs from the background in each frame, as blobs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import cv2
import numpy as np
from jaxtyping import Float, Float32

from blur3d.background.plate import stratified_sample
from blur3d.deblur.rig.reel import Reel
from blur3d.io.video import Frame

_SPAN_FRAMES = 400
"""A longer clip has a background for each span, since light changes."""
_SAMPLES = 21
_SOFTEN_PX = 1.5
_LEAST_NOISE = 0.4
"""In levels of 255. Compression leaves a still background cleaner than the ball's surroundings."""
_FAINT, _CLEAR = 4.0, 7.0
"""In usual differences: a blob reaches as far as the first, and must attain the second."""
_FEWEST_PIXELS = 8
_MOST_SPOTS = 12

SPOT = np.dtype([("frame", int), ("pixel", float, 2), ("moments", float, (2, 2)), ("dark", bool)])
"""A blob's centroid and second moments. A `dark` one only dims the background, as a shadow does."""


@dataclass(frozen=True, eq=False)
class Background:
    """A span of frames, their median, and how much each pixel usually differs from it."""

    span: slice
    plate: Frame
    noise: Float32[np.ndarray, "height width"]

    @classmethod
    def of(cls, reel: Reel, span: slice) -> "Background":
        samples = list(reel.frames(stratified_sample(range(span.start, span.stop), _SAMPLES)))
        plate = np.sort(samples, axis=0, kind="stable")[len(samples) // 2]
        bare = cls(span, plate, np.ones(plate.shape[:2], np.float32))
        usual = np.median([bare.apart(frame) for frame in samples], axis=0)
        floor = max(float(np.median(usual)), _LEAST_NOISE)
        return cls(span, plate, np.maximum(cv2.blur(usual, (5, 5)), floor))

    def lit_as(self, frame: Frame) -> Float32[np.ndarray, "height width 3"]:
        ratios = (frame[::8, ::8] + np.float32(1)) / (self._levels[::8, ::8] + 1)
        return cv2.multiply(self._levels, (*np.median(ratios, axis=(0, 1)).tolist(), 1))

    def apart(self, frame: Frame) -> Float32[np.ndarray, "height width"]:
        """In usual differences."""
        difference = cv2.GaussianBlur(frame - self.lit_as(frame), (7, 7), _SOFTEN_PX)
        return np.sqrt(cv2.transform(difference**2, np.full((1, 3), 1 / 3))) / self.noise

    @cached_property
    def _levels(self) -> Float32[np.ndarray, "height width 3"]:
        return self.plate.astype(np.float32)


def find_spots(reel: Reel, advance: Callable[[], None]) -> tuple[np.ndarray, list[Background]]:
    """The strongest blobs of each frame, as `SPOT`s in order of frame."""
    count = len(reel.times)
    edges = np.linspace(0, count, -(-count // _SPAN_FRAMES) + 1).astype(int).tolist()
    backgrounds = [Background.of(reel, slice(*ends)) for ends in pairwise(edges)]
    spots: list[tuple] = []
    for background in backgrounds:
        for index, frame in enumerate(reel.frames(background.span), background.span.start):
            if index == 0 or reel.times[index] > reel.times[index - 1]:
                spots += [(index, *blob) for blob in _blobs(frame, background)]
            advance()
    return np.array(spots, SPOT), backgrounds


def _blobs(frame: Frame, background: Background) -> Iterator[tuple[np.ndarray, np.ndarray, bool]]:
    apart = background.apart(frame)
    apart /= max(float(np.median(apart[::4, ::4])), 1)  # A key frame renews all the noise.
    changed = cv2.morphologyEx((apart > _FAINT).view(np.uint8), cv2.MORPH_CLOSE, np.ones((5, 5)))
    count, labels, boxes, _ = cv2.connectedComponentsWithStats(changed)
    strength = np.bincount(labels[apart > _CLEAR], minlength=count)
    strength[boxes[:, cv2.CC_STAT_AREA] < _FEWEST_PIXELS] = strength[0] = 0
    for label in np.argsort(-strength)[: min(_MOST_SPOTS, np.count_nonzero(strength))]:
        left, top, width, height, _ = boxes[label]
        box = np.s_[top : top + height, left : left + width]
        own = labels[box] == label
        weights = np.minimum(apart[box][own], np.median(apart[box][own]))
        pixels = np.argwhere(own)[:, ::-1] + (left, top)
        moments = np.cov(pixels.T, aweights=weights, bias=True) + np.eye(2) / 12
        dark = _only_dims(frame[box][own], background.plate[box][own])
        yield np.average(pixels, 0, weights), moments, dark


def _only_dims(seen: Float[np.ndarray, "n 3"], behind: Float[np.ndarray, "n 3"]) -> bool:
    ratios = (seen + 8.0) / (behind + 8.0)
    shade = ratios.mean(1)
    return bool(np.quantile(shade, 0.9) < 1.01 and ratios.std(1).mean() < 0.25 * (1 - shade.mean()))
