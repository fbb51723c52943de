"""First poses from people whom all cameras see whole."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from blur3d.deblur.rig.adjust.bundle import Bundle, adjust
from blur3d.deblur.rig.adjust.outlines import rough_misfit
from blur3d.deblur.rig.adjust.people import FigureSamples, People
from blur3d.deblur.rig.cameras import CENTRE, LOG_FOCAL, ROTATION, START, Parameters
from blur3d.deblur.rig.detect.silhouettes import Silhouettes
from blur3d.deblur.rig.observations import thinned

_AZIMUTHS = 8
"""The adjustment finds a camera from within an eighth of a turn."""
_SEEDS = 8
"""So many pairs of figures, those that last longest together, are each tried as one person."""
_BEAM = 12
"""So many guesses are followed at each step."""


@dataclass(frozen=True, eq=False)
class _Guess:
    bundle: Bundle
    seed: People
    """One person, at the instants at which two figures of the first cameras last."""
    people: People
    support: float = 0


def place_around(bundle: Bundle, views: Sequence[Silhouettes], *, square: bool) -> Bundle | None:
    """Searches a beam of guesses at who is who and where each camera stands, camera by camera.

    Landmarks steer it, and outlines choose at its end, since the landmarks of people who overlap
    fit wrong rigs as well as the right one.

    If the cameras are `square`, as `turn_to_room` leaves them, they turn only by quarters. None if
    they never see figures at one time.
    """
    start = bundle.holding(np.s_[:, LOG_FOCAL:])
    start = start.holding(np.s_[:, ROTATION]) if square else start
    search = _Search(FigureSamples.of(views, start.cameras), square)
    beam = _distinct(search.first_pairs(start))
    for _ in views[2:]:
        grown = _distinct(own for guess in beam for own in search.grown(guess))
        beam = _distinct(map(search.settled, grown[:_BEAM]))
    if not beam:
        return None
    best = min(beam, key=lambda own: rough_misfit(own.bundle, views, search.samples, own.people))
    return replace(best.bundle, free=bundle.free)


def synchronise(bundle: Bundle, views: Sequence[Silhouettes]) -> Bundle:
    """Adjusts the starts to the landmarks, which reach much further in time than outlines do."""
    own = bundle.holding(np.s_[:, :START])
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
        known = any(turns.approx_equal(other, 0.1).all() for other in kept.values())
        if len(guess.people) and not known:
            kept[guess] = turns
    return list(kept)


@dataclass(frozen=True)
class _Search:
    samples: FigureSamples
    square: bool

    def first_pairs(self, bundle: Bundle) -> Iterator[_Guess]:
        """Takes two figures that last together for one person, seen from each side in turn."""
        for seed in self._by_figures(self.samples.pairs(0, 1)):
            first = self._around(bundle, 0, seed, _AZIMUTHS)[0]
            for second in self._around(bundle, 1, seed, _AZIMUTHS):
                start = replace(bundle.with_values(np.s_[:2], [first, second]), placed=(0, 1))
                yield self._adjusted(_Guess(start, seed, thinned(seed, 10)))

    def grown(self, guess: _Guess) -> Iterator[_Guess]:
        """Adds the next camera in the few ways that fit best, facing the seed as any figure."""
        samples, cameras, camera = self.samples, guess.bundle.cameras, len(guess.bundle.placed)
        own = samples.table[samples.instants_of(guess.seed), camera]
        triples = guess.seed.repeat(own.shape[1], axis=0)
        triples[:, camera] = own.ravel()
        tried = []
        for seed in self._by_figures(triples[triples[:, camera] >= 0]):
            pair = np.where(np.arange(len(cameras)) < 2, seed, -1)
            middle = samples.triangulate(pair, cameras).mean((0, 1))
            around = self._around(guess.bundle, camera, seed, 3 * _AZIMUTHS)
            around[:, CENTRE] += middle
            tried += list(around)
        people = np.vstack([guess.seed, guess.people])
        seen = samples.triangulate(people, cameras), samples.instants_of(people)
        tried.sort(key=lambda values: -samples.nearest(*seen, camera, values)[1].sum())
        for values in tried[:4]:
            bundle = replace(guess.bundle.with_values(camera, values), placed=(*range(camera + 1),))
            yield _Guess(bundle, guess.seed, *samples.match(bundle.cameras, camera + 1))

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
        largest = Counter(keys).most_common(_SEEDS)
        return [people[[own == key for own in keys]] for key, _ in largest]

    def _around(self, bundle: Bundle, camera: int, person: People, count: int) -> Parameters:
        """The camera on all sides of a person at the origin, seeing them in their place and size.

        Unless the room gives its rotation, it looks a little down.
        """
        values, own = bundle.cameras[camera], person[:, camera]
        xy, down = self.samples.xy[own], self.samples.figures[own[0]].downwards
        xy = xy / np.exp(values[LOG_FOCAL])
        size, way = np.std((xy - xy.mean(1, keepdims=True)) @ down), [*xy.mean((0, 1)), 1]
        if self.square:
            turn, count = Rotation.from_rotvec(values[ROTATION]), 4
        else:
            azimuth = 0.3 * camera  # Cameras in one place have no depth.
            ahead = [-np.cos(azimuth), -np.sin(azimuth), -0.25]
            turn = Rotation.align_vectors([ahead, [0, 0, -1]], [way, [*down, 0]], [np.inf, 1])[0]
        turns = Rotation.from_rotvec(np.outer(np.arange(count), (0, 0, 2 * np.pi / count))) * turn
        around = np.tile(values, (count, 1))
        around[:, ROTATION], around[:, CENTRE] = turns.as_rotvec(), -turns.apply(way) * 0.15 / size
        return around
