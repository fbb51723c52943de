"""What holds for a span of some seconds: that the camera stands still, the plate, the shutter."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from blur3d.errors import Blur3dError
from blur3d.io.video import read_stored
from blur3d.restore.footage import Footage
from blur3d.restore.lighting import gain, relit
from blur3d.restore.pixels import Picture, resize, shrink, survey_scale
from blur3d.restore.plate import plate_weights
from blur3d.restore.shutter import find_shutter
from blur3d.restore.steady import agreement, find_shift, shifted, travel_px
from blur3d.restore.window import Observation, Window

SPAN_FRAMES = 240
SAMPLES, _FAR_SAMPLES = 24, 8
"""Frames of the span, and of the rest of the clip, where the subject may have stepped aside."""
_TREMOR = 0.006
"""Of the diagonal. A camera that is further from its usual place in a third of a span moves."""
_LEAST_AGREEMENT = 0.4
_SHUTTER_FRAMES = 3, 6
_LONGEST_GAP = 2.5
"""Frame intervals, past which a frame is no neighbour."""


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
    near = evenly(span, SAMPLES)
    far = [n for n in evenly(range(footage.info.frame_count), _FAR_SAMPLES) if n not in span]
    plate = clean_plate(footage, near, far)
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


def clean_plate(footage: Footage, near: Sequence[int], far: Sequence[int] = ()) -> Picture | None:
    """The plate from these frames, or None if the camera moves in the `near` ones."""
    (reference,) = footage.read([near[len(near) // 2]])
    numbers, scale = sorted({*near, *far}), survey_scale(reference.shape)
    shifts, gains, samples = [], [], []
    for tones in footage.read(numbers):
        shifts.append(find_shift(reference, tones))
        small = shrink(shifted(tones, shifts[-1], back=True), scale)
        gains.append(gain(shrink(reference, scale), small))
        samples.append(small / gains[-1])
    own = [numbers.index(number) for number in near]
    usual = np.median([shifts[index] for index in own], axis=0) - np.eye(2, 3)
    travels = [travel_px(shifts[index] - usual, reference.shape) for index in own]
    if np.quantile(travels, 2 / 3) > _TREMOR * np.hypot(*reference.shape[:2]):
        return None
    plate = np.zeros_like(reference)
    frames = zip(footage.read(numbers), shifts, gains, plate_weights(samples), strict=True)
    for tones, shift, brighter, weight in frames:
        plate += shifted(tones, shift, back=True) * (
            resize(weight, plate.shape)[..., None] / brighter
        )
    small = shrink(plate, scale)
    agreed = np.median([agreement(relit(small, samples[i]), samples[i]) for i in own])
    return plate if agreed > _LEAST_AGREEMENT else None


def windows(
    footage: Footage, numbers: range, plate: Picture
) -> Iterator[tuple[Observation, Window | None]]:
    """Each frame with its neighbours: one on each side, or two on one at the end of the clip."""
    count, times = footage.info.frame_count, footage.info.times * footage.info.fps

    def around(number: int) -> range:
        first = min(max(number - 1, 0), count - 3)
        return range(first, first + 3)

    needed = sorted({n for number in numbers for n in around(number)})
    frames = zip(needed, footage.read(needed), strict=True)
    held: dict[int, Observation] = {}
    for number in numbers:
        held = {n: frame for n, frame in held.items() if n in around(number)}
        while len(held) < 3:
            n, tones = next(frames)
            held[n] = Observation.of(float(times[n]), tones, plate)
        gaps = {n: abs(times[n] - times[number]) for n in held if n != number}
        others = [
            held[n] for n in sorted(gaps, key=gaps.__getitem__) if 0 < gaps[n] <= _LONGEST_GAP
        ]
        yield held[number], Window.around([held[number], *others])


def evenly(frames: range, most: int) -> list[int]:
    return sorted(
        {frames[index] for index in np.linspace(0, len(frames) - 1, most).round().astype(int)}
    )


def _in_place_of(plate: Picture, background: Picture, footage: Footage) -> Picture:
    background = shifted(background, find_shift(background, plate))
    scale = survey_scale(plate.shape)
    given, found = shrink(background, scale), shrink(plate, scale)
    if agreement(relit(given, found), found) < _LEAST_AGREEMENT:
        raise Blur3dError(
            f"the background does not show the scene of {footage.info.path} from its camera; "
            "take it without moving the camera, or leave --background out"
        )
    return background


def _liveliest(footage: Footage, span: range) -> list[int]:
    """Frames that differ much from both neighbours. The very fastest are hard to follow."""
    width, height = (
        side // survey_scale(footage.info.display.stored_size)
        for side in footage.info.display.stored_size
    )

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
        "or zooming camera; restore needs a fixed one, so film from a tripod"
    )
