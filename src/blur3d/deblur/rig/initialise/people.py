"""First poses from people whom all cameras see whole."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from blur3d.deblur.rig.adjust.bundle import Bundle, adjust
from blur3d.deblur.rig.adjust.people import FigureSamples, People
from blur3d.deblur.rig.cameras import CENTRE, LOG_FOCAL, POSE, ROTATION, START
from blur3d.deblur.rig.detect.silhouettes import Silhouettes
from blur3d.deblur.rig.initialise.offsets import thinned

_AZIMUTHS = 8
"""The adjustment finds a camera from within an eighth of a turn."""
_BEAM = 8
"""So many guesses are followed at each step."""


@dataclass(frozen=True, eq=False)
class _Guess:
    bundle: Bundle
    seed: People
    """One person, at the instants at which two figures of the first cameras last."""
    people: People
    support: float = 0


def place_around(bundle: Bundle, views: Sequence[Silhouettes]) -> Bundle | None:
    """Searches a beam of guesses at who is who and where each camera stands, camera by camera.

    None if the cameras never see figures at one time.
    """
    search = _Search(FigureSamples.of(views, bundle.cameras))
    beam = _distinct(search.first_pairs(bundle.holding(np.s_[:, LOG_FOCAL:])))
    for _ in views[2:]:
        grown = _distinct(filter(None, map(search.grown, beam)))
        beam = _distinct(map(search.settled, grown[:_BEAM]))
    return replace(beam[0].bundle, free=bundle.free) if beam else None


def synchronise(bundle: Bundle, views: Sequence[Silhouettes], *, posing: bool) -> Bundle:
    """Adjusts the starts to the landmarks, which reach much further in time than outlines do."""
    own = bundle.holding(np.s_[:, (LOG_FOCAL if posing else 0) : START])
    for _ in range(6):
        samples = FigureSamples.of(views, own.cameras)
        people, _ = samples.match(own.cameras, len(views))
        own = adjust(own, [samples.observations(people)], (1, 3)).bundle
    return replace(own, free=bundle.free)


def _distinct(guesses: Iterable[_Guess]) -> list[_Guess]:
    """The best first, without those whose cameras look the same ways as a better one's."""
    kept: dict[_Guess, Rotation] = {}
    for guess in sorted(guesses, key=lambda guess: -guess.support):
        turns = Rotation.from_rotvec(guess.bundle.cameras[:, ROTATION])
        if not any(turns.approx_equal(other, 0.1).all() for other in kept.values()):
            kept[guess] = turns
    return list(kept)


@dataclass(frozen=True)
class _Search:
    samples: FigureSamples

    def first_pairs(self, bundle: Bundle) -> Iterator[_Guess]:
        """Takes two figures that last together for one person, seen from each side in turn."""
        for seed in self._by_figures(self.samples.pairs(0, 1)):
            for azimuth in 2 * np.pi * (np.arange(_AZIMUTHS) + 0.4) / _AZIMUTHS:
                poses = self._facing(0, seed, 0), self._facing(1, seed, azimuth)
                start = replace(bundle.with_values(np.s_[:2, POSE], poses), placed=(0, 1))
                yield self._adjusted(_Guess(start, seed, thinned(seed, 10)))

    def grown(self, guess: _Guess) -> _Guess | None:
        """Adds the next camera, facing the seed as whichever of its figures fits all people best."""
        samples, cameras, camera = self.samples, guess.bundle.cameras, len(guess.bundle.placed)
        own = samples.table[samples.instants_of(guess.seed), camera]
        triples = guess.seed.repeat(own.shape[1], axis=0)
        triples[:, camera] = own.ravel()
        tried = []
        for seed in self._by_figures(triples[triples[:, camera] >= 0]):
            pair = np.where(np.arange(len(cameras)) < 2, seed, -1)
            middle = samples.triangulate(pair, cameras).mean((0, 1))
            for azimuth in np.linspace(0, 2 * np.pi, 3 * _AZIMUTHS, endpoint=False):
                tried.append(np.r_[self._facing(camera, seed, azimuth), cameras[camera, LOG_FOCAL:]])
                tried[-1][CENTRE] += middle
        if not tried:
            return None
        people = np.vstack([guess.seed, guess.people])
        seen = samples.triangulate(people, cameras), samples.instants_of(people)
        best = max(tried, key=lambda values: samples.nearest(*seen, camera, values)[1].sum())
        bundle = replace(guess.bundle.with_values(camera, best), placed=(*range(camera + 1),))
        return _Guess(bundle, guess.seed, *samples.match(bundle.cameras, camera + 1))

    def settled(self, guess: _Guess) -> _Guess:
        for _ in range(3):
            guess = self._adjusted(replace(guess, people=thinned(guess.people, 30)))
        return guess

    def _adjusted(self, guess: _Guess) -> _Guess:
        """Adjusts the cameras to its people, and then matches the figures anew."""
        bundle = adjust(guess.bundle, [self.samples.observations(guess.people)], (1, 4)).bundle
        return _Guess(bundle, guess.seed, *self.samples.match(bundle.cameras, len(bundle.placed)))

    def _by_figures(self, people: People) -> list[People]:
        """Groups people who are made of the same figures, and returns the largest groups."""
        keys = [tuple(self.samples.figures[own] for own in row[row >= 0]) for row in people]
        return [people[[own == key for own in keys]] for key, _ in Counter(keys).most_common(_BEAM)]

    def _facing(self, camera: int, person: People, azimuth: float) -> Float[np.ndarray, " 6"]:
        """A pose that looks a little down at a person at the origin, in their place and size."""
        xy, down = self.samples.xy[person[:, camera]], self.samples.figures[person[0, camera]].downwards
        size = np.std((xy - xy.mean(1, keepdims=True)) @ down)
        away = np.array([np.cos(azimuth), np.sin(azimuth), 0.25])
        in_camera = [[*xy.mean((0, 1)), 1], [*down, 0]]
        turn = Rotation.align_vectors([-away, [0, 0, -1]], in_camera, [np.inf, 1])[0]
        return np.r_[turn.as_rotvec(), away * 0.15 / size]
