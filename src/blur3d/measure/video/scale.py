"""From pixels to the unit of the speeds: by nothing, by a length in the picture, or by a ball."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from scipy.ndimage import median_filter
from scipy.signal import savgol_filter

from blur3d.measure.video.footage import RegisteredVideo
from blur3d.measure.video.things import Thing

_CLICK_PX = 1.0
_RIM_PX, _OUT_OF_ROUND = 0.5, 0.02
"""The errors of a ball's radius that its fit cannot see: sharpening, and a share by the lens."""
_SMOOTHED = 9
"""So many frames give a ball's radius in the middle one."""

Rows = Float[np.ndarray, " row"]


@dataclass(frozen=True)
class Scale:
    size: float
    """The length of one of the footage's pixels."""
    error: float = 0.0
    """As a share."""
    is_metric: bool = False
    ball: Thing | None = None
    """The ball that gave the scale, which holds at its median distance."""

    @classmethod
    def of_length(cls, footage: RegisteredVideo, metres: float, video_px: float) -> "Scale":
        return cls(metres / video_px * footage.shrink, 2**0.5 * _CLICK_PX / video_px, True)

    @classmethod
    def of_ball(cls, ball: Thing, diameter: float) -> "Scale":
        radius = float(np.median([streak.radius for streak in ball.streaks.values()]))
        return cls(
            diameter / 2 / radius, float(np.hypot(_RIM_PX / radius, _OUT_OF_ROUND)), True, ball
        )

    def along(
        self, footage: RegisteredVideo, thing: Thing | None, indices: np.ndarray
    ) -> tuple[Rows, Rows]:
        """A pixel's size on a track in each frame, and its error as a share.

        The ball that gave the scale gives it anew in each frame. Else its growth counts as an
        error, as does a zoom.
        """
        sizes, changes = np.full(len(indices), self.size), np.zeros(len(indices))
        if self.is_metric and thing and thing.is_ball:
            changes, scatter = growth(thing, indices)
            if thing is self.ball:
                sizes, changes = sizes / np.exp(changes), np.full(len(indices), scatter)
        elif self.is_metric:
            changes = np.log(np.linalg.det(footage.to_scene[indices])) / 2
        return sizes, np.hypot(self.error, changes)


def growth(thing: Thing, indices: np.ndarray) -> tuple[Rows, float]:
    """The logarithm of its radius over its median one, smoothed, and the error of that."""
    known = sorted(thing.streaks)
    logs = np.log([thing.streaks[i].radius for i in known])
    every = np.arange(known[0], known[-1] + 1)
    steady = median_filter(np.interp(every, known, logs - np.median(logs)), 3, mode="nearest")
    smooth = savgol_filter(steady, count := min(_SMOOTHED, len(every)), 1)
    scatter = np.std(logs - np.interp(known, every, smooth)) / np.sqrt(count / 2)
    return np.interp(indices, every, smooth), float(scatter)
