"""All that is read from the footage to find its rig."""

from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from jaxtyping import Float

from blur3d.deblur.rig.bundle import Sightings
from blur3d.deblur.rig.matches import Features, Matches, chained, distinct, shrunk, verified
from blur3d.deblur.rig.reel import Reel
from blur3d.deblur.rig.sound import loudness_rises, sound_offset
from blur3d.deblur.rig.spots import Background, find_spots
from blur3d.deblur.rig.streaks import fit_streaks
from blur3d.deblur.rig.things import Thing
from blur3d.deblur.rig.tracks import Track, link
from blur3d.geometry.camera import Camera
from blur3d.threads import spread

_SOUND_SLACK_S = 0.3
"""Sound takes 3 ms a metre, and phones set it up to a tenth of a second off the picture."""


@dataclass(frozen=True, eq=False)
class Survey:
    reels: Sequence[Reel]
    backgrounds: Sequence[list[Background]]
    tracks: Sequence[list[Track]]

    @classmethod
    def of(cls, reels: Sequence[Reel], advance: Callable[[], None]) -> "Survey":
        spots, backgrounds = zip(
            *spread(lambda reel: find_spots(reel, advance), reels), strict=True
        )
        return cls(reels, backgrounds, list(map(link, range(len(reels)), reels, spots)))

    @property
    def in_step(self) -> bool:
        """Whether the clips look like those of one trigger."""
        intervals = [reel.interval for reel in self.reels]
        counts = [len(reel.times) for reel in self.reels]
        return bool(np.ptp(intervals) <= 0.002 * max(intervals) and np.ptp(counts) <= 2)

    def windows(self, a: int, b: int) -> Iterator[tuple[float, float]]:
        """Where to look for the offset between two cameras, the likeliest first."""
        if (heard := sound_offset(self._sounds[a], self._sounds[b])) is not None:
            yield heard - _SOUND_SLACK_S, heard + _SOUND_SLACK_S
        yield -np.inf, np.inf

    def still(self) -> Sightings:
        """The plates' matches, false ones included."""
        features, lenses = zip(*self._features, strict=True)
        return chained(features, lenses, self._matches)

    def still_pairs(self, a: int, b: int) -> Float[np.ndarray, "m 2 2"]:
        """The normalised matches between two plates, if some pair of poses explains many."""
        return self._pairs[a, b] if a < b else self._pairs[b, a][:, ::-1]

    def balls(self, things: Sequence[Thing]) -> list[Thing]:
        """The things that two cameras show as a ball, with their streaks fitted."""

        def fit(camera: int) -> dict[Track, Track]:
            own = [t for thing in things for t in thing.tracks if t.camera == camera]
            return fit_streaks(own, self.backgrounds[camera])

        fitted = ChainMap(*spread(fit, range(len(self.reels))))
        balls = (tuple(fitted[t] for t in thing.tracks if t in fitted) for thing in things)
        return [Thing(tracks) for tracks in balls if len({track.camera for track in tracks}) > 1]

    @cached_property
    def _sounds(self) -> list[np.ndarray]:
        return [loudness_rises(reel.clip) for reel in self.reels]

    @cached_property
    def _features(self) -> list[tuple[Features, Camera]]:
        plates = [shrunk(own[len(own) // 2].plate) for own in self.backgrounds]
        lenses = [
            r.lens.resized(*p.shape[1::-1]).camera for r, p in zip(self.reels, plates, strict=True)
        ]
        return list(zip(spread(Features.of, plates), lenses, strict=True))

    @cached_property
    def _matches(self) -> dict[tuple[int, int], Matches]:
        pairs = combinations(enumerate(features for features, _ in self._features), 2)
        return {(a, b): distinct(first, second) for (a, first), (b, second) in pairs}

    @cached_property
    def _pairs(self) -> dict[tuple[int, int], np.ndarray]:
        pairs = {}
        for (a, b), found in self._matches.items():
            own = self._features[a], self._features[b]
            kept = verified(own[0][0], own[1][0], found)
            rays = [lens.rays(f.pixels[i]) for (f, lens), i in zip(own, kept, strict=True)]
            pairs[a, b] = np.stack(rays, axis=1)[..., :2]
        return pairs
