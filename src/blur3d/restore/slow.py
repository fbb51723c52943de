"""Slow motion: the sharp instants between two restored exposures."""

from functools import cached_property

import cv2
import numpy as np

from blur3d.background.pixels import Plane, Rgb, grey, over, resize, warp
from blur3d.restore.restored import Restored

_INVERTING_STEPS = 3


class Between:
    """Before a plate the layers move. Without one, every pixel moves along the optical flow."""

    def __init__(self, before: Restored, after: Restored, gap: float) -> None:
        """`gap` is in usual intervals between exposures."""
        self.before, self.after, self.gap = before, after, gap

    def at(self, share: float) -> tuple[Rgb, Plane]:
        """The tones and the matte, this share of the way. The nearer frame tells most."""
        later = float(np.clip(2 * share - 0.5, 0, 1))
        if self.before.plate is None or self.after.plate is None:
            return self._along_flow(share, later), np.zeros_like(self.before.recording[..., 0])
        sides = (self.before, share, 1 - later), (self.after, share - 1, later)
        parts = [[w * part for part in _moved(f, self.gap * time)] for f, time, w in sides if w]
        tones, matte = (np.sum(kind, axis=0) for kind in zip(*parts, strict=True))
        return tones, matte

    def _along_flow(self, share: float, later: float) -> Rgb:
        """What has left one frame's picture is taken from the other."""
        sides = (self.before, share, 1 - later), (self.after, 1 - share, later)
        sums, weights = [], []
        for (frame, time, weight), flow in zip(sides, self._flows, strict=True):
            moves, tones = -time * flow, frame.tones
            for _ in range(_INVERTING_STEPS):
                moves = -time * warp(flow, moves)
            moves = resize(moves, tones.shape) * np.float32(len(tones) / len(flow))
            inside = np.pad(np.ones(np.subtract(tones.shape[:2], 2), np.float32), 1)
            weights.append((weight + 1e-3) * (warp(inside, moves)[..., None] + 1e-6))
            sums.append(weights[-1] * warp(tones, moves, method=cv2.INTER_CUBIC))
        return np.add(*sums) / np.add(*weights)

    @cached_property
    def _flows(self) -> list[np.ndarray]:
        """Forwards and backwards: the network's, made exact on the sharp frames."""
        guesses = self.before.flow[..., 2:4], self.after.flow[..., :2]
        first, second = (
            cv2.convertScaleAbs(grey(resize(frame.tones, frame.flow.shape)), alpha=255)
            for frame in (self.before, self.after)
        )
        refinement = cv2.VariationalRefinement.create()
        refinement.setFixedPointIterations(10)
        pairs = zip((first, second), (second, first), guesses, strict=True)
        return [refinement.calc(own, other, guess.copy()) for own, other, guess in pairs]


def matte(frame: Restored) -> Plane:
    """The sharp opacity of what moves."""
    if frame.level is None:
        return np.zeros_like(frame.recording[..., 0])
    return frame.level.window.pasted(frame.level.state[..., 3])


def _moved(frame: Restored, time: float) -> tuple[Rgb, Plane]:
    """The layer moves, and carries along what it does not explain of the restored frame."""
    level, tones = frame.level, frame.tones
    if level is None:
        return tones, matte(frame)
    window, plate, paths = level.window, level.pictures[0][1], level.motion.at(time)
    still = over(level.layer, plate)
    rest = (window.cut(tones, level.scale) - still) * level.inside[..., None]
    carried = level.smear(paths, np.dstack([rest, level.inside]))
    density = carried[..., 3:]  # Splats of one instant ripple, which this takes out.
    layer = level.smear(paths) / density.clip(0.3, 1)
    change = over(layer, plate) + carried[..., :3] / density.clip(min=1) - still - rest
    return tones + window.pasted(change, cv2.INTER_CUBIC), window.pasted(layer[..., 3].clip(0, 1))
