"""From a stream of frames to a stream of longer exposures, holding a few frames at a time."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import cv2
import numpy as np

from blur3d.background.pixels import Rgb
from blur3d.errors import Blur3dError
from blur3d.restore.shots import DistinctFrame
from blur3d.shutter.matching import match_both_ways, working_tones
from blur3d.shutter.paths import fit_paths
from blur3d.shutter.specks import follow_specks
from blur3d.shutter.splatting import Layer, block_bounds, half_exposure
from blur3d.synth.objects import Flow

REACH = 2
"""An exposure depends on this many distinct frames at each side: its neighbours, and theirs."""


class _Moving(NamedTuple):
    frame: DistinctFrame
    backwards: Layer
    forwards: Layer


def check_shutter(shutter: float) -> None:
    if not 0 < shutter <= 1:
        raise Blur3dError(
            f"the shutter is a share of the frame interval, above 0 and up to 1, not {shutter}; "
            "180° is 0.5"
        )


def expose(
    lights: Iterable[Rgb],
    frames: Sequence[DistinctFrame],
    wanted: range,
    shutter: float,
    threads: int = 1,
) -> Iterator[tuple[int, Rgb, Flow]]:
    """Each wanted frame's number, its linear light, and each pixel's travel over the exposure.

    Args:
        lights: One for each of `frames`, which reach `REACH` beyond the wanted where they can.
    """
    moving = chain([None], _moving(lights, frames), [None])
    for (before, own), (_, after) in pairwise(pairwise(moving)):
        assert own
        if numbers := [number for number in own.frame.frames if number in wanted]:
            light = _half(own, before, -shutter / 2, threads)
            light += _half(own, after, shutter / 2, threads)
            light, flow = light[..., :3] / 2, own.forwards.curves[..., :2] * np.float32(shutter)
            yield from ((number, light, flow) for number in numbers)


def _moving(lights: Iterable[Rgb], frames: Sequence[DistinctFrame]) -> Iterator[_Moving]:
    pictures = ((f, light, working_tones(light)) for f, light in zip(frames, lights, strict=True))
    before, gap_before = None, 1.0
    for own, following in pairwise(chain(pictures, [None])):
        assert own
        (frame, light, tones), after, gap_after = own, None, 1.0
        if following and following[0].shot == frame.shot:
            after, gap_after = match_both_ways(tones, following[2]), following[0].time - frame.time
        matches = before and before[0], after and after[0]
        if before and after:
            matches = follow_specks(before, after)
        curves, weights = fit_paths(*matches, (gap_before, gap_after), light.shape)
        padded, bounds = cv2.cvtColor(light, cv2.COLOR_RGB2RGBA), block_bounds(curves)
        yield _Moving(frame, *(Layer(padded, curves, each, bounds) for each in weights))
        before, gap_before = after and (after[1], after[0]), gap_after


def _half(own: _Moving, other: _Moving | None, end: float, threads: int) -> np.ndarray:
    """Nothing is taken from across a cut."""
    layer = own.forwards if end > 0 else own.backwards
    if not other or other.frame.shot != own.frame.shot:
        return half_exposure(layer, None, end, 0.0, threads)
    facing = other.backwards if end > 0 else other.forwards
    return half_exposure(layer, facing, end, other.frame.time - own.frame.time, threads)
