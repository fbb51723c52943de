"""What to render next: a coarse frame at once, and finer ones while nothing changes."""

import math
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from blur3d.deblur.viewpoint import Viewpoint

_PIXELS = (24_000, 160_000, 1_200_000)
_PLAYING = 1
"""The level at which time plays and is scrubbed."""
_REST_S = (0.0, 0.08, 0.4)
"""The quiet that each level waits for, since a render cannot be interrupted."""


@dataclass(frozen=True)
class ViewRequest:
    view: Viewpoint
    time: float
    mode: Hashable
    """All else that the picture depends on."""


class Refiner:
    """Changes of time stay on one level, for which the scene has its static layer cached."""

    def __init__(self) -> None:
        self._wanted: ViewRequest | None = None
        self._views: list[Viewpoint] = []
        self._level = 0
        self._moved_s = self._changed_s = -math.inf

    @property
    def done(self) -> bool:
        return self._level == len(self._views)

    def next(
        self, wanted: ViewRequest, now_s: float, *, playing: bool = False
    ) -> ViewRequest | None:
        """None if the picture is as fine as it gets, or if the next level should wait."""
        last, self._wanted = self._wanted, wanted
        stale = True
        if last is None or not _same(last.view, wanted.view):
            self._views, self._level = _ladder(wanted.view), 0
            self._moved_s = self._changed_s = now_s
        elif (last.time, last.mode) != (wanted.time, wanted.mode):
            settled = now_s - self._moved_s >= _REST_S[_PLAYING]
            self._level = min(_PLAYING * settled, len(self._views) - 1)
            self._changed_s = now_s
        else:
            stale = False
        if not stale and (self.done or playing or now_s - self._changed_s < _REST_S[self._level]):
            return None
        self._level += 1
        return ViewRequest(self._views[self._level - 1], wanted.time, wanted.mode)


def _ladder(view: Viewpoint) -> list[Viewpoint]:
    factors = {min(1, math.sqrt(pixels / view.width / view.height)) for pixels in _PIXELS}
    return [view.scaled(factor) for factor in sorted(factors)]


def _same(a: Viewpoint, b: Viewpoint) -> bool:
    return (a.camera, a.width, a.height) == (b.camera, b.width, b.height) and np.array_equal(
        a.world_from_camera, b.world_from_camera
    )
