"""Where a small thing is at mid-exposure, how far it moves and its outline, from its streak.

The outline sweeps a parabola over the plate P, and covers each pixel for a share α of the exposure.
So the pixel's light is P + α·(C − P). The colour C is a smooth field, and the rest of the thing's
pattern counts as noise that grows with α. The outline's radius at an angle θ is
exp(r + Σ aₖ cos kθ + bₖ sin kθ), for k from 2 to 6.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from blur3d.background.pixels import to_light
from blur3d.compiling import kernel
from blur3d.measure.video.footage import RegisteredFrame
from blur3d.measure.video.samples import dependence, near_segment

ORDERS = np.repeat(np.arange(2, 7), 2)
CENTRE, SWEEP, BEND, SIZE, SHAPE = slice(0, 2), slice(2, 4), slice(4, 6), 6, slice(7, None)
"""The parts of a streak's values. Its path is centre + s·sweep + s²·bend, for s from −½ to ½."""
COUNT = 7 + len(ORDERS)

Values = Float[np.ndarray, " value"]
Channels = Float[np.ndarray, "channel pixel"]

_LUMA_CHROMA = np.array([(0.3, 0.59, 0.11), (-0.17, -0.33, 0.5), (0.5, -0.42, -0.08)])
_BLEED = np.array([[0.05], [0.3], [0.3], [0.1]])
"""Noise, as a share of the contrast: video keeps luma in place, but smears chroma."""
_LEAST_NOISE = 0.004
_MOST_PIXELS, _MOST_INSTANTS = 2500, 48
_EDGE_PX = 1.0
"""Half the width of a sharp edge in video."""
_BUMPS, _BUMP_PX = 5, 5
"""The colour has up to so many bumps a side, and at least so far apart."""
_DETAIL_PX = 2
_DEEPEST_SHADOW = 0.6
"""The share of the plate's light that it takes."""
_FOREIGN = 4
"""In standard deviations from any blend of the thing's colour with the plate."""
_FREEDOM = 5
"""The degrees of freedom of Student's t, under which stray pixels count for little."""
_ROUNDS = 12
_ANGLES = np.linspace(0, 2 * np.pi, 48, endpoint=False)
_HARMONICS = np.cos(_ANGLES[:, None] * ORDERS - np.pi / 2 * (np.arange(len(ORDERS)) % 2))


class Colour(NamedTuple):
    """A thing's luma and two chromas, in linear light."""

    mean: Float[np.ndarray, " 3"]
    variance: Float[np.ndarray, " 3"]


UNKNOWN_COLOUR = Colour(np.zeros(3), np.full(3, 100.0))


@dataclass(frozen=True)
class StreakFit:
    values: Values
    covariance: Float[np.ndarray, "value value"]
    unexplained: float
    """The share of the change around it that it does not explain."""
    clearness: float
    """Its own contrast with the plate, over the noise beside it."""
    colour: Colour

    @property
    def radius(self) -> float:
        """Of a disc of the same area."""
        return float(np.sqrt(np.mean(_radii(self.values) ** 2)))

    @property
    def centroid(self) -> Float[np.ndarray, " 2"]:
        radii = _radii(self.values)
        moment = radii**3 @ np.c_[np.cos(_ANGLES), np.sin(_ANGLES)]
        return self.values[CENTRE] + 2 / 3 * moment / np.sum(radii**2)

    def path(self, count: int) -> Float[np.ndarray, "instant 2"]:
        """Of its centroid, from the exposure's start to its end."""
        phases = np.linspace(-0.5, 0.5, count)[:, None]
        return self.centroid + phases * (self.values[SWEEP] + phases * self.values[BEND])


def fit_streak(
    frame: RegisteredFrame, guess: Values, spread: Values, colour: Colour, is_dim: bool
) -> StreakFit | None:
    """Fits a streak under a Gaussian prior. None if too little of it is in view.

    Pixels that the thing's colour cannot explain show what hides it, and are left out. Unless the
    thing itself `is_dim`, pixels that look like its shadow count for little.
    """
    streak, start = None, guess
    for _ in range(3):  # A streak that lies well off the guess needs other pixels.
        if (patch := _cut(frame, start, spread, colour, is_dim)) is None:
            return None
        streak = _fit(patch, start, guess, spread, colour)
        if np.abs(streak.values - start)[:4].max() < streak.radius:
            break
        start = streak.values
    return streak


@dataclass(frozen=True)
class _Patch:
    """Light is scaled to tones, where noise is about even. The channels are luma, two of chroma,
    and luma's fine detail along the sweep, of which the blurred thing has next to none."""

    pixels: Int[np.ndarray, "pixel 2"]
    stride: int
    scales: Float[np.ndarray, " pixel"]
    plate: Channels
    change: Channels
    grain: Float[np.ndarray, "channel 1"]
    """The variance of the video's own noise."""
    noise: Channels


def _cut(
    frame: RegisteredFrame, guess: Values, spread: Values, colour: Colour, is_dim: bool
) -> _Patch | None:
    radius, sweep = _radii(guess).max(), guess[SWEEP]
    reach = 1.25 * radius + 3 + np.abs(guess[BEND]).sum() / 4 + min(spread[CENTRE].max(), radius)
    shape = frame.picture.shape
    pixels, _, stride = near_segment(guess[CENTRE], 1.25 * sweep, reach, shape, _MOST_PIXELS)
    if not len(pixels):
        return None
    step = np.rint(_DETAIL_PX * sweep / np.linalg.norm(sweep)) if sweep.any() else (_DETAIL_PX, 0)
    triples = np.clip([pixels, pixels - step, pixels + step], 0, np.subtract(shape[1::-1], 1))
    columns, rows = triples.astype(int).transpose(2, 0, 1)
    tones = np.array([frame.picture[rows, columns], frame.plate[rows, columns]])
    scales, lights = 1 / tones.mean(axis=(1, 3)).sum(axis=0), _LUMA_CHROMA @ to_light(tones).mT
    detail = lights[:, :1, 0] - lights[:, 1:, 0].mean(axis=1, keepdims=True)
    seen, plate = np.concatenate([lights[:, 0], detail], axis=1) * scales
    change = seen - plate
    grain = np.maximum(6 * np.quantile(change**2, 0.15, axis=1, keepdims=True), _LEAST_NOISE**2)
    noise = grain + frame.doubt[rows[0], columns[0]] ** 2 / 4
    own = _could_be_its(change[:3], plate[:3], grain[:3], scales, colour)
    if own.sum() < 4 * COUNT:
        return None
    pixels, scales = pixels[own], scales[own]
    plate, change, noise = plate[:, own], change[:, own], noise[:, own]
    noise += _BLEED**2 * np.quantile(change**2, 0.9, axis=1, keepdims=True)
    if not is_dim:
        dimming = (change[0] / (plate[0] + 1e-3)).clip(-_DEEPEST_SHADOW, 0)
        shadow = np.sum((dimming * plate[:3]) ** 2, axis=0)
        rest = np.sum((change - dimming * plate)[:3] ** 2, axis=0)
        noise[:3] += shadow * np.exp(-16 * rest / (shadow + 1e-9))
    return _Patch(pixels, stride, scales, plate, change, grain, noise)


def _could_be_its(
    change: Channels, plate: Channels, noise: Channels, scales: np.ndarray, colour: Colour
) -> Bool[np.ndarray, " pixel"]:
    """Whether some cover by the thing explains each pixel. If not, another thing is there."""
    contrast, variance = colour.mean[:, None] * scales - plate, colour.variance[:, None] * scales**2
    covers = np.linspace(0, 1, 17)[:, None, None] ** 2
    spreads = noise + covers**2 * (variance + (_BLEED[:3] * contrast) ** 2)
    return np.sum((change - covers * contrast) ** 2 / spreads, axis=1).min(axis=0) < _FOREIGN**2


def _fit(patch: _Patch, start: Values, guess: Values, spread: Values, colour: Colour) -> StreakFit:
    """By Gauss and Newton. The colours are linear, so each step eliminates them."""
    places, change, plate = patch.pixels.astype(float), patch.change, patch.plate
    bumps = (_bumps(places, start) * patch.scales[:, None]).astype(np.float32)
    values, radius, found = start.copy(), _radii(start).mean(), np.empty((len(places), 1 + COUNT))
    pattern, shading, excess = np.full((4, 1), 0.01), np.full(3, 1e-4), np.full(4, 4.0)
    weights, misses, colours = np.ones(len(places)), change.copy(), np.zeros((4, len(places)))
    for round_ in range(_ROUNDS):
        length, radii = np.linalg.norm(values[SWEEP]), _radii(values)
        instants = int(np.clip(length / 2 + 2, 3, _MOST_INSTANTS))
        edge = max(_EDGE_PX, 0.7 * length / instants, min(spread[0], radius) * 0.6**round_)
        _cover(places, values, instants, edge, radii.min() - edge, radii.max() + edge, found)
        cover, slopes = found[:, 0], found[:, 1:].astype(np.float32)
        variance = patch.noise + pattern * cover
        basis = bumps * cover[:, None].astype(np.float32)
        information, score = np.diag(spread**-2.0), (guess - values) / spread**2
        for channel, target in enumerate(change + cover * plate):
            precision = (weights / variance[channel] / excess[channel]).astype(np.float32)
            if channel < 3:
                weighed = basis.T * precision
                prior = np.full(basis.shape[1], 1 / shading[channel])
                prior[0] = 1 / colour.variance[channel]
                inverse = np.linalg.inv(weighed @ basis + np.diag(prior))
                heights = inverse @ (weighed @ target.astype(np.float32))
                heights += inverse[:, 0] * prior[0] * colour.mean[channel]
                colours[channel] = bumps @ heights.astype(np.float32)
                if round_ > 1:
                    known = np.sum(1 - np.diag(inverse)[1:] * prior[1:])
                    shading[channel] = (heights[1:] @ heights[1:] + 1e-5) / (known + 0.1)
            misses[channel] = target - cover * colours[channel]
            jacobian = (colours[channel] - plate[channel])[:, None].astype(np.float32) * slopes
            information += jacobian.T * precision @ jacobian
            score += misses[channel] * precision @ jacobian
            if channel < 3:
                information -= (shared := weighed @ jacobian).T @ inverse @ shared
        step = np.linalg.solve(information, score)
        values += step / max(1, np.abs(step[SIZE:]).max() / 0.25, np.abs(step[:2]).max() / radius)
        if values[SWEEP] @ guess[SWEEP] < 0:  # A streak looks the same both ways.
            values[SWEEP] *= -1
        weights = (_FREEDOM + 4) / (_FREEDOM + np.sum(misses**2 / variance, axis=0))
        inside = cover / variance**2
        pattern = np.vecdot(inside, weights * misses**2 - patch.noise) / (inside @ cover + 1e-12)
        pattern = pattern.clip(1e-5)[:, None]
        excess = dependence(patch.pixels // patch.stride, misses * np.sqrt(weights / variance))
        if round_ > 3 and np.abs(step[:4]).max() < 0.01 * radius:
            break
    beside, own = cover < 0.1 * cover.max(), ((change - misses) ** 2)[:3].sum(axis=0)
    if beside.all() or not beside.any():
        return StreakFit(values, np.diag(spread**2), 1.0, 0.0, colour)
    doubted = (patch.grain / patch.noise)[0] / np.median((patch.grain / patch.noise)[0])
    left = np.sum(((misses**2 - patch.grain)[:3] * doubted.clip(max=1))[:, beside]).clip(min=0)
    usual = np.median((misses**2)[:3, beside].sum(axis=0)) + _LEAST_NOISE**2
    clearness = np.sqrt(np.median(own[~beside]) / usual)
    lights = colours[:3] / patch.scales
    mean = np.average(lights, axis=1, weights=cover)
    scatter = (lights - mean[:, None]) ** 2 + pattern[:3] / patch.scales**2
    seen = Colour(mean, np.average(scatter, axis=1, weights=cover))
    return StreakFit(
        values, np.linalg.inv(information), left / (left + own.sum()), float(clearness), seen
    )


def _radii(values: Values) -> Float[np.ndarray, " angle"]:
    return np.exp(values[SIZE] + _HARMONICS @ values[SHAPE])


def _bumps(pixels: Float[np.ndarray, "pixel 2"], values: Values) -> Float[np.ndarray, "pixel bump"]:
    """A constant, and smooth bumps on a grid over the streak."""
    length, radius = np.linalg.norm(values[SWEEP]), 1.1 * _radii(values).max()
    x, y = values[SWEEP] / length if length else (1, 0)
    places = (pixels - values[CENTRE]) @ [[x, -y], [y, x]] / (radius + length / 2, radius)
    count = int(np.clip(2 * radius / _BUMP_PX, 1, _BUMPS))
    middles = (2 * np.arange(count) + 1) / count - 1
    along, across = np.exp(-(((places.T[..., None] - middles) * count / 2) ** 2))
    return np.c_[np.ones(len(pixels)), (along[:, :, None] * across[:, None]).reshape(-1, count**2)]


@kernel
def _cover(
    pixels: np.ndarray,
    values: Values,
    instants: int,
    edge: float,
    inner: float,
    outer: float,
    out: np.ndarray,
) -> None:
    """Each pixel's α, and then its slopes by the values. The soft edge lies between two radii."""
    for row in range(len(pixels)):
        own = out[row]
        own[:] = 0
        for instant in range(instants):
            s = (instant + 0.5) / instants - 0.5
            x = pixels[row, 0] - values[0] - s * (values[2] + s * values[4])
            y = pixels[row, 1] - values[1] - s * (values[3] + s * values[5])
            distance = np.sqrt(x * x + y * y) + 1e-9
            if not inner < distance < outer:
                own[0] += (distance <= inner) / instants
                continue
            turn = complex(x / distance, y / distance)
            wave, size, twist = turn, values[6], 0.0
            for at in range(7, len(values), 2):
                wave *= turn
                size += values[at] * wave.real + values[at + 1] * wave.imag
                twist += (at - 3) // 2 * (values[at + 1] * wave.real - values[at] * wave.imag)
            radius = np.exp(size)
            depth = min(max((radius - distance) / edge, -1.0), 1.0)
            own[0] += (0.5 + depth * (0.75 - 0.25 * depth * depth)) / instants
            if abs(depth) < 1:
                rim = 0.75 * (1 - depth * depth) / edge / instants
                twist *= radius / max(distance, radius / 2)
                outwards = rim * turn * complex(1, -twist)
                for at in range(1, 7, 2):
                    own[at] += outwards.real
                    own[at + 1] += outwards.imag
                    outwards *= s
                own[7] += rim * radius
                wave = turn
                for at in range(8, len(own), 2):
                    wave *= turn
                    own[at] += rim * radius * wave.real
                    own[at + 1] += rim * radius * wave.imag
