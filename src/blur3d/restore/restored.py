"""A restored frame, and the sharp instants around it."""

from collections.abc import Iterator

import cv2
import numpy as np

from blur3d.restore.fit import Fitting, fit, refined
from blur3d.restore.footage import Footage
from blur3d.restore.level import Level
from blur3d.restore.motion import length
from blur3d.restore.observation import Observation
from blur3d.restore.pixels import Picture, Plane, over, resize
from blur3d.restore.survey import Survey
from blur3d.restore.trust import Shares, judge, trusted_change
from blur3d.restore.window import windows

_NOTICED_PX = 1.0


class Restored:
    """The recording, plus what the model adds by shortening its exposure.

    So whatever the model misses stays as it was filmed.
    """

    def __init__(
        self, frame: Observation, level: Level | None = None, brightest: float = 1
    ) -> None:
        """`level` is fitted at unit scale, where it is judged. It is then refined."""
        self.frame, self.tones, self.trust = frame, frame.tones, np.zeros_like(frame.moving)
        self.level = level and refined(level, level.window.finest, brightest, Fitting())
        self.streak_px = 0.0
        """How long the longest restored streaks were. It is 0 if the frame is as recorded."""
        if not (level and level.shutter and self.level):
            return
        shares, window = judge(level), level.window
        if (streak_px := _streak_px(level, shares)) > _NOTICED_PX:
            self.streak_px, change = streak_px, trusted_change(self.level, shares)
            self.tones = frame.tones + window.pasted(change, cv2.INTER_CUBIC)
            self.trust = window.pasted(resize(shares.trust, level.shape) * level.inside)

    def at(self, time: float) -> tuple[Picture, Plane]:
        """The tones and the matte, `time` frame intervals after mid-exposure.

        The layer moves, and carries along what it does not explain of the restored frame.
        """
        if not self.level:
            return self.tones, np.zeros_like(self.trust)
        level, window = self.level, self.level.window
        if not time:
            return self.tones, window.pasted(level.state[..., 3])
        plate, paths = level.pictures[0][1], level.motion.at(time)
        still = over(level.layer, plate)
        rest = (window.cut(self.tones, level.scale) - still) * level.inside[..., None]
        carried = level.smear(paths, np.dstack([rest, level.inside]))
        density = carried[..., 3:]  # Splats of one instant ripple, which this takes out.
        layer = level.smear(paths) / density.clip(0.3, 1)
        change = over(layer, plate) + carried[..., :3] / density.clip(min=1) - still - rest
        matte = window.pasted(layer[..., 3].clip(0, 1))
        return self.tones + window.pasted(change, cv2.INTER_CUBIC), matte


def restore_frames(footage: Footage, numbers: range, survey: Survey) -> Iterator[Restored]:
    if survey.plate is None:
        for tones in footage.read(numbers):
            yield Restored(Observation.alone(0, tones))
        return
    for frame, window in windows(footage, numbers, survey.plate):
        level = fit(window, survey.shutter, footage.brightest, Fitting()) if window else None
        yield Restored(frame, level, footage.brightest)
        del frame, window, level  # Before the next frame is read.


def between(before: Restored, after: Restored, share: float, gap: float) -> tuple[Picture, Plane]:
    """The instant a `share` of the way across `gap` intervals. The nearer frame tells most."""
    later = float(np.clip(2 * share - 0.5, 0, 1))
    sides = (before, share * gap, 1 - later), (after, (share - 1) * gap, later)
    parts = [[weight * part for part in frame.at(time)] for frame, time, weight in sides if weight]
    tones, matte = (np.sum(kind, axis=0) for kind in zip(*parts, strict=True))
    return tones, matte


def _streak_px(level: Level, shares: Shares) -> float:
    restored = resize(shares.trust, level.shape) * level.state[..., 3] > 0.1
    speeds = length(level.motion.velocity(level.shape))[restored]
    return float(np.percentile(speeds, 99)) * level.scale * level.shutter if len(speeds) else 0.0
