"""Passes of the network over a frame: at which scales, and over which parts of it."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Float32

from blur3d.background.lighting import gain
from blur3d.background.pixels import (
    Plane,
    Rgb,
    bounding_box,
    disc,
    gaussian,
    grey,
    magnitude,
    max_difference,
    resample,
    resize,
)
from blur3d.restore.network import tiles
from blur3d.restore.network.runtime import STRIDE, MotionFeatures, Runtime

Flow = Float32[np.ndarray, "height width 8"]
"""Each pixel's (x, y) move to the frames before and after, and to its exposure's start and end."""


@dataclass(frozen=True)
class PassConfig:
    """Lengths are in pixels of the frames that are given, and colours in tones."""

    probe_pixels: int = 40_000
    """The size at which the motion is first sought. It sees moves of a third of the picture."""
    full_streak_px: float = 12
    """Longer streaks are shrunk by the root of their length."""
    detailed: float = 0.05
    """With this much of the fourth octave's power in its finest one, a picture is enlarged."""
    most_pixels: int = 520_000
    """Nothing is enlarged past this."""
    step: float = 2**0.5
    """From the first pass's scale to the second's."""
    most_first_scale: float = 1
    margins_px: tuple[int, int] = 24, 48
    """The motion is sought this far around what moves, and then around what has changed."""
    still_px: float = 0.5
    noises: float = 3
    most_noise: float = 0.05
    """Where no motion is found, so many times the usual difference is noise, up to this."""
    faint: float = 0.005
    """A difference or a change under this is not seen: it is about one level in 8 bits."""
    sharp: float = 0.012
    """A frame whose change is under this, even where it is largest, is sharp already."""


HD = PassConfig(most_first_scale=0.54)
"""For frames that were shrunk already. It saves a quarter of the network's time, for 0.1 dB."""


@dataclass(frozen=True)
class Prediction:
    """The network's output for a frame, before its consistency is checked."""

    recording: Rgb
    change: Rgb
    """The mean of the passes."""
    flow: Flow


def predict(
    runtime: Runtime, frames: Sequence[Rgb], config: PassConfig, *, fast: bool = False
) -> Prediction:
    """Restores the second of three frames. With `fast`, the first pass is the only one.

    The second is finer, and sees the clip upside down and backwards, so it errs in other ways. It
    covers only what the first has changed, and a sharp frame is spared it.
    """
    own, frames = frames[1], [frame.clip(max=1) for frame in frames]
    probe = _Triplet(frames, min((config.probe_pixels / own[..., 0].size) ** 0.5, 1))
    flow, apart = probe.flow(runtime.motion(probe.frames)), _frame_differences(frames)
    moving = _moving(apart.max(axis=0), flow, config)
    if not moving.any():
        return Prediction(own, np.zeros_like(own), flow)

    def run_pass(wanted: Plane, margin: int, scale: float, turned: bool = False) -> Rgb:
        """Runs a pass over what is wanted, and writes its flow into `flow`."""
        box, change = bounding_box(wanted > 0, margin), np.zeros_like(own)
        view = _Triplet([frame[box] for frame in frames], scale, turned)
        change[box], flow[box] = _pass(runtime, view, wanted[box])
        return change

    scale = _scale(frames[1], flow, apart.min(axis=0) ** 2 * moving + 1e-12, config)
    first = run_pass(
        moving, config.margins_px[0], min(scale / config.step, config.most_first_scale)
    )
    power = gaussian(grey(first**2), 2)
    if fast or not is_visible(power, config.sharp):
        return Prediction(own, first, flow)
    changed = moving * _soft_dilate(power > config.faint**2)
    second = run_pass(changed, config.margins_px[1], scale, turned=True) if changed.any() else first
    return Prediction(own, (first + second) / 2, flow)


def is_visible(power: Plane, tone: float) -> bool:
    """Whether a change is over a tone in the places that hold most of its power."""
    return bool(np.sum(power**2) > tone**2 * power.sum())


def _frame_differences(frames: Sequence[Rgb]) -> Float32[np.ndarray, "2 height width"]:
    """How far the frame is from each neighbour, flicker aside."""
    own = frames[1]
    others = (other * gain(other[::2, ::2], own[::2, ::2]) for other in frames[::2])
    return np.stack([gaussian(max_difference(own, other), 1.5) for other in others])


def _moving(apart: Plane, flow: Flow, config: PassConfig) -> Plane:
    """1 near what differs from a neighbour by more than noise. What moves is never noise."""
    still = (
        np.maximum(magnitude(flow[..., :2]), magnitude(flow[..., 2:4]))[..., 0] < config.still_px
    )
    usual = np.median(apart[still][::16]) if still.any() else 0
    return _soft_dilate(
        apart > still * min(config.noises * usual, config.most_noise) + 2 * config.faint
    )


def _soft_dilate(mask: np.ndarray) -> Plane:
    """Removes specks from a mask, dilates it and feathers its edge."""
    solid = cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_OPEN, disc(1))
    return cv2.blur(cv2.dilate(solid, disc(5)).astype(np.float32), (5, 5))


def _scale(frame: Rgb, flow: Flow, weights: Plane, config: PassConfig) -> float:
    """Chooses the finer pass's scale: small for long streaks, and large for fine detail."""
    streak = np.average(magnitude(flow[..., 6:] - flow[..., 4:6])[..., 0], weights=weights)
    shade, powers = grey(frame), []
    for _ in range(4):
        half = resize(shade, [side // 2 for side in shade.shape])
        lost = shade - resample(half, shade.shape)
        powers.append(np.average(lost**2, weights=resize(weights, shade.shape)))
        shade = half
    room = np.clip((config.most_pixels / weights.size) ** 0.5, 1, config.step)
    finest = room if powers[0] > config.detailed * powers[3] else 1
    return float(min(finest, (config.full_streak_px / max(streak, 1)) ** 0.5))


class _Triplet:
    """Three frames as the network sees them: scaled, perhaps turned, and padded."""

    def __init__(self, frames: Sequence[Rgb], scale: float, turned: bool = False) -> None:
        self.given = frames[1].shape[:2]
        self.shape = tuple(max(round(side * scale), 8) for side in self.given)
        self.way = -1 if turned else 1
        self.frames = [self.shown(frame) for frame in frames[:: self.way]]

    def shown(self, picture: np.ndarray) -> np.ndarray:
        picture = resample(picture, self.shape)[:: self.way, :: self.way]
        below, beside = (-side % STRIDE for side in self.shape)
        return cv2.copyMakeBorder(picture, 0, below, 0, beside, cv2.BORDER_REPLICATE)

    def unpadded(self, picture: np.ndarray) -> np.ndarray:
        return picture[: self.shape[0], : self.shape[1]][:: self.way, :: self.way]

    def flow(self, features: MotionFeatures) -> Flow:
        """Brings the flow to the given size. Turning reverses every move, and time's order."""
        moves = features.flow.reshape(*features.flow.shape[:2], 2, 2, 2)[..., :: self.way, :]
        moves = moves * (4 * self.way * np.divide(self.given, self.shape, dtype=np.float32)[::-1])
        large = cv2.resize(moves.reshape(features.flow.shape), None, fx=4, fy=4)
        return cv2.resize(self.unpadded(large), self.given[::-1])


def _pass(runtime: Runtime, view: _Triplet, wanted: Plane) -> tuple[Rgb, Flow]:
    features, shape = runtime.motion(view.frames), view.frames[1].shape
    cells = resize(view.shown(wanted).clip(0, 1), [side // tiles.CELL for side in shape]) > 0.01
    change, weight = np.zeros(shape, np.float32), np.full(shape[:2], 1e-6, np.float32)
    for tile in tiles.cover(cells):
        feather = tiles.feather(tile)
        change[tile] += feather[..., None] * runtime.change(view.frames, features, tile)
        weight[tile] += feather
    change = resample(view.unpadded(change / weight[..., None]), view.given)
    return change * wanted[..., None], view.flow(features)
