"""Where a ball is at mid-exposure, from its streak.

A disc sweeps a segment over the plate P and covers each pixel for a share α of the exposure, so the
pixel's light is (1 − α)·P + α·C. The ball's own pattern is unknown, and counts as noise that grows
with α. The outline is therefore found where the plate stops showing through, whatever the colours.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.ndimage import median_filter

from blur3d.background.pixels import FLOOR, Rgb, srgb_to_tone
from blur3d.compiling import cached
from blur3d.deblur.rig.detect.blobs import PlateSpan, lit_as
from blur3d.deblur.rig.detect.tracks import Track2D

_CENTRE, _SWEEP, _RADIUS, _COLOUR = slice(0, 2), slice(2, 4), 4, slice(5, 8)
"""A streak's parameters. Those of its shading follow."""
_YCC = np.array([(0.21, 0.72, 0.07), (-0.11, -0.39, 0.5), (0.5, -0.45, -0.05)])
"""Luma and chroma from red, green and blue."""


@dataclass(frozen=True)
class StreakConfig:
    bleed: tuple[float, ...] = (0.06, 2.0, 2.0)
    """Noise, as a share of the contrast: video keeps luma in place, but smears chroma."""
    edge_px: float = 0.3
    """The softness of a sharp edge in video."""
    shading: float = 0.1
    """By how much a part of a ball may be lighter than the rest, in linear light."""
    most_pixels: int = 2400
    """Larger streaks are thinned. Their error is that of the ball's pattern, not of noise."""
    free_streaks: int = 16
    """So many streaks of a track are fitted freely, to learn its size and exposure."""
    correlated: float = 3.0
    """A centre errs so many times more than independent pixels would let it."""
    radius_share: float = 0.012
    """A centre also errs by this share of the radius, since a ball is not quite a disc."""


CONFIG = StreakConfig()


class _StreakPatch(NamedTuple):
    pixels: Float[np.ndarray, "p 2"]
    tones: Float[np.ndarray, "p 3"]
    plate: Float[np.ndarray, "p 3"]
    stride: int


def fit_streaks(tracks: Sequence[Track2D], spans: Sequence[PlateSpan]) -> dict[Track2D, Track2D]:
    """Maps those of one camera's tracks that are of a ball to their fitted twins."""
    wanted, patches = defaultdict(list), defaultdict(list)
    for track in tracks:
        for frame, *guess in zip(
            track.frames, track.pixels, _steps(track), track.radii, strict=True
        ):
            wanted[frame].append((track, guess))
    for span in spans:
        frames = [frame for frame in span.frames if frame in wanted]
        for frame, picture in zip(
            frames, tracks[0].stream.frames(frames) if frames else (), strict=False
        ):
            plate = lit_as(span.plate, tones := srgb_to_tone(picture))
            for track, guess in wanted[frame]:
                patches[track].append(_cut(tones, plate, *guess))
    return {track: ball for track in tracks if (ball := _fit_track(track, patches[track]))}


def _steps(track: Track2D) -> Float[np.ndarray, "n 2"]:
    """Pixels a frame."""
    return np.gradient(track.pixels, track.times, axis=0) * track.stream.interval


def _cut(
    tones: Rgb, plate: Rgb, centre: np.ndarray, step: np.ndarray, radius: float
) -> _StreakPatch:
    """Gathers the pixels that a streak of up to a whole step may touch."""
    reach, length = 1.3 * radius + 3, np.linalg.norm(step) + 1e-9
    stride = int(np.ceil(np.sqrt(reach * (np.pi * reach + 2.2 * length) / CONFIG.most_pixels)))
    low = np.maximum(centre - np.abs(step) * 0.55 - reach, 0).astype(int)
    high = np.minimum(centre + np.abs(step) * 0.55 + reach + 1, tones.shape[1::-1]).astype(int)
    pixels = np.mgrid[low[0] : high[0] : stride, low[1] : high[1] : stride].reshape(2, -1).T
    along = ((pixels - centre) @ step / length**2).clip(-0.55, 0.55)
    x, y = pixels[np.linalg.norm(pixels - centre - along[:, None] * step, axis=1) < reach].T
    return _StreakPatch(np.column_stack([x, y]).astype(float), tones[y, x], plate[y, x], stride)


def _fit_track(track: Track2D, patches: list[_StreakPatch]) -> Track2D | None:
    """Fits some streaks freely, and then all with the size and exposure that those give.

    None unless a swept disc explains most of the change in most frames.
    """
    steps, rows, ones = _steps(track), np.arange(len(track)), np.ones((len(track), 3))
    lengths = np.linalg.norm(steps, axis=1) + 1e-9
    some = rows[:: -(-len(rows) // CONFIG.free_streaks)]
    guesses = np.c_[track.pixels, steps / 2, np.maximum(track.radii - 2, 1), 0.3 * ones]
    sigmas = np.c_[track.radii, track.radii, lengths, lengths, track.radii / 2, ones]
    free = np.array([_fit(patches[row], guesses[row], sigmas[row] / 2)[0] for row in some])
    shutters = np.abs(np.vecdot(free[:, _SWEEP], steps[some])) / lengths[some] ** 2
    shutter = np.quantile(shutters, 0.5, weights=lengths[some] ** 2, method="inverted_cdf")
    guesses[:, _SWEEP], guesses[:, _COLOUR] = steps * shutter, np.median(free[:, _COLOUR], axis=0)
    guesses[:, _RADIUS] = np.interp(rows, some, median_filter(free[:, _RADIUS], 3, mode="mirror"))
    guesses[some, _CENTRE] = free[:, _CENTRE]
    sigmas[:, _SWEEP] = 0.05 * shutter * lengths[:, None] + 0.1
    sigmas[:, _RADIUS] = 0.05 * guesses[:, _RADIUS]
    fits = zip(*map(_fit, patches, guesses, sigmas), strict=True)
    values, covariances, explained = map(np.array, fits)
    if (good := explained > 0.5).sum() < max(len(rows) / 2, 3):
        return None
    floor = (CONFIG.radius_share * np.hypot(values[:, _RADIUS], 4))[:, None, None] * np.eye(2)
    telling = good[some] & (shutter * lengths[some] > np.maximum(0.8 * free[:, _RADIUS] + 1, 6))
    return replace(
        track,
        frames=track.frames[good],
        pixels=values[good, _CENTRE],
        covariances=(CONFIG.correlated**2 * covariances + floor**2)[good],
        radii=values[good, _RADIUS],
        colour=tuple(np.median(values[good, _COLOUR], axis=0)),
        exposures_s=tuple(shutters[telling] * track.stream.interval),
    )


def _fit(
    patch: _StreakPatch, guess: np.ndarray, sigma: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """By Fisher scoring: the values, the centre's covariance, and the share of change explained."""
    change = np.square(_YCC @ (patch.tones - patch.plate).T)
    low, high = np.sort(change)[:, (len(patch.pixels) * np.array([0.3, 0.9])).astype(int)].T
    grain = np.maximum(3 * low, 1e-5)
    noise, bumps = grain + np.square(CONFIG.bleed) * high, _shading_basis(patch.pixels, guess)
    guess = np.concatenate([guess, np.zeros(bumps.shape[1])])
    prior = np.concatenate([sigma, np.full(bumps.shape[1], CONFIG.shading)]) ** -2.0
    values, pattern = guess.copy(), np.full(3, 0.01)
    for round_ in range(16):
        edge = max(CONFIG.edge_px * patch.stride, 0.2 * guess[_RADIUS] * 0.5**round_)
        cover = _coverage(patch.pixels, values, edge)
        rows, pattern, left = _linearise(*patch[1:3], cover, bumps, values, noise, pattern)
        normal = rows.T @ rows
        information = normal[:-1, :-1] + np.diag(prior)
        step = np.linalg.solve(information, normal[-1, :-1] - (values - guess) * prior)
        values += step
        values[_RADIUS], values[_COLOUR] = max(values[_RADIUS], 0.5), values[_COLOUR].clip(0, 2)
        if round_ > 3 and np.abs(step[_CENTRE]).max() < 0.02 * patch.stride:
            break
    explained = 1 - max(left - grain.sum(), 0) / max(change.sum(0).mean() - grain.sum(), 1e-9)
    return values[: len(sigma)], np.linalg.inv(information)[_CENTRE, _CENTRE], explained


def _shading_basis(pixels: np.ndarray, values: np.ndarray) -> Float[np.ndarray, "p bumps"]:
    """Gaussian bumps on a 4×4 grid over the streak. A ball of under 4 px in radius has none."""
    length, count = np.linalg.norm(values[_SWEEP]), 4 * (values[_RADIUS] > 4)
    x, y = values[_SWEEP] / length if length else (1, 0)
    reach = values[_RADIUS] + np.array([length / 2, 0])
    places = (pixels - values[_CENTRE]) @ [[x, -y], [y, x]] / reach
    along, across = np.exp(-np.square(2 * (places.T[..., None] - np.linspace(-0.8, 0.8, count))))
    return np.einsum("pi,pj->pij", along, across, order="C").reshape(len(pixels), count**2)


@partial(cached, nogil=True, fastmath=True)
def _coverage(pixels: np.ndarray, values: np.ndarray, edge: float) -> Float[np.ndarray, "p 6"]:
    """Each pixel's ∂α by the centre, the sweep and the radius, and then α itself."""
    cover, radius = np.zeros((len(pixels), 6)), values[_RADIUS]
    count = int(min(max(2 * np.hypot(values[2], values[3]) / radius, 5), 40))
    for p in range(len(pixels)):
        for instant in range(count):
            phase = (instant + 0.5) / count - 0.5
            x = pixels[p, 0] - values[0] - values[2] * phase
            y = pixels[p, 1] - values[1] - values[3] * phase
            distance = np.sqrt(x * x + y * y + 1e-6)
            outside = (distance - radius) / edge
            if outside < -8:
                cover[p, 5] += 1 / count
            elif outside < 8:
                disc = 1 / (1 + np.exp(outside))
                rim = disc * (1 - disc) / (edge * count)
                u, v = x * rim / distance, y * rim / distance
                terms = u, v, u * phase, v * phase, rim, disc / count
                for k in range(6):
                    cover[p, k] += terms[k]
    return cover


@partial(cached, nogil=True, fastmath=True)
def _linearise(
    tones: np.ndarray,
    plate: np.ndarray,
    cover: np.ndarray,
    bumps: np.ndarray,
    values: np.ndarray,
    noise: np.ndarray,
    pattern: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, float]:
    """Whitens the rows [J | r] of one step, where a channel's variance is noise + pattern·α².

    A covered pixel has a row for each channel, and one for the variance's own slope. Also returns
    the next `pattern`, and the mean squared residual beside the ball.
    """
    rows, used, left = np.zeros((4 * len(tones), len(values) + 1), np.float32), 0, 0.0
    excess, total = np.zeros(3), np.full(3, 1e-12)
    residuals, by_cover, by_colour = np.empty(3), np.empty(3), np.empty(3)
    for p in range(len(tones)):
        alpha, shade, information, score = cover[p, 5], 0.0, 1e-12, 0.0
        for b in range(bumps.shape[1]):
            shade += bumps[p, b] * values[8 + b]
        for c in range(3):
            contrast = max(values[5 + c] + shade, 0) + FLOOR - plate[p, c] ** 2
            tone = np.sqrt(plate[p, c] ** 2 + alpha * contrast)
            residuals[c] = tones[p, c] - tone
            by_cover[c], by_colour[c] = contrast / (2 * tone), alpha / (2 * tone)
        for k in range(3):
            residual = slope = by_shade = 0.0
            for c in range(3):
                residual += _YCC[k, c] * residuals[c]
                slope += _YCC[k, c] * by_cover[c]
                by_shade += _YCC[k, c] * by_colour[c]
            left += residual**2 * (alpha < 0.3)
            if alpha == 0:
                continue
            variance = noise[k] + pattern[k] * alpha**2
            weight = 6 / (5 + residual**2 / variance)  # Student's t, for shadows and other movers.
            whiten, widening = np.sqrt(weight / variance), pattern[k] * alpha / variance
            for i in range(5):
                rows[used + k, i] = whiten * slope * cover[p, i]
            for c in range(3):
                rows[used + k, 5 + c] = whiten * _YCC[k, c] * by_colour[c]
            for b in range(bumps.shape[1]):
                rows[used + k, 8 + b] = whiten * by_shade * bumps[p, b]
            rows[used + k, -1] = whiten * residual
            information += 1.5 * widening**2
            score += widening * (weight * residual**2 / variance - 1)
            excess[k] += (alpha / variance) ** 2 * (weight * residual**2 - noise[k])
            total[k] += (alpha**2 / variance) ** 2
        if alpha > 0:
            for i in range(5):
                rows[used + 3, i] = np.sqrt(information) * cover[p, i]
            rows[used + 3, -1] = score / np.sqrt(information)
            used += 4
    return rows[:used], np.maximum(excess / total, 1e-4), left / len(tones)
