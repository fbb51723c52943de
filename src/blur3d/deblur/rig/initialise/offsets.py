"""The offsets in time at which two cameras' tracks admit one fundamental matrix.

The idea is that of Albl et al. (CVPR 2017). Here every offset is tried, and each matrix is fitted
to a few whole stretches of track, since a stretch is right or wrong as a whole.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from blur3d.deblur.rig.detect.tracks import Track2D
from blur3d.deblur.rig.observations import thinned


@dataclass(frozen=True)
class OffsetConfig:
    ticks: int = 8
    """In a frame of the slower camera. The first search steps by half a frame."""
    stretch: int = 12
    """In frames: about one flight."""
    trials: int = 32
    """Of RANSAC, at each offset. Three stretches are drawn, and most are right."""
    lens_error: float = 0.002
    """What unknown distortion and readout add to a residual, in focal lengths."""
    chance: float = 0.06
    """About how far an unrelated track misses, in focal lengths."""
    least_lead: float = 10
    """The log odds by which an offset must lead all others, on top of an eighth of its score."""


CONFIG = OffsetConfig()


@dataclass(frozen=True)
class Offset:
    seconds: float
    """By which the second camera starts later."""
    score: float
    """The logarithm of how much likelier the pairs are by one geometry than by chance."""
    moving: float
    """The part of the score that is not the plates'."""
    pairs: Float[np.ndarray, "n 2 2"]
    """The normalised positions in both cameras that fit, still ones included."""


def find_offsets(
    first: Sequence[Track2D],
    second: Sequence[Track2D],
    still: Float[np.ndarray, "m 2 2"],
    within: tuple[float, float],
    fundamental: Float[np.ndarray, "3 3"] | None = None,
) -> list[Offset]:
    """Returns up to five, best first, five frames or more apart. `still` are plates' matches."""
    if not (first and second):
        return []
    search, frame = _OffsetSearch(first, second, still, fundamental), CONFIG.ticks
    low = max(search.a.ticks[0] - search.b.ticks[-1], within[0] / search.tick)
    high = min(search.a.ticks[-1] - search.b.ticks[0], within[1] / search.tick)
    shifts = np.arange(round(low), round(high) + 1, frame // 2)
    scores = np.array([search.score(shift, frame // 2, 1).score for shift in shifts])
    offsets: list[Offset] = []
    while len(offsets) < 5 and scores.max(initial=0) > 0:
        peak = shifts[scores.argmax()]
        near = (search.score(peak + step, 1, 3) for step in range(-frame, frame + 1))
        offsets.append(max(near, key=lambda offset: offset.score))
        scores[np.abs(shifts - peak) <= 5 * frame] = 0
    return sorted(offsets, key=lambda offset: -offset.score)


def clear_winner(offsets: Sequence[Offset]) -> Offset | None:
    """The first, if it leads by far. One throw lies in a plane, and fits at any offset."""
    if not offsets or offsets[0].moving < CONFIG.least_lead:
        return None
    lead = offsets[0].score - max((offset.score for offset in offsets[1:]), default=0)
    return offsets[0] if lead > CONFIG.least_lead + offsets[0].moving / 8 else None


class _TickSamples:
    """Samples tracks at whole ticks: at up to 400 of their frames, or also `between` frames."""

    def __init__(self, tracks: Sequence[Track2D], tick: float, *, between: bool) -> None:
        rows = []
        for number, track in enumerate(tracks):
            ticks = np.rint(track.times / tick)
            ticks = np.arange(ticks[0], ticks[-1] + 1) if between else ticks
            times = tick * (ticks := ticks[track.covers(ticks * tick)])
            variances = np.einsum("nii->n", track.covariances) / track.stream.lens.camera.fx**2
            speeds = np.linalg.norm(track.path(times, 1), axis=1) * tick
            stretch = number * 10_000 + (0 if between else np.arange(len(ticks)) // CONFIG.stretch)
            columns = ticks, stretch, np.interp(times, track.times, variances / 2), speeds
            rows.append(np.column_stack([*np.broadcast_arrays(*columns), track.path(times)]))
        table = np.vstack(rows)
        table = thinned(table[np.argsort(table[:, 0])], len(table) + 1 if between else 400)
        self.ticks, self.stretches = table[:, :2].T.astype(int)
        self.variances, self.speeds, self.xy = table[:, 2], table[:, 3], table[:, 4:]


class _OffsetSearch:
    def __init__(
        self,
        first: Sequence[Track2D],
        second: Sequence[Track2D],
        still: np.ndarray,
        fundamental: np.ndarray | None,
    ) -> None:
        self.tick = max(first[0].stream.interval, second[0].stream.interval) / CONFIG.ticks
        self.a = _TickSamples(first, self.tick, between=False)
        self.b = _TickSamples(second, self.tick, between=True)
        self.still, self.fundamental = thinned(still, 40), fundamental
        self.random = np.random.default_rng(0)

    def score(self, shift: int, step: int, effort: int) -> Offset:
        """Finds the best matrix at a shift that is only known to a step of so many ticks."""
        a, b = self.a, self.b
        low, high = (np.searchsorted(b.ticks, a.ticks - shift + k) for k in (0, 1))
        i = np.repeat(np.arange(len(low)), high - low)
        j = np.arange(len(i)) - np.repeat(np.cumsum(high - low) - high, high - low)
        if len(i) < 8 - 4 * bool(len(self.still) or self.fundamental is not None):
            return Offset(shift * self.tick, 0, 0, self.still)
        pairs = np.vstack([np.stack([a.xy[i], b.xy[j]], axis=1), self.still])
        moving = a.variances[i] + b.variances[j] + (b.speeds[j] * step) ** 2 / 24
        variances = np.concatenate([moving, np.zeros(len(self.still))]) + CONFIG.lens_error**2
        rays = np.concatenate([pairs, np.ones((len(pairs), 2, 1))], axis=2)
        if self.fundamental is not None:
            odds = _log_odds(self.fundamental[None], rays, variances)[0]
        else:
            groups = np.unique(a.stretches[i] * 10**9 + b.stretches[j], return_inverse=True)[1]
            odds = self._ransac(rays, variances, groups, CONFIG.trials * effort)
        # A thing that hardly moves says the same in every frame.
        steps = np.minimum(a.speeds[i], b.speeds[j]) * CONFIG.ticks
        own = odds[: len(i)] @ (steps / np.sqrt(4 * variances[: len(i)])).clip(max=1)
        return Offset(shift * self.tick, own + odds[len(i) :].sum(), own, pairs[odds > 0])

    def _ransac(
        self, rays: np.ndarray, variances: np.ndarray, groups: np.ndarray, trials: int
    ) -> np.ndarray:
        """Runs the eight-point algorithm on random groups, and then reweights the best few."""
        rows = (rays[:, 1, :, None] * rays[:, 0, None]).reshape(-1, 9) / np.sqrt(variances)[:, None]
        products = (rows[:, :, None] * rows[:, None]).reshape(-1, 81)
        picks = groups[self.random.integers(len(groups), size=(3, trials, 1))]
        shares = np.arange(trials)[:, None] % 4 * 3 / max(len(self.still), 1)
        with_still = self.random.random((trials, len(self.still))) < shares
        weights = np.hstack([(picks == groups).any(0), with_still]).astype(float)
        for keep, slack in (6, 9), (3, 4), (1, 1), (1, 1):
            matrices = np.linalg.eigh((weights @ products).reshape(-1, 9, 9))[1][:, :, 0]
            odds = _log_odds(matrices.reshape(-1, 3, 3), rays, slack * variances)
            weights = odds = odds[np.argsort(-odds.sum(1))[:keep]]
        return odds[0]


def _log_odds(
    matrices: np.ndarray, rays: np.ndarray, variances: np.ndarray
) -> Float[np.ndarray, "m n"]:
    """How much likelier each pair is under each matrix than by chance, by Sampson's distance."""
    in_second, in_first = matrices @ rays[:, 0].T, matrices.mT @ rays[:, 1].T
    slopes = np.square(in_second[:, :2]).sum(1) + np.square(in_first[:, :2]).sum(1) + 1e-30
    squares = (in_second * rays[:, 1].T).sum(1) ** 2 / slopes
    return np.maximum(np.log(CONFIG.chance**2 / variances) - 2 * squares / variances, 0) / 2
