"""Where a ball is at mid-exposure, from its streak.

A disc sweeps a segment over the plate P and covers each pixel for a share α of the exposure, so the
pixel's light is (1 − α)·P + α·C. The ball's own pattern is unknown, and counts as noise that grows
with α. The outline is therefore found where the plate stops showing through, whatever the colours.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float
from scipy.ndimage import median_filter
from scipy.special import expit

from blur3d.colour import to_linear
from blur3d.deblur.rig.spots import Background
from blur3d.deblur.rig.tracks import Track

_CENTRE, _SWEEP, _RADIUS, _COLOUR = slice(0, 2), slice(2, 4), 4, slice(5, 8)
_SHAPE, _SHADES = slice(0, 5), slice(8, None)
_SHADE_SPREAD, _SHADES_A_SIDE, _SHADED_RADIUS_PX = 0.1, 4, 4
_CHANNELS = np.array([(0.21, 0.72, 0.07), (-0.11, -0.39, 0.5), (0.5, -0.45, -0.05)])
_BLEED = np.array([0.06, 2.0, 2.0])
"""Noise, as a share of the contrast: video keeps luma in place, but smears and shifts chroma."""
_EDGE_PX = 0.3
"""The softness of a sharp edge in video."""
_FLOOR = 0.003
"""Misses are taken in √(light + floor), where noise is about even."""
_MOST_PIXELS, _MOST_INSTANTS = 1200, 40
_SHAPED = 24
"""So many streaks of a camera's track are fitted freely, to learn its size and exposure."""
_UNMODELLED = 3.0, 0.012, 0.05
"""A centre's error: so many times what independent pixels would give, a share of the radius, and
pixels."""
_LEAST_EXPLAINED = 0.5
"""Of the change around it. A blob that a swept disc explains less is no ball."""


@dataclass(frozen=True)
class _Patch:
    pixels: Float[np.ndarray, "p 2"]
    tones: Float[np.ndarray, "p 3"]
    plate: Float[np.ndarray, "p 3"]
    """In linear light."""
    stride: int


def fit_streaks(tracks: Sequence[Track], backgrounds: Sequence[Background]) -> dict[Track, Track]:
    """Those of one camera's tracks that are of a ball, each with its fitted twin."""
    wanted, patches = defaultdict(list), defaultdict(list)
    for track in tracks:
        for row, (frame, step) in enumerate(zip(track.frames, _steps(track), strict=True)):
            wanted[frame].append((track, row, step))
    for background in backgrounds:
        own = [frame for frame in wanted if background.span.start <= frame < background.span.stop]
        pictures = tracks[0].reel.frames(slice(min(own), max(own) + 1)) if own else ()
        for frame, picture in enumerate(pictures, min(own, default=0)):
            plate = background.lit_as(picture) if frame in wanted else picture
            for track, row, step in wanted.get(frame, ()):
                patches[track].append(
                    _cut(picture, plate, track.pixels[row], step, track.radii[row])
                )
    return {track: ball for track in tracks if (ball := _ball(track, patches[track]))}


def _steps(track: Track) -> Float[np.ndarray, "n 2"]:
    """Pixels a frame."""
    return np.gradient(track.pixels, track.times, axis=0) * track.reel.interval


def _cut(
    picture: np.ndarray, plate: np.ndarray, centre: np.ndarray, step: np.ndarray, radius: float
) -> _Patch:
    """The pixels that a streak of up to a whole step may touch."""
    reach, length = 1.3 * radius + 3, np.linalg.norm(step) + 1e-9
    stride = int(np.ceil(np.sqrt(reach * (np.pi * reach + 2.2 * length) / _MOST_PIXELS / 2)))
    low = np.maximum(centre - np.abs(step) * 0.55 - reach, 0).astype(int)
    high = np.minimum(centre + np.abs(step) * 0.55 + reach + 1, picture.shape[1::-1]).astype(int)
    pixels = np.mgrid[low[0] : high[0] : stride, low[1] : high[1] : stride].reshape(2, -1).T
    along = ((pixels - centre) @ step / length**2).clip(-0.55, 0.55)
    pixels = pixels[np.linalg.norm(pixels - centre - along[:, None] * step, axis=1) < reach]
    seen, behind = (to_linear(own[pixels[:, 1], pixels[:, 0]] / 255) for own in (picture, plate))
    return _Patch(pixels, np.sqrt(seen + _FLOOR), behind, stride)


def _ball(track: Track, patches: list[_Patch]) -> Track | None:
    """Some streaks are fitted freely. Then all are, with the size and exposure that those give."""
    steps, rows = _steps(track), np.arange(len(track))
    lengths = np.linalg.norm(steps, axis=1) + 1e-9
    shaped = rows[:: -(-len(rows) // _SHAPED)]
    guesses = np.c_[
        track.pixels, steps / 2, np.maximum(track.radii - 2, 1), np.full((len(rows), 3), 0.3)
    ]
    spreads = np.c_[
        track.radii, track.radii, lengths, lengths, track.radii / 2, np.ones((len(rows), 3))
    ]
    free = np.array([_fit(patches[row], guesses[row], spreads[row] / 2)[0] for row in shaped])
    shutters = np.abs(np.vecdot(free[:, _SWEEP], steps[shaped])) / lengths[shaped] ** 2
    shutter = np.quantile(shutters, 0.5, weights=lengths[shaped] ** 2, method="inverted_cdf")
    guesses[:, _SWEEP], guesses[:, _COLOUR] = steps * shutter, np.median(free[:, _COLOUR], axis=0)
    guesses[:, _RADIUS] = np.interp(
        rows, shaped, median_filter(free[:, _RADIUS], 5, mode="nearest")
    )
    guesses[shaped, _CENTRE] = free[:, _CENTRE]
    spreads[:, _SWEEP] = 0.05 * shutter * lengths[:, None] + 0.1
    spreads[:, _RADIUS] = 0.05 * guesses[:, _RADIUS]
    values, covariances, explained = map(
        np.array, zip(*map(_fit, patches, guesses, spreads), strict=True)
    )
    good = explained > _LEAST_EXPLAINED
    if good.sum() < max(len(rows) / 2, 3):
        return None
    times, share, least = _UNMODELLED
    floor = (share * values[:, _RADIUS]) ** 2 + least**2
    covariances = times**2 * covariances + floor[:, None, None] * np.eye(2)
    telling = good[shaped] & (shutter * lengths[shaped] > np.maximum(0.8 * free[:, _RADIUS] + 1, 6))
    return replace(
        track,
        frames=track.frames[good],
        pixels=values[good, _CENTRE],
        covariances=covariances[good],
        radii=values[good, _RADIUS],
        colour=tuple(np.median(values[good, _COLOUR], axis=0)),
        exposures_s=tuple(shutters[telling] * track.reel.interval),
    )


def _fit(
    patch: _Patch, guess: np.ndarray, spread: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """By Fisher scoring: the values, the centre's covariance, and the share of change explained."""
    change = np.square((patch.tones - np.sqrt(patch.plate + _FLOOR)) @ _CHANNELS.T)
    grain = np.maximum(3 * np.quantile(change, 0.3, axis=0), 1e-5)
    noise = grain + _BLEED**2 * np.quantile(change, 0.9, axis=0)
    shades = _shades(patch.pixels, guess)
    guess, spread = (
        np.r_[guess, np.zeros(shades.shape[1])],
        np.r_[spread, [_SHADE_SPREAD] * shades.shape[1]],
    )
    values, pattern = guess.copy(), np.full(3, 0.01)
    for round_ in range(16):
        edge = max(_EDGE_PX * patch.stride, 0.2 * guess[_RADIUS] * 0.5**round_)
        cover, slopes = _cover(patch.pixels, values, edge)
        contrast = (values[_COLOUR] + shades @ values[_SHADES, None]).clip(min=0) - patch.plate
        tones = np.sqrt(patch.plate + cover * contrast + _FLOOR)
        misses, variance = (patch.tones - tones) @ _CHANNELS.T, noise + pattern * cover**2
        weights = 6 / (5 + misses**2 / variance)  # Student's t, for shadows and other movers.
        by_shape = (contrast / (2 * tones) @ _CHANNELS.T)[..., None] * slopes[:, None]
        by_colour = _CHANNELS * (cover / (2 * tones))[:, None]
        by_shade = by_colour.sum(2, keepdims=True) * shades[:, None]
        jacobian = np.concatenate([by_shape, by_colour, by_shade], axis=2).reshape(-1, len(values))
        weighted, widening = jacobian.T * (weights / variance).ravel(), pattern * cover / variance
        information = weighted @ jacobian + np.diag(spread**-2.0)
        information[_SHAPE, _SHAPE] += slopes.T * np.vecdot(widening, 1.5 * widening) @ slopes
        score = weighted @ misses.ravel() - (values - guess) / spread**2
        score[_SHAPE] += np.vecdot(widening, weights * misses**2 / variance - 1) @ slopes
        step = np.linalg.solve(information, score)
        values += step
        values[_RADIUS], values[_COLOUR] = max(values[_RADIUS], 0.5), values[_COLOUR].clip(0, 2)
        inside = (cover / variance) ** 2
        excess = (inside * (weights * misses**2 - noise)).sum(0)
        pattern = np.maximum(excess / ((inside * cover**2).sum(0) + 1e-12), 1e-4)
        if round_ > 3 and np.abs(step[_CENTRE]).max() < 0.01 * patch.stride:
            break
    left = (misses**2 * (cover < 0.3) - grain).sum(1).mean()
    explained = 1 - max(left, 0) / max((change - grain).sum(1).mean(), 1e-9)
    return values[: _SHADES.start], np.linalg.inv(information)[_CENTRE, _CENTRE], explained


def _shades(pixels: np.ndarray, values: np.ndarray) -> Float[np.ndarray, "p bumps"]:
    """Smooth bumps on a grid over the streak, by which the ball may be lighter or darker."""
    length = np.linalg.norm(values[_SWEEP])
    x, y = values[_SWEEP] / length if length else (1, 0)
    places = (
        (pixels - values[_CENTRE])
        @ [[x, -y], [y, x]]
        / (values[_RADIUS] + np.array([length / 2, 0]))
    )
    count = _SHADES_A_SIDE if values[_RADIUS] > _SHADED_RADIUS_PX else 0
    along, across = np.exp(
        -(((places.T[..., None] - np.linspace(-0.8, 0.8, count)) * count / 2) ** 2)
    )
    return (along[:, :, None] * across[:, None]).reshape(len(pixels), count**2)


def _cover(pixels: np.ndarray, values: np.ndarray, edge: float) -> tuple[np.ndarray, np.ndarray]:
    """α of each pixel, and its slopes by the centre, the sweep and the radius."""
    count = int(np.clip(2 * np.linalg.norm(values[_SWEEP]) / values[_RADIUS], 5, _MOST_INSTANTS))
    phases = ((np.arange(count) + 0.5) / count - 0.5).astype(np.float32)
    offsets, sweep = (pixels - values[_CENTRE]).astype(np.float32), values[_SWEEP].tolist()
    x, y = offsets[:, :1] - sweep[0] * phases, offsets[:, 1:] - sweep[1] * phases
    distances = np.sqrt(x * x + y * y + np.float32(1e-6))
    discs = expit((float(values[_RADIUS]) - distances) / float(edge))
    rims = discs * (1 - discs) / float(edge * count)
    x, y = x * rims / distances, y * rims / distances
    return discs.mean(1, keepdims=True), np.c_[
        x.sum(1), y.sum(1), x @ phases, y @ phases, rims.sum(1)
    ]
