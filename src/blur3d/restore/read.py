"""Each frame as a moving layer over a plate, for programs that build on them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from jaxtyping import Float32

from blur3d.background.pixels import Plane, Rgb
from blur3d.restore import plan
from blur3d.restore.clip import Clip
from blur3d.restore.layers.motion import VELOCITY
from blur3d.restore.network.runtime import Runtime
from blur3d.restore.plate import read_background
from blur3d.restore.reader import VideoReader
from blur3d.restore.restored import Restored, restored
from blur3d.restore.shots import scan
from blur3d.restore.slow import matte
from blur3d.restore.span import SpanEstimate, estimate_span, no_plate
from blur3d.threads import cores


@dataclass(frozen=True)
class Layers:
    """One frame in mid-exposure, upright. Pictures are linear light, with white at 1.

    The model's sharp picture is matte·colour + (1 − matte)·plate.
    """

    number: int
    time_s: float
    exposure_s: float
    """0 where no blur shows."""
    plate: Rgb
    """The empty scene as it stood and was lit in this frame."""
    colour: Rgb
    matte: Plane
    velocity: Float32[np.ndarray, "height width 2"]
    """The layer's (x, y) in pixels a second. It and `colour` mean nothing where the matte is 0."""
    trust: Plane
    """From 0 to 1, the layer's share in the change. The rest is the network's."""
    sharp: Rgb
    """What `restore` writes."""
    has_plate: bool = True
    """False where the camera moves. The plate is then the sharp frame, and the matte is 0."""


def read_layers(
    video: Path | str, frames: slice = slice(None), *, background: Path | str | None = None
) -> Iterator[Layers]:
    """The layers of a fixed camera's video, one frame at a time. `frames` is a part of it."""
    reader = VideoReader.open(Path(video), upright=True)
    info, path = reader.info, None if background is None else Path(background)
    if (frames.step or 1) > 0 and not range(info.frame_count)[frames]:
        return
    given, wanted = read_background(path, reader) if path else None, plan.selected(info, frames)
    scans = [scan(reader, block) for block in plan.blocks(info, wanted)]
    stretches = plan.stretches(info, wanted, scans)

    @lru_cache(1)
    def estimate(span: plan.Span) -> SpanEstimate:
        return estimate_span(reader, span, given, cores()) if span else SpanEstimate()

    if not any(estimate(stretch.span).has_wanted_plate for stretch in stretches):
        raise no_plate(reader, path)
    for stretch in stretches:
        clip, found = (
            Clip(reader, stretch.exposures, Runtime(threads=cores())),
            estimate(stretch.span),
        )
        for index, exposure in enumerate(stretch.exposures):
            if numbers := [n for n in exposure.frames if n in stretch.frames and n in wanted]:
                result = restored(clip, index, found, layered=True)
                yield from (_layers(result, reader, number, found) for number in numbers)


def _layers(result: Restored, reader: VideoReader, number: int, found: SpanEstimate) -> Layers:
    def light(tones: Rgb) -> Rgb:
        return reader.light(tones).clip(min=0)

    sharp, level = result.tones, result.level
    colour, velocity, trust = (np.zeros_like(p) for p in (sharp, sharp[..., :2], sharp[..., 0]))
    if level:
        colour = level.window.pasted(level.state[..., :3])
        course = level.motion.per_pixel(level.motion[VELOCITY], level.shape)
        velocity = level.window.pasted(course) * (level.scale / found.interval_s)
        trust = trust if result.trust is None else level.window.pasted(result.trust)
    return Layers(
        number=number,
        time_s=float(reader.info.times[number]),
        exposure_s=found.exposure_s,
        plate=light(sharp if result.plate is None else result.plate),
        colour=light(colour),
        matte=matte(result),
        velocity=velocity,
        trust=trust,
        sharp=light(sharp),
        has_plate=result.plate is not None,
    )
