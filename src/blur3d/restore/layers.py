"""Each frame as a moving layer over a plate, for programs that build on them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float32

from blur3d.errors import Blur3dError
from blur3d.restore.background import read_background
from blur3d.restore.footage import Footage
from blur3d.restore.motion import VELOCITY
from blur3d.restore.pixels import Picture, Plane
from blur3d.restore.restored import Restored, restore_frames
from blur3d.restore.survey import SPAN_FRAMES, moving_camera, parts, survey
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
    plate: Picture
    """The empty scene as it stood and was lit in this frame."""
    colour: Picture
    matte: Plane
    velocity: Float32[np.ndarray, "height width 2"]
    """The layer's (x, y) in pixels a second. It and `colour` mean nothing where the matte is 0."""
    trust: Plane
    """From 0 to 1, how much of the model's change is borne out."""
    sharp: Picture
    """What `restore` writes: the recording, with that much of the change."""


def read_layers(
    video: Path | str, frames: slice = slice(None), *, background: Path | str | None = None
) -> Iterator[Layers]:
    """The layers of a fixed camera's video, one frame at a time. `frames` is a part of it."""
    footage = Footage.open(Path(video), upright=True)
    given = None if background is None else read_background(Path(background), footage)
    whole = range(footage.info.frame_count)
    if (frames.step or 1) < 1:
        raise Blur3dError(
            f"frames are read forwards, so their step is 1 or more, not {frames.step}"
        )
    wanted = whole[frames]
    for span in parts(whole, SPAN_FRAMES):
        if not (numbers := [number for number in span if number in wanted]):
            continue
        found = survey(footage, span, given, cores())
        if found.plate is None:
            raise moving_camera(footage)
        own = range(numbers[0], numbers[-1] + 1, wanted.step)
        for number, restored in zip(own, restore_frames(footage, own, found), strict=True):
            yield _layers(restored, footage, number, found.shutter)


def _layers(restored: Restored, footage: Footage, number: int, shutter: float) -> Layers:
    def light(tones: Picture) -> Picture:
        return footage.light(tones).clip(min=0)

    (sharp, matte), level, fps = restored.at(0), restored.level, footage.info.fps
    colour, velocity = np.zeros_like(sharp), np.zeros_like(sharp[..., :2])
    if level:
        colour = level.window.pasted(level.state[..., :3])
        course = level.motion.per_pixel(level.motion[VELOCITY], level.shape)
        velocity = level.window.pasted(course) * (level.scale * fps)
    return Layers(
        number=number,
        time_s=float(footage.info.times[number]),
        exposure_s=shutter / fps,
        plate=light(restored.frame.plate),
        colour=light(colour),
        matte=matte,
        velocity=velocity,
        trust=restored.trust,
        sharp=light(sharp),
    )
