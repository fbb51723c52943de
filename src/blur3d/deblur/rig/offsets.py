"""The offsets in time at which two cameras' tracks admit one fundamental matrix.

The idea is that of Albl et al. (CVPR 2017). Here every offset is tried, and each matrix is fitted
to a few whole stretches of track, since a stretch is right or wrong as a whole.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from blur3d.deblur.rig.tracks import Track

_TICKS = 16
"""In a frame of the slower camera. The first search takes every eighth."""
_MOST_SAMPLES, _MOST_STILL = 400, 40
_STRETCH = 12
"""In frames."""
_TRIALS = 32
_LENS_ERROR = 0.002
"""What unknown distortion and readout add to a miss, in focal lengths."""
_CHANCE = 0.06
"""About how far an unrelated track misses, in focal lengths."""
_GUESSES = 5
_LEAST_LEAD, _LEAD_SHARE = 10, 0.12
_DISTINCT_FRAMES = 4
"""Offsets this far apart are rivals."""


@dataclass(frozen=True)
class Guess:
    offset: float
    """By how many seconds the second camera starts later."""
    score: float
    """The logarithm of how much likelier the pairs are by one geometry than by chance."""
    moving: float
    """The part of the score that is not the plates'."""
    pairs: Float[np.ndarray, "n 2 2"]
    """The normalised positions in both cameras that fit, still ones included."""


def guess_offsets(
    first: Sequence[Track],
    second: Sequence[Track],
    still: Float[np.ndarray, "m 2 2"],
    within: tuple[float, float] = (-np.inf, np.inf),
    fundamental: Float[np.ndarray, "3 3"] | None = None,
) -> list[Guess]:
    """The best few, best first. `still` holds the plates' matches."""
    if not (first and second):
        return []
    search = _Search(first, second, still, fundamental)
    low = max(search.a.ticks[0] - search.b.ticks[-1], within[0] / search.tick)
    high = min(search.a.ticks[-1] - search.b.ticks[0], within[1] / search.tick)
    shifts = np.arange(round(low), round(high) + 1, _TICKS // 2)
    scores = np.array([search.tried(shift, _TICKS // 2, 1).score for shift in shifts])
    guesses: list[Guess] = []
    while len(guesses) < _GUESSES and scores.max(initial=0) > 0:
        peak = shifts[scores.argmax()]
        near = (search.tried(peak + step, 2, 3) for step in range(-_TICKS, _TICKS + 1, 2))
        guesses.append(max(near, key=lambda guess: guess.score))
        scores[np.abs(shifts - peak) <= (_DISTINCT_FRAMES + 1) * _TICKS] = 0
    return sorted(guesses, key=lambda guess: -guess.score)


def clear_winner(guesses: Sequence[Guess]) -> Guess | None:
    """The first, if it leads by far. One throw lies in a plane, and fits at any offset."""
    if not guesses or guesses[0].moving < _LEAST_LEAD:
        return None
    lead = guesses[0].score - max((guess.score for guess in guesses[1:]), default=0)
    return guesses[0] if lead > _LEAST_LEAD + _LEAD_SHARE * guesses[0].moving else None


class _Samples:
    """Tracks at whole ticks, in order of time."""

    def __init__(self, tracks: Sequence[Track], tick: float, *, between: bool) -> None:
        rows = []
        for number, track in enumerate(tracks):
            ticks = np.rint(track.times / tick)
            ticks = np.arange(ticks[0], ticks[-1] + 1) if between else ticks
            times = tick * (ticks := ticks[track.covers(ticks * tick)])
            variances = np.trace(track.covariances, axis1=1, axis2=2) / track.reel.lens.camera.fx**2
            speeds = np.linalg.norm(track.path(times, 1), axis=1) * tick
            stretch = number * 10_000 + (0 if between else np.arange(len(ticks)) // _STRETCH)
            columns = ticks, stretch, np.interp(times, track.times, variances / 2), speeds
            rows.append(np.column_stack([*np.broadcast_arrays(*columns), track.path(times)]))
        table = np.vstack(rows)
        table = table[np.argsort(table[:, 0])][:: 1 if between else -(-len(table) // _MOST_SAMPLES)]
        self.ticks, self.stretches = table[:, :2].T.astype(int)
        self.variances, self.speeds, self.at = table[:, 2], table[:, 3], table[:, 4:]


class _Search:
    def __init__(
        self,
        first: Sequence[Track],
        second: Sequence[Track],
        still: np.ndarray,
        fundamental: np.ndarray | None,
    ) -> None:
        self.tick = max(first[0].reel.interval, second[0].reel.interval) / _TICKS
        self.a = _Samples(first, self.tick, between=False)
        self.b = _Samples(second, self.tick, between=True)
        self.still, self.fundamental = still[:: max(-(-len(still) // _MOST_STILL), 1)], fundamental
        self.random = np.random.default_rng(0)

    def tried(self, shift: int, step: int, effort: int) -> Guess:
        """The best matrix at a shift that is only known to a step of so many ticks."""
        low, high = (np.searchsorted(self.b.ticks, self.a.ticks - shift + k) for k in (0, 1))
        i = np.repeat(np.arange(len(low)), high - low)
        j = np.arange(len(i)) - np.repeat(np.cumsum(high - low) - high, high - low)
        if len(i) < 8 - 4 * bool(len(self.still) or self.fundamental is not None):
            return Guess(shift * self.tick, 0, 0, self.still)
        pairs = np.vstack([np.stack([self.a.at[i], self.b.at[j]], axis=1), self.still])
        variances = self.a.variances[i] + self.b.variances[j] + (self.b.speeds[j] * step) ** 2 / 24
        variances = np.r_[variances, np.zeros(len(self.still))] + _LENS_ERROR**2
        rays = np.concatenate([pairs, np.ones((len(pairs), 2, 1))], axis=2)
        # A thing that hardly moves says the same in every frame.
        news = (
            np.minimum(self.a.speeds[i], self.b.speeds[j])
            * _TICKS
            / np.sqrt(4 * variances[: len(i)])
        )
        if self.fundamental is not None:
            gains = _gains(self.fundamental[None], rays, variances)[0]
        else:
            keys = self.a.stretches[i] * 10**9 + self.b.stretches[j]
            gains = self._best(rays, variances, np.unique(keys, return_inverse=True)[1], effort)
        moving = gains[: len(i)] @ news.clip(max=1)
        return Guess(shift * self.tick, moving + gains[len(i) :].sum(), moving, pairs[gains > 0])

    def _best(
        self, rays: np.ndarray, variances: np.ndarray, groups: np.ndarray, effort: int
    ) -> np.ndarray:
        rows = (rays[:, 1, :, None] * rays[:, 0, None]).reshape(-1, 9) / np.sqrt(variances)[:, None]
        products = (rows[:, :, None] * rows[:, None]).reshape(-1, 81)
        trials = _TRIALS * effort
        picks = groups[self.random.integers(len(groups), size=(trials, 3))]
        chosen = (picks[:, :, None] == np.arange(groups.max() + 1)).any(1)[:, groups]
        shares = np.arange(trials)[:, None] % 4 * 3 / max(len(self.still), 1)
        with_still = self.random.random((trials, len(self.still))) < shares
        weights = np.hstack([chosen, with_still]).astype(float)
        for keep, slack in (6, 9), (3, 4), (1, 1), (1, 1):
            matrices = np.linalg.eigh((weights @ products).reshape(-1, 9, 9))[1][:, :, 0]
            gains = _gains(matrices.reshape(-1, 3, 3), rays, slack * variances)
            weights = gains = gains[np.argsort(-gains.sum(1))[:keep]]
        return gains[0]


def _gains(
    matrices: np.ndarray, rays: np.ndarray, variances: np.ndarray
) -> Float[np.ndarray, "m n"]:
    """How much likelier each pair is under each matrix than by chance, by Sampson's distance."""
    in_second, in_first = matrices @ rays[:, 0].T, matrices.mT @ rays[:, 1].T
    slopes = np.square(in_second[:, :2]).sum(1) + np.square(in_first[:, :2]).sum(1) + 1e-30
    squares = (in_second * rays[:, 1].T).sum(1) ** 2 / slopes
    return np.maximum(np.log(_CHANCE**2 / variances) - 2 * squares / variances, 0) / 2
