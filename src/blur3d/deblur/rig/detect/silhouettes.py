"""The silhouettes of large subjects, such as people, in one camera."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, Int, UInt8
from scipy.ndimage import binary_fill_holes

from blur3d.background.foreground import SHADOW, align_plate, segment, soft_mask
from blur3d.background.pixels import Mask, Rgb, disc, gaussian, srgb_to_tone
from blur3d.background.plate import stratified_sample
from blur3d.deblur.rig.detect.stream import Stream, plate_of
from blur3d.deblur.rig.detect.tracks import Track2D

Pixels = Int[np.ndarray, "pixels 2"]

BANDS = np.array([0.06, 0.25, 0.5, 0.75, 0.94])
"""Shares of a figure's area from its top, which part the head, four bands and the feet."""


@dataclass(frozen=True)
class SilhouetteConfig:
    longest_side_px: int = 480
    """An outline is no surer in a larger picture."""
    most_rate: float = 32
    """Frames a second. Faster clips are thinned, since people move slowly."""
    most_frames: int = 1200
    """Bounds the time and the memory."""
    least_area: float = 0.004
    """Of the picture. What is smaller has no outline to speak of."""
    most_growth: float = 1.35
    """Of a figure's area from frame to frame. With more, it has met or left another."""
    landmark_error: float = 0.1
    """Of a figure's spread along its axis: a band's middle differs from side to side."""


CONFIG = SilhouetteConfig()


@dataclass(frozen=True, eq=False)
class Figure:
    """A connected silhouette, followed until it meets or leaves another.

    It may be one person, or several who overlap in this view.
    """

    landmarks: tuple[Track2D, ...]
    """The middles of bands across its long axis, which are roughly the same from any side."""
    outlines: list[Pixels]
    """In each of its frames."""

    @property
    def track(self) -> Track2D:
        """Any landmark, for the frames and times that all share."""
        return self.landmarks[0]


@dataclass(frozen=True, eq=False)
class Silhouettes:
    """All that moves in one camera. Its stream is small and thinned."""

    stream: Stream
    plate: Rgb
    times: Float[np.ndarray, " n"]
    packed: UInt8[np.ndarray, "n height bytes"]
    downwards: Float[np.ndarray, " 2"]
    """The figures' long axis in the picture."""
    figures: list[Figure]
    """Without their shadows, which would join them, and only while they are whole in view."""

    def mask(self, index: int) -> UInt8[np.ndarray, "height width"]:
        return np.unpackbits(self.packed[index], axis=1, count=self.stream.size[0])


class _Piece(NamedTuple):
    """A figure in one frame."""

    frame: int
    inside: Pixels
    outline: Pixels


def find_silhouettes(camera: int, stream: Stream) -> Silhouettes | None:
    """None unless figures are seen whole in eight frames or more."""
    step = int(np.ceil(1 / stream.interval / CONFIG.most_rate))
    part = slice(0, CONFIG.most_frames * step, step)
    stream = replace(stream, numbers=stream.numbers[part], times=stream.times[part])
    stream = stream.within(CONFIG.longest_side_px)
    plate = plate_of(list(stream.frames(stratified_sample(range(len(stream.times))))))
    frames, packed, chains, earlier = [], [], [], []
    for index, frame in enumerate(map(srgb_to_tone, stream.frames())):
        new = index == 0 or stream.times[index] > stream.times[index - 1]
        if new and (aligned := align_plate(plate, frame)) is not None:
            masks = _connected(soft_mask(frame, aligned) > 0.5)
            if masks:
                frames.append(index)
                packed.append(np.packbits(np.any(masks, axis=0), axis=1))
            earlier = _continued(earlier, _without_shadows(masks, segment(frame, aligned) == SHADOW))
            for mask, chain in earlier:
                if mask.sum() - mask[1:-1, 1:-1].sum() < np.sqrt(mask.sum()) / 2:
                    chain.append(_Piece(index, np.argwhere(mask)[::3, ::-1], _outline(mask)))
                    chains += [chain] * (len(chain) == 3)
    if sum(map(len, chains)) < 8:
        return None
    moments = np.mean([np.cov(piece.inside.T) for chain in chains for piece in chain], axis=0)
    axis = np.linalg.eigh(moments + np.diag([0, 0.3 * np.trace(moments)]))[1][:, 1]  # Upright.
    down = axis * np.sign(axis[1])
    figures = [_figure(camera, stream, chain, down) for chain in chains]
    return Silhouettes(stream, plate, stream.times[frames], np.array(packed), down, figures)


def _connected(moving: Mask) -> list[Mask]:
    """Each large connected part of what moves, with its gaps and holes filled."""
    _, labels = cv2.connectedComponents(cv2.dilate(moving.view(np.uint8), disc(3)))
    large = np.flatnonzero(np.bincount(labels[moving]) > CONFIG.least_area * moving.size)
    parts = ((moving & (labels == label)).view(np.uint8) for label in large)
    return [binary_fill_holes(cv2.morphologyEx(own, cv2.MORPH_CLOSE, disc(2))) for own in parts]


def _without_shadows(masks: list[Mask], shaded: Mask) -> list[Mask]:
    """Only in each one's lowest third, since skin before a pale wall looks like a shadow too."""
    bodies = np.zeros_like(shaded)
    for mask in masks:
        low = np.cumsum(mask.sum(1)) > 2 / 3 * mask.sum()
        bodies |= mask & ~(shaded & low[:, None])
    return _connected(bodies)


def _continued(
    earlier: list[tuple[Mask, list[_Piece]]], masks: list[Mask]
) -> list[tuple[Mask, list[_Piece]]]:
    """Pairs each mask with the chain of the earlier one that it overlaps most, or a new one."""
    chains: list[list[_Piece]] = [[] for _ in masks]
    for old, chain in earlier if masks else ():
        best = np.argmax([(old & mask).sum() / (old | mask).sum() for mask in masks])
        if (old & masks[best]).any() and abs(np.log(old.sum() / masks[best].sum())) < np.log(CONFIG.most_growth):
            chains[best] = max(chain, chains[best], key=len)
    return list(zip(masks, chains, strict=True))


def _outline(mask: Mask) -> Pixels:
    """The outline's pixels where it bulges, and the picture's border does not cut it."""
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    pixels = np.vstack(contours, dtype=int)[:, 0]
    return pixels[gaussian(mask.astype(np.float32), 5)[pixels[:, 1], pixels[:, 0]] < 0.5]


def _figure(camera: int, stream: Stream, chain: list[_Piece], down: np.ndarray) -> Figure:
    frames, clouds, outlines = zip(*chain, strict=True)
    spreads = np.array([np.std(cloud @ down) for cloud in clouds])
    covariances = np.square(CONFIG.landmark_error * spreads)[:, None, None] * np.eye(2)
    middles = np.stack([_band_middles(cloud, down) for cloud in clouds], axis=1)
    marks = (Track2D(camera, stream, np.array(frames), xy, covariances, spreads) for xy in middles)
    return Figure(tuple(marks), list(outlines))


def _band_middles(pixels: Pixels, down: np.ndarray) -> list[np.ndarray]:
    cuts = (BANDS * len(pixels)).astype(int)
    return [band.mean(0) for band in np.split(pixels[np.argsort(pixels @ down)], cuts)]
