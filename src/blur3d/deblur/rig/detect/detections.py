"""All cameras' tracks, and what their plates and their sound share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import cv2
import numpy as np
from jaxtyping import Float

from blur3d.background.pixels import Rgb
from blur3d.deblur.rig.detect.blobs import PlateSpan, find_blobs
from blur3d.deblur.rig.detect.features import Features, Matches, chain, match, verify
from blur3d.deblur.rig.detect.sound import loudness_rises, sound_offset
from blur3d.deblur.rig.detect.streaks import fit_streaks
from blur3d.deblur.rig.detect.stream import Stream
from blur3d.deblur.rig.detect.tracks import Track2D, link
from blur3d.deblur.rig.observations import Observations
from blur3d.progress import progress
from blur3d.threads import spread

_SOUND_SLACK_S = 0.3
"""Sound takes 3 ms a metre, and phones set it up to a tenth of a second off the picture."""


@dataclass(frozen=True, eq=False)
class Detections:
    streams: Sequence[Stream]
    plates: Sequence[list[PlateSpan]]
    tracks: Sequence[list[Track2D]]

    @classmethod
    def of(
        cls, streams: Sequence[Stream], plates: Sequence[Rgb] = (), *, show: bool = False
    ) -> "Detections":
        """Reads the footage. `plates` in tones, one for each camera, save estimating them."""
        streams = [stream.within() for stream in streams]

        def detect(camera: int) -> tuple[list[PlateSpan], list[Track2D]]:
            blobs, spans = find_blobs(streams[camera], advance, plates[camera] if plates else None)
            return spans, link(camera, streams[camera], blobs)

        frames = sum(len(stream.times) for stream in streams)
        with progress("Finding what moves", frames, show=show) as advance:
            return cls(streams, *zip(*spread(detect, range(len(streams))), strict=True))

    @property
    def in_step(self) -> bool:
        """Whether the clips look like those of one trigger."""
        intervals = [stream.interval for stream in self.streams]
        counts = [len(stream.times) for stream in self.streams]
        return bool(np.ptp(intervals) <= 0.002 * max(intervals) and np.ptp(counts) <= 2)

    def windows(self, a: int, b: int) -> Iterator[tuple[float, float]]:
        """Where to look for the offset between two cameras, the likeliest first."""
        if (heard := sound_offset(self._sounds[a], self._sounds[b])) is not None:
            yield heard - _SOUND_SLACK_S, heard + _SOUND_SLACK_S
        yield -np.inf, np.inf

    @cached_property
    def still(self) -> Observations:
        """The plates' matches, false ones included."""
        return chain(self._features, self._matches)[0]

    def still_pairs(self, a: int, b: int) -> Float[np.ndarray, "m 2 2"]:
        """The normalised matches between two plates, if some pair of poses explains many."""
        return self._pairs[a, b] if a < b else self._pairs[b, a][:, ::-1]

    def streaks(self, tracks: Sequence[Track2D]) -> dict[Track2D, Track2D]:
        """Maps those of these tracks that are of a ball to their fitted twins."""

        def fit(camera: int) -> dict[Track2D, Track2D]:
            return fit_streaks([t for t in tracks if t.camera == camera], self.plates[camera])

        return {k: v for own in spread(fit, range(len(self.streams))) for k, v in own.items()}

    @cached_property
    def _sounds(self) -> list[np.ndarray]:
        return [loudness_rises(stream.clip) for stream in self.streams]

    @cached_property
    def _features(self) -> list[Features]:
        pictures = (cv2.convertScaleAbs(own[len(own) // 2].plate, alpha=255) for own in self.plates)
        lenses = (stream.lens.camera for stream in self.streams)
        return spread(lambda own: Features.of(*own), zip(pictures, lenses, strict=True))

    @cached_property
    def _matches(self) -> dict[tuple[int, int], Matches]:
        pairs = combinations(enumerate(self._features), 2)
        return {(a, b): match(first, second) for (a, first), (b, second) in pairs}

    @cached_property
    def _pairs(self) -> dict[tuple[int, int], np.ndarray]:
        pairs = {}
        for (a, b), found in self._matches.items():
            i, j = verify(self._features[a], self._features[b], found)
            pairs[a, b] = np.stack([self._features[a].xy[i], self._features[b].xy[j]], axis=1)
        return pairs
