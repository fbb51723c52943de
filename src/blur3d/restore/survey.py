"""What holds for a span of some seconds: that the camera stands still, the plate, the shutter."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from blur3d.errors import Blur3dError
from blur3d.io.video import read_stored
from blur3d.restore.footage import Footage
from blur3d.restore.pixels import Picture, survey_scale
from blur3d.restore.plate import clean_plate
from blur3d.restore.shutter import find_shutter
from blur3d.restore.steady import find_shift, same_scene, shifted
from blur3d.restore.window import windows

SPAN_FRAMES = 240
_SHUTTER_FRAMES = 3, 6


@dataclass(frozen=True)
class Survey:
    plate: Picture | None
    """None if the camera moves."""
    shutter: float = 0.0
    """The exposure in usual frame intervals. It is 0 where no blur shows."""


def parts(frames: range, most: int) -> list[range]:
    """As few parts as can be, of nearly one length.

    >>> parts(range(10), 4)
    [range(0, 3), range(3, 7), range(7, 10)]
    """
    ends = np.linspace(0, len(frames), -(-len(frames) // most) + 1).round().astype(int)
    return [frames[start:stop] for start, stop in pairwise(ends.tolist())]


def survey(
    footage: Footage, span: range, background: Picture | None = None, threads: int = 1
) -> Survey:
    plate = clean_plate(footage, span)
    if plate is None:
        return Survey(None)
    if background is not None:
        plate = _in_place_of(plate, background, footage)
    found = (
        window
        for number in _liveliest(footage, span)
        for _, window in windows(footage, range(number, number + 1), plate)
    )
    lively = [small for window in found if window and (small := window.shrunk())]
    return Survey(plate, find_shutter(lively, footage.brightest, threads) if lively else 0.0)


def _in_place_of(plate: Picture, background: Picture, footage: Footage) -> Picture:
    background = shifted(background, find_shift(background, plate))
    if not same_scene(background, plate):
        raise Blur3dError(
            f"the background does not show the scene of {footage.info.path} from its camera; "
            "take it without moving the camera, or leave --background out"
        )
    return background


def _liveliest(footage: Footage, span: range) -> list[int]:
    """Frames that differ much from both neighbours. The very fastest are hard to follow."""
    size = footage.info.display.stored_size
    width, height = (side // survey_scale(size) for side in size)

    def shades() -> Iterator[np.ndarray]:
        for frame in read_stored(footage.info, span):
            small = frame.planes.reformat(width, height, "gray", interpolation="AREA", threads=1)
            shade = cv2.blur(small.to_ndarray().astype(np.float32), (3, 3))
            yield shade / (shade.mean() + 1)

    changes = np.array([np.mean((np.abs(a - b) - 0.05).clip(min=0)) for a, b in pairwise(shades())])
    lively = np.minimum(changes[1:], changes[:-1])
    ranked = np.argsort(-lively, kind="stable")
    count = np.clip(len(span) // 15, *_SHUTTER_FRAMES)
    ranked = ranked[: max((lively > lively.max() / 2).sum(), count)]
    picks = np.linspace(0, len(ranked), 2 * count + 1)[1::2].astype(int)
    return sorted({span[index + 1] for index in ranked[picks]})


def moving_camera(footage: Footage) -> Blur3dError:
    return Blur3dError(
        f"the background of {footage.info.path} does not hold still, as with a hand-held, panning "
        "or zooming camera, or with cuts; restore needs one shot from a tripod"
    )
