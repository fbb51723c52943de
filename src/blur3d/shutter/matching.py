"""Optical flow between two frames, with how well it explains each pixel."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import UInt8

from blur3d.background.lighting import gain
from blur3d.background.pixels import Plane, Rgb, magnitude, resize, to_tone, warp
from blur3d.synth.objects import Flow

Levels = UInt8[np.ndarray, "height width 3"]
"""Tones, with the brightest hundredth of two frames at 255. So errors are shares of the light
that there is, in dim and HDR video too."""


@dataclass(frozen=True)
class MatchConfig:
    """Lengths are in pixels of the working picture. benchmarks/blur_video.py names the clips on
    which they were chosen."""

    pixels: int = 520_000
    """The working picture's, at most. DIS runs at half its size."""
    patch: int = 4
    """DIS's. Its usual 8 loses hands and feet."""
    window: int = 7
    """Over this many pixels a side, the flows on offer are compared."""
    margin: float = 0.9
    """A less simple flow must bring the error under this share."""
    still_px: float = 0.25
    """A camera that seems to move by less stands still."""


CONFIG = MatchConfig()
_LEAST_SIDE_PX = 64
"""DIS needs room for its pyramid."""
_GRID_PX = 16


class Match(NamedTuple):
    """From one frame to another, at the working size."""

    levels: Levels
    flow: Flow
    error: Plane
    """In levels, between each pixel and where its flow leads."""
    camera_error: Plane
    """The same under the camera's motion alone. It is large where things move by themselves."""


def working_tones(light: Rgb) -> Rgb:
    scale = min(CONFIG.pixels / light[..., 0].size, 1) ** 0.5
    shape = [max(round(side * scale), _LEAST_SIDE_PX) for side in light.shape[:2]]
    return to_tone(resize(light, shape).clip(min=0))


def match_both_ways(first: Rgb, second: Rgb) -> tuple[Match, Match]:
    """Of two frames' `working_tones`. Flicker and fades are no motion."""
    second = cv2.multiply(second, (*gain(second[::4, ::4], first[::4, ::4]).tolist(), 1))
    white = max(float(np.percentile(tones[::4, ::4], 99)) for tones in (first, second))
    levels = [cv2.convertScaleAbs(tones, alpha=255 / white) for tones in (first, second)]
    return _match(*levels), _match(*levels[::-1])


def resize_flow(flow: Flow, shape: tuple[int, ...]) -> Flow:
    scales = shape[1] / flow.shape[1], shape[0] / flow.shape[0]
    return resize(cv2.multiply(flow, (*scales, 0, 0)), shape)


def difference(first: np.ndarray, second: np.ndarray | tuple[float, ...]) -> Plane:
    """The mean over three channels."""
    apart = cv2.absdiff(first, second).astype(np.float32)  # type: ignore[arg-type]
    return cv2.transform(apart, np.full((1, apart.shape[2]), 1 / 3))


def _match(source: Levels, target: Levels) -> Match:
    """Each pixel takes the simplest flow that explains it: the camera's, none, or its own.

    DIS alone drags the background along beside whatever moves.
    """
    own = _dis(source, target)
    offers = _camera_flow(own), np.zeros_like(own), own
    errors = [difference(source, warp(target, offer)) for offer in offers]
    costs = [cv2.blur(cv2.blur(error, (CONFIG.window,) * 2), (3, 3)) for error in errors]
    flow, best = offers[0], CONFIG.margin * costs[0] - 1 / 3
    for offer, cost in zip(offers[1:], costs[1:], strict=True):
        flow, best = cv2.copyTo(offer, (cost < best).view(np.uint8), flow), np.minimum(best, cost)
    flow = cv2.medianBlur(flow, 5)
    return Match(source, flow, difference(source, warp(target, flow)), errors[0])


def _dis(source: Levels, target: Levels) -> Flow:
    """Dense inverse search (Kroeger et al., 2016), as OpenCV has it."""
    dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    dis.setPatchSize(CONFIG.patch)
    dis.setPatchStride(CONFIG.patch // 2)
    dis.setUseMeanNormalization(False)  # So small a patch has little else to be known by.
    dis.setGradientDescentIterations(12)
    dis.setVariationalRefinementIterations(0)  # It smooths thin limbs away.
    greys = (cv2.cvtColor(levels, cv2.COLOR_RGB2GRAY) for levels in (source, target))
    return dis.calc(*greys, None)  # type: ignore[call-overload]


def _camera_flow(flow: Flow) -> Flow:
    """The affine flow that most of the picture shares."""
    pixels = np.dstack(np.meshgrid(*(np.arange(n, dtype=np.float32) for n in flow.shape[1::-1])))
    grid = np.s_[_GRID_PX // 2 :: _GRID_PX, _GRID_PX // 2 :: _GRID_PX]
    starts, moves = pixels[grid].reshape(-1, 2), flow[grid].reshape(-1, 2)
    affine, _ = cv2.estimateAffine2D(starts, starts + moves, ransacReprojThreshold=1)
    shared = cv2.transform(pixels, affine - np.eye(2, 3))
    return shared if magnitude(shared[grid]).max() > CONFIG.still_px else np.zeros_like(flow)
