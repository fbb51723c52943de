"""The silhouettes of large subjects, such as people, in one camera."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from jaxtyping import Float, UInt8
from scipy.ndimage import binary_fill_holes

from blur3d.background.foreground import SHADOW, align_plate, segment, soft_mask
from blur3d.background.pixels import Mask, Rgb, disc, srgb_to_tone
from blur3d.background.plate import stratified_sample
from blur3d.deblur.rig.detect.figures import Figure, FigureLinker, side_by_side
from blur3d.deblur.rig.detect.stream import Stream, plate_of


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


CONFIG = SilhouetteConfig()


@dataclass(frozen=True, eq=False)
class Silhouettes:
    """All that moves in one camera. Its stream is small and thinned."""

    stream: Stream
    plate: Rgb
    times: Float[np.ndarray, " n"]
    packed: UInt8[np.ndarray, "n height bytes"]
    figures: list[Figure]
    """Its connected parts, without their shadows."""
    parted: list[Figure]
    """The same, but cut where people may touch. That also cuts up one who leans or straddles."""

    def mask(self, index: int) -> UInt8[np.ndarray, "height width"]:
        return np.unpackbits(self.packed[index], axis=1, count=self.stream.size[0])


def find_silhouettes(camera: int, stream: Stream) -> Silhouettes | None:
    """None unless figures are seen whole in eight frames or more."""
    step = int(np.ceil(1 / stream.interval / CONFIG.most_rate))
    part = slice(0, CONFIG.most_frames * step, step)
    stream = replace(stream, numbers=stream.numbers[part], times=stream.times[part])
    stream = stream.within(CONFIG.longest_side_px)
    plate = plate_of(list(stream.frames(stratified_sample(range(len(stream.times))))))
    frames, packed, whole, parted = [], [], FigureLinker(), FigureLinker()
    for index, frame in enumerate(map(srgb_to_tone, stream.frames())):
        new = index == 0 or stream.times[index] > stream.times[index - 1]
        if new and (aligned := align_plate(plate, frame)) is not None:
            masks = _connected(soft_mask(frame, aligned) > 0.5)
            if masks:
                frames.append(index)
                packed.append(np.packbits(np.any(masks, axis=0), axis=1))
            bodies = _without_shadows(masks, segment(frame, aligned) == SHADOW)
            whole.add(index, bodies)
            parts = (part for body in bodies for part in side_by_side(body))
            parted.add(index, [part for part in parts if part.mean() > CONFIG.least_area])
    figures = whole.figures(camera, stream), parted.figures(camera, stream)
    if max(sum(len(figure.track) for figure in own) for own in figures) < 8:
        return None
    return Silhouettes(stream, plate, stream.times[frames], np.array(packed), *figures)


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
