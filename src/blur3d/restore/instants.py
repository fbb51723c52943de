"""The pictures of a stretch's result: its frames, and in slow motion the instants between them."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from blur3d.background.pixels import Plane, Rgb
from blur3d.io.video import StoredFrame, read_stored
from blur3d.restore.clip import Clip
from blur3d.restore.guide import Guide, guided
from blur3d.restore.plan import PlannedStretch
from blur3d.restore.report import FrameReport
from blur3d.restore.restored import Restored, restored
from blur3d.restore.slow import Between, matte
from blur3d.restore.span import SpanEstimate


@dataclass(frozen=True)
class Instant:
    frame: StoredFrame
    """The source's, at or before it."""
    step: int
    """Which of that frame's instants it is."""
    time_s: float
    recording: Rgb
    change: Rgb | None
    matte: Plane | None
    report: FrameReport


@dataclass(frozen=True)
class OutputOptions:
    """What is asked of each frame."""

    slow: int = 1
    mattes: bool = False
    guide: Guide | None = None


def instants(
    clip: Clip, stretch: PlannedStretch, span: SpanEstimate, options: OutputOptions, last: int
) -> Iterator[Instant]:
    """`last` is the result's last frame, which no instant follows."""
    info, exposures, slow = clip.reader.info, clip.exposures, options.slow
    firsts, later = {exposure.frames.start for exposure in exposures}, None
    repeats = read_stored(info, [number for number in stretch.frames if number not in firsts])

    def result(index: int) -> Restored:
        own = restored(clip, index, span, layered=options.mattes or slow > 1)
        if options.guide and (opinion := options.guide.opinion(exposures[index].frames.start)):
            own.change = guided(own.recording, own.tones, opinion, clip.reader) - own.recording
        return own

    for index, exposure in enumerate(exposures):
        if not (numbers := [number for number in exposure.frames if number in stretch.frames]):
            continue
        own, later, between = later or result(index), None, None
        if slow > 1 and clip.neighbours(index)[1] is not None:
            later = result(index + 1)
            between = Between(own, later, exposures[index + 1].time - exposure.time)
        for number in numbers:
            source = clip.frame(index) if number in firsts else next(repeats)
            report = _report(clip, index, number, own, span)
            for step in range(slow if number < last else 1):
                time = float(np.interp(number + step / slow, *_clock(clip, number, number + 1)))
                change, opacity = own.change, matte(own) if options.mattes else None
                if between and (step or number > exposure.frames.start):
                    _, (start, end) = _clock(clip, exposure.frames.start, exposure.frames.stop)
                    tones, opacity = between.at(float((time - start) / (end - start)))
                    change = tones - own.recording
                yield Instant(source, step, time, own.recording, change, opacity, report)


def _clock(clip: Clip, *numbers: int) -> tuple[tuple[int, ...], np.ndarray]:
    return numbers, clip.reader.info.times.take(numbers, mode="clip")


def _report(clip: Clip, index: int, number: int, own: Restored, span: SpanEstimate) -> FrameReport:
    exposure, has_plate = clip.exposures[index], own.plate is not None
    repeat, cut = number > exposure.frames.start, index > 0 and clip.neighbours(index)[0] is None
    return FrameReport(
        number=number,
        change=0.0 if own.change is None else 255 * cv2.norm(own.change) / own.change.size**0.5,
        streak_px=own.streak_px,
        blurred=own.blurred,
        exposure_s=span.exposure_s * has_plate,
        has_plate=has_plate,
        repeat=repeat,
        cut=cut and not repeat,
    )
