"""What holds for a span of some seconds from a fixed camera: the plate and the shutter."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from blur3d.background.pixels import Rgb, grey
from blur3d.background.registration import register, same_scene, warp_affine
from blur3d.errors import Blur3dError
from blur3d.restore.clip import Clip
from blur3d.restore.layers.shutter import find_shutter
from blur3d.restore.plate import clean_plate
from blur3d.restore.reader import VideoReader
from blur3d.restore.shots import DistinctFrame

_SHUTTER_FRAMES = 3, 6


@dataclass(frozen=True)
class SpanEstimate:
    plate: Rgb | None = None
    """None if the camera moves."""
    shutter: float = 0.0
    """The exposure in usual intervals between exposures. It is 0 where no blur shows."""
    interval_s: float = 0.0
    """Between exposures. It is longer than that between frames if some are repeats."""
    has_wanted_plate: bool = False
    """Whether it has a plate: the user's own, where one was given."""

    @property
    def exposure_s(self) -> float:
        return self.shutter * self.interval_s


def estimate_span(
    reader: VideoReader,
    exposures: Sequence[DistinctFrame],
    background: Rgb | None = None,
    threads: int = 1,
) -> SpanEstimate:
    plate = clean_plate(reader, range(exposures[0].frames.start, exposures[-1].frames.stop))
    if plate is None or len(exposures) < 3:
        return SpanEstimate()
    if background is not None:
        background = warp_affine(background, register(background, plate))
        plate = background if same_scene(background, plate) else plate
    clip = Clip(reader, exposures)
    found = (clip.window(index, plate) for index in _liveliest(reader, exposures))
    lively = [small for window in found if window and (small := window.shrunk())]
    shutter = find_shutter(lively, reader.brightest, threads) if lively else 0.0
    copies = np.mean([len(each.frames) for each in exposures])
    wanted = background is None or plate is background
    return SpanEstimate(plate, shutter, float(copies / reader.info.fps), wanted)


def no_plate(reader: VideoReader, background: Path | None) -> Blur3dError:
    if background:
        return Blur3dError(
            f"the background does not show the scene of {reader.info.path} from a camera that "
            "stands still; take both from one tripod, or leave --background out"
        )
    return Blur3dError(
        f"the camera of {reader.info.path} does not hold still, so what moves cannot be cut out; "
        "film from a tripod"
    )


def _liveliest(reader: VideoReader, exposures: Sequence[DistinctFrame]) -> list[int]:
    """Picks exposures that differ much from both neighbours. The fastest are hard to follow."""
    thumbnails = reader.thumbnails([each.frames.start for each in exposures])
    shades = (cv2.blur(shade / shade.mean(), (3, 3)) for shade in map(grey, thumbnails))
    changes = np.array([np.mean((np.abs(a - b) - 0.05).clip(min=0)) for a, b in pairwise(shades)])
    lively = np.minimum(changes[1:], changes[:-1])
    ranked = np.argsort(-lively, kind="stable")
    count = np.clip(len(exposures) // 15, *_SHUTTER_FRAMES)
    ranked = ranked[: max((lively > lively.max() / 2).sum(), count)]
    picks = np.linspace(0, len(ranked), 2 * count + 1)[1::2].astype(int)
    return sorted({int(index) + 1 for index in ranked[picks]})
