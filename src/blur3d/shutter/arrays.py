"""A longer exposure of frames that are in memory."""

import math
from collections.abc import Iterator, Sequence
from itertools import starmap
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from blur3d.background.pixels import Rgb, resize, thumbnail_scale, to_tone
from blur3d.colour import SRGB
from blur3d.errors import Blur3dError
from blur3d.restore.reader import LEAST_FRAMES, LEAST_SIDE_PX, white_of
from blur3d.restore.shots import exposures, scan_thumbnails
from blur3d.shutter.exposure import check_shutter, expose
from blur3d.synth.encoding import encoding_of
from blur3d.synth.layout import opened
from blur3d.synth.objects import Flow
from blur3d.threads import cores
from blur3d.values import Array, beside, from_unit, is_tensor, size_of, to_numpy, to_unit


class Exposed(NamedTuple):
    image: Array
    """Of the frame's type, dtype and device."""
    flow: Flow
    """Each pixel's travel over the exposure, as it was estimated."""


def long_exposure(
    frames: Sequence[Array],
    shutter: float = 0.5,
    *,
    times: ArrayLike | None = None,
    linear: bool = False,
    threads: int | None = None,
) -> Iterator[Exposed]:
    """Blurs each frame by the clip's own motion, as a longer exposure would have.

    Args:
        frames: grey or RGB: a T×H×W×C array, a (T, C, H, W) tensor, or a list of images.
        shutter: the exposure, as a share of the usual interval between frames, up to 1.
        times: when each frame was taken, in any unit. By default they are evenly spaced.
        linear: the values are linear light already, of any range, rather than sRGB.
        threads: by default all cores. The result is the same.

    >>> frames = np.full((3, 48, 64, 3), 100, np.uint8)
    >>> [int(each.image.mean()) for each in long_exposure(frames)]
    [100, 100, 100]
    """
    check_shutter(shutter)
    if (count := len(frames)) < LEAST_FRAMES:
        raise Blur3dError(f"motion shows in {LEAST_FRAMES} frames or more, not {count}")
    size = _light(frames[0], linear).shape[:2]

    def light_of(number: int) -> Rgb:
        if (light := _light(frames[number], linear)).shape[:2] != size:
            raise Blur3dError(f"frame {number} is {light.shape[:2]} and the first is {size}")
        return light

    def thumbnails(numbers: range) -> Iterator[Rgb]:
        shape = [max(side // thumbnail_scale(size), LEAST_SIDE_PX) for side in size]
        return (to_tone(resize(light_of(number), shape).clip(min=0) / white) for number in numbers)

    def exposed(number: int, light: Rgb, flow: Flow) -> Exposed:
        given = opened(frames[number])
        values = light if linear else SRGB.from_linear(light)
        values = values.transpose(2, 0, 1) if is_tensor(given.pixels) else values
        if math.prod(given.pixels.shape) < values.size:
            values = values[0] if is_tensor(given.pixels) else values[..., 0]
        values = beside(values, given.pixels).reshape(given.pixels.shape)
        return Exposed(given.restore(from_unit(values, given.pixels)), flow)

    white = white_of(light_of(count * quarter // 4)[::4, ::4] for quarter in (1, 2, 3))
    found = scan_thumbnails(thumbnails, count, range(count), follow=False)
    distinct = exposures(range(count), _in_intervals(times, count), [found])
    lights = (light_of(each.frames.start) for each in distinct)
    return starmap(exposed, expose(lights, distinct, range(count), shutter, threads or cores()))


def _light(frame: Array, linear: bool) -> Rgb:
    pixels = opened(frame).pixels
    size = size_of(pixels)
    if math.prod(pixels.shape) not in (math.prod(size), 3 * math.prod(size)):
        raise Blur3dError(f"a frame is grey or RGB, and one has shape {tuple(pixels.shape)}")
    encoding_of(pixels, True, False, linear, False)
    values = to_numpy(pixels)
    values = values.reshape(-1, *size).transpose(1, 2, 0) if is_tensor(pixels) else values
    values = np.broadcast_to(values.reshape(*size, -1), (*size, 3))
    if linear:
        return np.ascontiguousarray(to_unit(values), np.float32)
    if values.dtype == np.uint8:  # A table is several times as fast.
        return cv2.LUT(values, SRGB.to_linear(np.arange(256) / 255))
    return SRGB.to_linear(to_unit(values))


def _in_intervals(times: ArrayLike | None, count: int) -> np.ndarray:
    values = np.arange(count) if times is None else np.asarray(times, float)
    if values.shape != (count,) or not (np.isfinite(values).all() and (np.diff(values) > 0).all()):
        raise Blur3dError(f"{count} frames need as many finite times, each later than the last")
    return (values - values[0]) / np.median(np.diff(values))
