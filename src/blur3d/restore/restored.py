"""One exposure, restored: the recording, plus the network's change and the layer's."""

from dataclasses import dataclass

import cv2
import numpy as np

from blur3d.background.pixels import Plane, Rgb, gaussian, grey, magnitude, resample, resize
from blur3d.restore.clip import Clip
from blur3d.restore.consistency import Consistency, gated_change, measure_consistency
from blur3d.restore.gates import gate
from blur3d.restore.layers import join
from blur3d.restore.layers.fit import LayerConfig, fit, refine
from blur3d.restore.layers.level import Level
from blur3d.restore.network.passes import Flow, PassConfig, Prediction, is_visible
from blur3d.restore.span import SpanEstimate

_STREAKED_TONE, _MOSTLY = 0.025, 0.6
"""A frame stays blurred if its change is this plain, and most of it lies on what was lost."""


@dataclass
class Restored:
    """Whatever both the network and the layer miss stays as it was filmed."""

    recording: Rgb
    flow: Flow
    """The network's, at its own size."""
    change: Rgb | None = None
    """None if the frame stays as recorded."""
    streak_px: float = 0.0
    """How long the longest restored streaks were."""
    blurred: bool = False
    """Whether most of its blur stays."""
    plate: Rgb | None = None
    """As it stood and was lit. None if the camera moves."""
    level: Level | None = None
    trust: Plane | None = None
    """The layer's share in the change, over its window."""

    @property
    def tones(self) -> Rgb:
        return self.recording if self.change is None else self.recording + self.change


def restored(clip: Clip, index: int, span: SpanEstimate, *, layered: bool = False) -> Restored:
    """With `layered`, a layer is fitted even if it will change nothing, as mattes need."""
    prediction, found = checked_prediction(clip, index)
    result, lost = Restored(clip.tones(index), prediction.flow), np.zeros((1, 1), np.float32)
    if found:
        change, lost = gated_change(prediction, found), found.lost
        if is_visible(power := gaussian(grey(change**2), 2), PassConfig.sharp):
            result.change = resample(change, result.recording.shape)
            result.streak_px = (
                _network_streak_px(prediction, power) * len(result.change) / len(change)
            )
    plate, brightest = span.plate, clip.reader.brightest
    if plate is not None and (frame := clip.observation(index, plate)).has_plate:
        result.plate, blurred = frame.plate, span.shutter and result.change is not None
        if (blurred or layered) and (window := clip.window(index, plate)):
            level = fit(window, span.shutter, brightest, LayerConfig())
            result.level = refine(level, window.finest, brightest, LayerConfig())
            if blurred and found:
                lost = lost * (1 - _join(result, level, found))
    if found and is_visible(found.power, _STREAKED_TONE):
        result.blurred = bool(np.average(lost, weights=found.power) > _MOSTLY)
    return result


def checked_prediction(clip: Clip, index: int) -> tuple[Prediction, Consistency | None]:
    """The network's prediction, and its consistency unless it finds the frame sharp or still."""
    indices = clip.neighbours(index)
    indices.insert(1, index)
    before, prediction, after = (
        None if each is None else clip.prediction(each) for each in indices
    )
    assert prediction
    changed = is_visible(gaussian(grey(prediction.change**2), 2), PassConfig.sharp)
    return prediction, measure_consistency(prediction, before, after) if changed else None


def _join(result: Restored, level: Level, found: Consistency) -> Plane:
    """Gives the layer its share of the change, and returns that in the network's cells."""
    assert result.level
    assert result.change is not None
    cues, window = join.cues(level, found.power), level.window
    result.trust = trust = join.trust(level, cues)
    whole, cautious = result.level.changes
    sharpness, own = (resize(s, whole.shape)[..., None] for s in (gate("sharpness", cues), trust))
    change = own * (cautious + sharpness * (whole - cautious))
    result.change[window.places[0]] *= 1 - window.in_picture(trust)[..., None]
    result.change[window.places[0]] += window.in_picture(change, cv2.INTER_CUBIC)
    result.streak_px = max(result.streak_px, _layer_streak_px(level, trust))
    return resize(window.pasted(trust), found.power.shape)


def _network_streak_px(prediction: Prediction, power: Plane) -> float:
    flow = prediction.flow[power > PassConfig.sharp**2]
    return float(np.percentile(magnitude(flow[:, 6:] - flow[:, 4:6]), 99))


def _layer_streak_px(level: Level, trust: Plane) -> float:
    trusted = resize(trust, level.shape) * level.state[..., 3] > 0.2
    speeds = magnitude(level.motion.velocity(level.shape))[trusted]
    return float(np.percentile(speeds, 99)) * level.scale * level.shutter if len(speeds) else 0.0
