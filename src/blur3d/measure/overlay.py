"""Tracks, their trails and their speeds, drawn on the footage that they were measured in."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Float
from PIL import Image, ImageDraw, ImageFont

from blur3d.io.video import Frame
from blur3d.measure.palette import colour_of
from blur3d.measure.summary import with_error

OVERLAY_SUFFIXES = ".mp4", ".mov", ".mkv", ".m4v"

_TRAIL_FRAMES, _STEPS = 8, 6
"""A trail's length, and its steps in a frame."""
_LEAST_SIDE_PX = 540
"""A smaller video is enlarged, so that its labels can be read."""
_LINES = 36
"""Of text, that fill the picture's shorter side."""
_SUBPIXEL_BITS = 4

Carry = Callable[[np.ndarray, int, int], np.ndarray]
"""Takes pixels of the background from one frame to another."""


@dataclass(frozen=True)
class Trail:
    """A track in each of a video's frames. All is NaN where it is not measured."""

    name: str
    pixels: Float[np.ndarray, "frame 2"]
    steps: Float[np.ndarray, "frame 2"]
    """Its velocity against the background, in pixels a frame."""
    speeds: Float[np.ndarray, " frame"]
    errors: Float[np.ndarray, " frame"]


def overlaid(
    pictures: Iterable[tuple[int, Frame]],
    trails: Sequence[Trail],
    unit: str,
    carry: Carry = lambda pixels, *_: pixels,
) -> Iterator[Frame]:
    """Each picture comes with its row in the trails. Where labels meet, the faster's stays."""
    for row, picture in pictures:
        zoom = -(-_LEAST_SIDE_PX // min(picture.shape[:2]))
        canvas = cv2.resize(picture, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
        size, labels = min(canvas.shape[:2]) / _LINES, []
        for number, trail in enumerate(trails):
            colour = tuple(round(255 * share) for share in colour_of(number))
            for age, curve in _curves(trail, row, carry):
                width = size / 7 * (1 - age / _TRAIL_FRAMES)
                _draw_line(canvas, (curve + 0.5) * zoom - 0.5, colour, width)
            if np.isfinite(place := (trail.pixels[row] + 0.5) * zoom - 0.5).all():
                ring = size / 3 * np.exp(2j * np.pi * np.linspace(0, 1, 25))
                _draw_line(canvas, place + np.c_[ring.real, ring.imag], colour, size / 10)
                text = f"{trail.name} {with_error(trail.speeds[row], trail.errors[row])} {unit}"
                pale = tuple((2 * value + 255) // 3 for value in colour)
                labels.append((trail.speeds[row], text, place, pale))
        yield _labelled(canvas, sorted(labels, key=lambda label: -label[0]), size)


def _curves(trail: Trail, row: int, carry: Carry) -> Iterator[tuple[int, np.ndarray]]:
    """The last steps and their ages, as Hermite curves that stay with the background."""
    s = np.linspace(0, 1, _STEPS + 1)[:, None]
    for last in range(max(row - _TRAIL_FRAMES + 1, 1), row + 1):
        if np.isfinite(trail.pixels[last - 1 : last + 1]).all():
            start, end = (carry(trail.pixels[each], each, row) for each in (last - 1, last))
            out, into = trail.steps[last - 1 : last + 1] - (end - start)
            yield row - last, start + s * (end - start + (1 - s) * ((1 - s) * out - s * into))


def _draw_line(canvas: Frame, points: np.ndarray, colour: tuple[int, ...], width: float) -> None:
    corners = np.rint(points.clip(-1e5, 1e5) * 2**_SUBPIXEL_BITS).astype(np.int32)
    cv2.polylines(
        canvas, [corners], False, colour, max(round(width), 1), cv2.LINE_AA, _SUBPIXEL_BITS
    )


def _labelled(canvas: Frame, labels: Sequence[tuple], size: float) -> Frame:
    image, font, taken = Image.fromarray(canvas), ImageFont.load_default(size), np.empty((0, 4))
    pen = ImageDraw.Draw(image)
    for _, text, (x, y), colour in labels:
        width = pen.textlength(text := " ".join(text.split()), font)
        left = x + 0.7 * size if x + size + width < image.width else max(x - 0.7 * size - width, 0)
        top = np.clip(y - 1.6 * size, 0, image.height - 1.3 * size)
        box = np.array([left, top, left + width, top + 1.1 * size])
        if not np.all((taken[:, :2] < box[2:]) & (taken[:, 2:] > box[:2]), axis=1).any():
            pen.text((left, top), text, colour, font, stroke_width=size / 9, stroke_fill="black")
            taken = np.vstack([taken, box])
    return np.asarray(image)
