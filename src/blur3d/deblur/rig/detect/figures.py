"""Figures: the silhouettes of single people, or of several who overlap, from frame to frame."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, Int
from scipy.ndimage import gaussian_filter1d
from scipy.signal import find_peaks

from blur3d.background.pixels import Mask, gaussian
from blur3d.deblur.rig.detect.stream import Stream
from blur3d.deblur.rig.detect.tracks import Track2D

Pixels = Int[np.ndarray, "pixels 2"]

BANDS = np.array([0.06, 0.25, 0.5, 0.75, 0.94])
"""Shares of a figure's area from its top, which part the head, four bands and the feet."""
_MOST_GROWTH = 1.35
"""Of a figure's area from frame to frame. With more, it has met or left another."""
_LANDMARK_ERROR = 0.1
"""Of a figure's spread along its axis: a band's middle differs from side to side."""


@dataclass(frozen=True, eq=False)
class Figure:
    """It lasts until it meets or leaves another, and has the frames in which it is whole."""

    landmarks: tuple[Track2D, ...]
    """The middles of bands across its long axis, which are roughly the same from any side."""
    outlines: list[Pixels]
    downwards: Float[np.ndarray, " 2"]
    """The long axis, which all figures of a camera share."""

    @property
    def track(self) -> Track2D:
        """Any landmark, for the frames and times that all share."""
        return self.landmarks[0]


class _Piece(NamedTuple):
    """A figure in one frame."""

    frame: int
    inside: Pixels
    outline: Pixels


class FigureLinker:
    """Joins each frame's masks to those of the frame before that they overlap most."""

    def __init__(self) -> None:
        self._chains: list[list[_Piece]] = []
        self._last: list[tuple[Mask, list[_Piece]]] = []

    def add(self, frame: int, masks: list[Mask]) -> None:
        chains: list[list[_Piece]] = [[] for _ in masks]
        for old, chain in self._last if masks else ():
            best = np.argmax([(old & mask).sum() / (old | mask).sum() for mask in masks])
            growth = masks[best].sum() / old.sum()
            if (old & masks[best]).any() and 1 / _MOST_GROWTH < growth < _MOST_GROWTH:
                chains[best] = max(chain, chains[best], key=len)
        self._last = list(zip(masks, chains, strict=True))
        for mask, chain in self._last:
            on_border = mask.sum() - mask[1:-1, 1:-1].sum()
            if on_border < np.sqrt(mask.sum()) / 2:
                chain.append(_Piece(frame, np.argwhere(mask)[::3, ::-1], _outline(mask)))
                if len(chain) == 3:  # Enough for a path.
                    self._chains.append(chain)

    def figures(self, camera: int, stream: Stream) -> list[Figure]:
        if not self._chains:
            return []
        moments = np.mean([np.cov(own.inside.T) for chain in self._chains for own in chain], axis=0)
        upright = np.diag([0, 0.3 * np.trace(moments)])
        axis = np.linalg.eigh(moments + upright)[1][:, 1]
        return [_figure(camera, stream, chain, axis * np.sign(axis[1])) for chain in self._chains]


def side_by_side(mask: Mask) -> list[Mask]:
    """Parts people who touch, at columns that hold under half as much as those of either."""
    counts = gaussian_filter1d(np.pad(mask.sum(0, float), 1), 2, mode="constant")
    peaks, found = find_peaks(counts, counts.max() / 3, prominence=0)
    peaks = peaks[found["prominences"] > found["peak_heights"] / 2]
    cuts = [left + counts[left:right].argmin() for left, right in pairwise(peaks)]
    sides = np.digitize(np.arange(mask.shape[1]), cuts)
    return [mask & (sides == side) for side in range(len(cuts) + 1)]


def _outline(mask: Mask) -> Pixels:
    """The outline's pixels where it bulges, and the picture's border does not cut it."""
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    pixels = np.vstack(contours, dtype=int)[:, 0]
    return pixels[gaussian(mask.astype(np.float32), 5)[pixels[:, 1], pixels[:, 0]] < 0.5]


def _figure(camera: int, stream: Stream, chain: list[_Piece], down: np.ndarray) -> Figure:
    frames, clouds, outlines = zip(*chain, strict=True)
    spreads = np.array([np.std(cloud @ down) for cloud in clouds]).clip(min=1)
    covariances = np.square(_LANDMARK_ERROR * spreads)[:, None, None] * np.eye(2)
    middles = np.stack([_band_middles(cloud, down) for cloud in clouds], axis=1)
    marks = (Track2D(camera, stream, np.array(frames), xy, covariances, spreads) for xy in middles)
    return Figure(tuple(marks), list(outlines), down)


def _band_middles(pixels: Pixels, down: np.ndarray) -> list[np.ndarray]:
    cuts = np.ceil(BANDS * (len(pixels) - 1)).astype(int)
    return [band.mean(0) for band in np.split(pixels[np.argsort(pixels @ down)], cuts)]
