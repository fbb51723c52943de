"""A run of exposures that is read forwards, and what is worked out once for each of them."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from blur3d.background.pixels import Rgb
from blur3d.io.video import StoredFrame, read_stored
from blur3d.restore.layers.window import FrameWindow
from blur3d.restore.network.passes import HD, PassConfig, Prediction, predict
from blur3d.restore.network.runtime import Runtime
from blur3d.restore.observation import Observation
from blur3d.restore.reader import VideoReader
from blur3d.restore.shots import DistinctFrame

Value = TypeVar("Value")

REACH = 2
"""A frame's result depends on so many exposures on each side."""
_LONGEST_GAP = 2.5
"""Intervals, past which a frame is no neighbour to a layer."""


class Clip:
    """Exposures go by their index in `exposures`. Only the last few are remembered."""

    def __init__(
        self,
        reader: VideoReader,
        exposures: Sequence[DistinctFrame],
        runtime: Runtime | None = None,
        *,
        fast: bool = False,
    ) -> None:
        self.reader, self.exposures = reader, exposures
        self._runtime, self._fast = runtime or Runtime(), fast
        self._stream, self._next = read_stored(reader.info, []), len(exposures)
        self._stored: dict[int, StoredFrame] = {}
        self._predictions: dict[int, Prediction] = {}
        self._observations: dict[tuple[int, int], Observation] = {}
        self._working: dict[int, Rgb] = {}
        self._tones: dict[int, Rgb] = {}

    def neighbours(self, index: int) -> list[int | None]:
        """The exposures before and after, unless a cut or the clip's end comes between."""
        return [
            other if other in self._in_shot(index, 1) else None for other in (index - 1, index + 1)
        ]

    def tones(self, index: int) -> Rgb:
        return _cached(self._tones, index, 3, lambda: self.reader.tones(self.frame(index)))

    def prediction(self, index: int) -> Prediction:
        def compute() -> Prediction:
            before, after = (index if other is None else other for other in self.neighbours(index))
            frames = [self._small(each) for each in (before, index, after)]
            config = HD if self.reader.is_hd else PassConfig()
            return predict(self._runtime, frames, config, fast=self._fast)

        return _cached(self._predictions, index, 3, compute)

    def observation(self, index: int, plate: Rgb) -> Observation:
        def compute() -> Observation:
            return Observation.of(self.exposures[index].time, self.tones(index), plate)

        return _cached(self._observations, (index, id(plate)), 3, compute)

    def window(self, index: int, plate: Rgb) -> FrameWindow | None:
        """Joins a frame with a neighbour on each side, or with two on one at a shot's end."""
        nearest = sorted(self._in_shot(index, REACH), key=lambda other: abs(other - index))[:3]
        seen = {other: self.observation(other, plate) for other in sorted(nearest)}
        own, *others = (seen[other] for other in nearest)
        near = [o for o in others if o.has_plate and abs(o.time - own.time) <= _LONGEST_GAP]
        return FrameWindow.around(
            [own, *sorted(near, key=lambda other: abs(other.time - own.time))]
        )

    def _in_shot(self, index: int, reach: int) -> list[int]:
        around = range(max(index - reach, 0), min(index + reach + 1, len(self.exposures)))
        return [n for n in around if self.exposures[n].shot == self.exposures[index].shot]

    def _small(self, index: int) -> Rgb:
        return _cached(self._working, index, 3, lambda: self.reader.working(self.tones(index)))

    def frame(self, index: int) -> StoredFrame:
        """The first frame that shows an exposure."""
        if index not in self._stored and not self._next <= index <= self._next + 2 * REACH:
            self._next = max(index - REACH, 0)
            numbers = [each.frames.start for each in self.exposures[self._next :]]
            self._stream = read_stored(self.reader.info, numbers)
        while index not in self._stored:
            self._stored.pop(self._next, None)
            _cached(self._stored, self._next, 4 * REACH, lambda: next(self._stream))
            self._next += 1
        return self._stored[index]


def _cached(store: dict, key: object, most: int, compute: Callable[[], Value]) -> Value:
    """Looks a value up or computes it. The store keeps only the last `most`."""
    if key not in store:
        while len(store) >= most:
            del store[next(iter(store))]
        store[key] = compute()
    return store[key]
