"""A stretch's blurred frames: under a camera's motion, or by the clip's own."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from blur3d.background.pixels import Rgb
from blur3d.colour import SRGB
from blur3d.io.images import Picture, read_image
from blur3d.io.video import ClipWriter, StoredFrame, read_stored
from blur3d.jobs import plans, sources
from blur3d.jobs.tasks import ClipTask
from blur3d.restore.shots import DistinctFrame
from blur3d.shutter.exposure import REACH, expose
from blur3d.shutter.matching import resize_flow
from blur3d.synth.objects import Flow
from blur3d.synth.warp import Warp


class Field(NamedTuple):
    """The flow of a blur that leaves labels where they are."""

    flow: Flow


class Blurred(NamedTuple):
    frame: StoredFrame
    rgb: Rgb
    """Coded values, as the video stores them."""
    warp: Warp | Field
    """In the pixels that a player shows."""


def plan_of(task: ClipTask, name: str, writer: ClipWriter, frame: StoredFrame) -> plans.Plan:
    """One draw serves the whole clip, and each frame takes it at its own time."""
    info, own = writer.info, task.settings
    linear = own.transfer == "linear" or info.curve is not SRGB
    pixels = _light(task, frame) if linear else frame.rgb()
    picture = Picture(info.display.to_shown(pixels[..., : _channels(frame)]))
    if info.pictures:
        root, file, video = info.path, info.pictures[frame.number].name, None
        picture = replace(picture, focal_px=read_image(root / file).focal_px)
    else:
        root, file = info.path.parent, f"{writer.stem(frame.number)}.png"
        video = info.path, info.display.orientation
    shot = sources.shot_of(picture, root, file, own, task.first_format, video)
    place = plans.Place(name, frame.number, frame.time)
    plan = plans.plan(root, file, own, replace(shot, linear=linear), place=place)
    return replace(plan, lamps=plan.lamps and info.curve is SRGB)  # HDR holds their true light.


def by_camera(
    task: ClipTask, name: str, writer: ClipWriter, frames: range, threads: int
) -> Iterator[Blurred]:
    for frame in read_stored(writer.info, frames):
        plan = plan_of(task, name, writer, frame)
        pixels = plan.render(task.settings.model, threads, task.first_format)
        pixels = _coded(task, frame, pixels) if plan.shot.linear else pixels
        yield Blurred(
            frame, _rgb(writer.info.display.to_stored(pixels)), plan.warp(task.first_format)
        )


def by_shutter(
    task: ClipTask,
    name: str,
    writer: ClipWriter,
    frames: range,
    around: Sequence[DistinctFrame],
    threads: int,
) -> Iterator[Blurred]:
    info, shutter = writer.info, task.settings.shutter
    assert shutter
    own = [i for i, each in enumerate(around) if any(number in frames for number in each.frames)]
    around = around[max(own[0] - REACH, 0) : own[-1] + REACH + 1]
    turned = replace(info.display, pixel_aspect=Fraction(1))  # Stretching would soften it.
    stored = read_stored(info, [each.frames.start for each in around])
    lights = (turned.to_shown(_light(task, frame)) for frame in stored)
    exposed = expose(lights, around, frames, shutter, threads)
    for frame, (number, light, flow) in zip(read_stored(info, frames), exposed, strict=True):
        light = light[..., : _channels(frame)]
        if noise := plans.draw(task.settings, plans.Place(name, number))[1]:
            light = noise.add_to(light, srgb=False)
        rgb = _rgb(turned.to_stored(_coded(task, frame, light)))
        yield Blurred(frame, rgb, Field(resize_flow(flow, (info.height, info.width))))


def _light(task: ClipTask, frame: StoredFrame) -> Rgb:
    rgb = frame.rgb()
    return rgb if task.settings.transfer == "linear" else frame.info.curve.to_linear(rgb)


def _coded(task: ClipTask, frame: StoredFrame, light: Rgb) -> Rgb:
    return light if task.settings.transfer == "linear" else frame.info.curve.from_linear(light)


def _channels(frame: StoredFrame) -> int:
    return 1 if frame.info.coding.model == "gray" else 3


def _rgb(pixels: np.ndarray) -> Rgb:
    return pixels.repeat(3, axis=2) if pixels.shape[2] == 1 else pixels
