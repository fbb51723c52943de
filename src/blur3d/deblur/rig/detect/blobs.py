"""Background subtraction for small things: the blobs in which a frame differs from its plate."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np
from jaxtyping import Float

from blur3d.background.foreground import noise_map
from blur3d.background.lighting import gain
from blur3d.background.pixels import Plane, Rgb, gaussian, grey, resize, srgb_to_tone
from blur3d.background.plate import stratified_sample
from blur3d.deblur.rig.detect.stream import Stream, plate_of

BLOB = np.dtype([("frame", int), ("pixel", float, 2), ("moments", float, (2, 2)), ("dark", bool)])
"""A blob's centroid and second moments. A `dark` one only dims the background, as a shadow does."""


@dataclass(frozen=True)
class BlobConfig:
    span_frames: int = 400
    """A longer clip has a plate for each span, since light changes."""
    samples: int = 13
    """Frames that make a plate. A ball is in few of them at any one place."""
    cut_pixels: int = 5000
    """The size of the plate's photomontage. A ball needs none, and it is slow."""
    sigma_px: float = 1.5
    """Averages noise over about the smallest ball."""
    least_noise: float = 0.4 / 255
    """Compression leaves a still background cleaner than the ball's surroundings."""
    faint: float = 4.0
    """A pixel may belong to a blob from this many times the noise."""
    clear: float = 7.0
    """A blob needs a pixel of this many times the noise, as a 4 px ball has in a 60 px streak."""
    most_blobs: int = 12
    """In a frame. Linking takes time as the cube of this."""


CONFIG = BlobConfig()


@dataclass(frozen=True, eq=False)
class PlateSpan:
    """A span of frames, its plate, and each pixel's usual residual."""

    frames: range
    plate: Rgb
    noise: Plane


def lit_as(plate: Rgb, frame: Rgb) -> Rgb:
    return cv2.multiply(plate, (*gain(plate[::3, ::3], frame[::3, ::3]).tolist(), 1))


def find_blobs(
    stream: Stream, advance: Callable[[], None], plate: Rgb | None = None
) -> tuple[np.ndarray, list[PlateSpan]]:
    """Finds the strongest `BLOB`s of each frame. A `plate` of any size saves estimating one."""
    count = len(stream.times)
    edges = np.linspace(0, count, -(-count // CONFIG.span_frames) + 1).astype(int).tolist()
    spans = [_plate_span(stream, range(*ends), plate) for ends in pairwise(edges)]
    blobs: list[tuple] = []
    for span in spans:
        for index, frame in zip(span.frames, stream.frames(span.frames), strict=False):
            if index == 0 or stream.times[index] > stream.times[index - 1]:
                blobs += [(index, *blob) for blob in _blobs(srgb_to_tone(frame), span)]
            advance()
    return np.array(blobs, BLOB), spans


def _plate_span(stream: Stream, frames: range, plate: Rgb | None) -> PlateSpan:
    samples = list(stream.frames(stratified_sample(frames, CONFIG.samples)))
    plate = (
        plate_of(samples, CONFIG.cut_pixels) if plate is None else resize(plate, samples[0].shape)
    )
    noise = noise_map(_residual(srgb_to_tone(sample), plate) for sample in samples)
    return PlateSpan(frames, plate, noise.clip(min=CONFIG.least_noise))


def _residual(frame: Rgb, plate: Rgb) -> Plane:
    """The RMS over the channels of G_σ ∗ (frame − plate).

    The largest channel, which serves for large subjects, rates a codec's steps of chroma 1.7 times
    higher against luma. Then no one threshold finds a faint streak and passes over those.
    """
    return np.sqrt(grey(gaussian(frame - lit_as(plate, frame), CONFIG.sigma_px) ** 2))


def _blobs(frame: Rgb, span: PlateSpan) -> Iterator[tuple[np.ndarray, np.ndarray, bool]]:
    apart = _residual(frame, span.plate) / span.noise
    apart /= max(float(np.median(apart[::4, ::4])), 1)  # A key frame renews all the noise.
    changed = cv2.morphologyEx(
        (apart > CONFIG.faint).view(np.uint8), cv2.MORPH_CLOSE, np.ones((5, 5))
    )
    count, labels, boxes, _ = cv2.connectedComponentsWithStats(changed)
    strength = np.bincount(labels[apart > CONFIG.clear], minlength=count)
    for label in np.argsort(-strength)[: min(CONFIG.most_blobs, np.count_nonzero(strength))]:
        left, top, width, height, _ = boxes[label]
        box = np.s_[top : top + height, left : left + width]
        own = labels[box] == label
        weights = np.minimum(apart[box][own], np.median(apart[box][own]))
        pixels = np.argwhere(own)[:, ::-1] + (left, top)
        centroid = np.average(pixels, 0, weights)
        moments = (pixels - centroid).T * weights @ (pixels - centroid) / weights.sum()
        yield centroid, moments + np.eye(2) / 12, _only_dims(frame[box][own] / span.plate[box][own])


def _only_dims(ratios: Float[np.ndarray, "n 3"]) -> bool:
    """Whether pixels are darker than the plate, by about one factor in all channels."""
    shade = ratios.mean(1)
    return bool(np.mean(shade < 1.01) > 0.9 and ratios.std(1).mean() < 0.25 * (1 - shade.mean()))
