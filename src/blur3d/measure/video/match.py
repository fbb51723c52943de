"""Finding a sprite in a frame: a search over places, and a fit of its whole pose."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float, Int

from blur3d.measure.video import smear
from blur3d.measure.video.samples import dependence
from blur3d.measure.video.smear import GAIN, POSITION, SLIP, WARP
from blur3d.measure.video.sprite import relief_of
from blur3d.measure.video.view import LEAST_NOISE, REACH, FrameLayers, Pose, Sprite, SpriteView

_MOST_SHIFTS, _SEARCHED = 16, 150
"""A search takes at most so many steps to each side, and compares about so many pixels."""
_BARE = 0.6
"""A faint sprite fits the bare plate too, so a place must leave under this share of its misses."""
_FEWEST_PIXELS, _STEPS = 60, 5
_SHADES, _SHADE = 5, 0.3
"""The light on the sprite varies as a quadric, with this spread of each term."""
_SECTORS = 6


@dataclass(frozen=True)
class PoseFit:
    view: SpriteView
    covariance: Float[np.ndarray, "4 4"]
    """Of the position and the sweep."""
    misfit: float
    """The shift of the sprite, in cells, that would leave as large a miss."""


def search(
    sprite: Sprite, layers: FrameLayers, pose: Pose, window: float, reach: float, is_solid: bool
) -> tuple[Float[np.ndarray, "place 2"], Float[np.ndarray, " place"]]:
    """Places within reach of a pose's, and the logarithm of the misfit at each."""
    view, shifts = SpriteView.of(layers, pose, window, relief_of(sprite)), _disc(reach)
    misfits, bare = _misfits(
        view.layer(sprite), view.pixels, view.areas * view.fading, shifts, layers
    )
    faintness = 0 if is_solid else (misfits - bare - np.log(_BARE)).clip(0)
    return pose[POSITION] + shifts, misfits + 2 * faintness


def rivalry(
    sprite: Sprite, view: SpriteView, before: FrameLayers, origin: np.ndarray, window: float
) -> float:
    """The forward-backward check: the view's own pixels are sought in the frame before.

    Returns the logarithm of their misfit at `origin`, over the least one elsewhere. Above 0, the
    view more likely shows another limb, which was there already.
    """
    cover = view.layer(sprite)[:, 3:].clip(0, 1)
    look, step = np.c_[view.change + cover * view.plate, cover], origin - view.pose[POSITION]
    shifts = _disc(np.linalg.norm(step) / 2 + 2 * window) + np.rint(step / 2).astype(int)
    weights, gaps = view.areas * view.fading * cover[:, 0], np.linalg.norm(shifts - step, axis=1)
    misfits, _ = _misfits(look, view.pixels, weights, shifts, before)
    is_origin = gaps < window / 2 + gaps.min()
    return float(misfits[is_origin].min() - misfits[~is_origin].min())


def _disc(reach: float) -> Int[np.ndarray, "shift 2"]:
    stride = 1 + int(reach / _MOST_SHIFTS)
    steps = np.arange(-(reach // stride), reach // stride + 1, dtype=int) * stride
    shifts = np.column_stack([np.tile(steps, len(steps)), np.repeat(steps, len(steps))])
    return shifts[np.vecdot(shifts, shifts) <= reach**2]


def _misfits(
    layer: np.ndarray,
    pixels: np.ndarray,
    weights: np.ndarray,
    shifts: np.ndarray,
    frame: FrameLayers,
) -> Float[np.ndarray, "2 shift"]:
    """The logarithms of the mean miss at each shift: of a layer, and of the bare plate."""
    stride, sums = len(pixels) // _SEARCHED + 1, np.zeros((len(shifts), 2))
    layer, pixels, weights = (each[::stride].copy() for each in (layer, pixels, weights))
    pictures = frame.light, frame.plate, frame.scales
    smear.shifted_misfits(layer, pixels, weights, shifts, *pictures, sums)
    return np.log(sums / (weights.sum() + 1e-9) + 2 * LEAST_NOISE).T


def best_apart(places: np.ndarray, costs: np.ndarray, gap: float, most: int) -> list[int]:
    """The best places that are at least a gap from each other."""
    costs, best = costs.copy(), list[int]()
    while len(best) < most and np.isfinite(costs.min()):
        best.append(int(costs.argmin()))
        costs[np.sum((places - places[best[-1]]) ** 2, axis=1) < gap**2] = np.inf
    return best


def fit_pose(
    sprite: Sprite, view: SpriteView, guess: Pose, spread: Float[np.ndarray, " 12"]
) -> PoseFit | None:
    """By Gauss and Newton from the view's pose. None if it lies outside the frame.

    The prior is Gaussian about `guess`, with spreads in the order of `smear.slopes`.
    """
    if len(view.pixels) < _FEWEST_PIXELS:
        return None
    x, y = view.offsets.T / REACH
    bumps, shades = np.column_stack([x, y, x * y, x * x, y * y]), np.zeros(_SHADES)
    precisions, excess = np.r_[spread, [_SHADE] * _SHADES] ** -2.0, 0.0
    for _ in range(_STEPS):
        pose, layer = view.pose.copy(), view.layer(sprite)
        misses, jacobian = view.change - view.changed(layer), np.zeros((len(x), 3, len(precisions)))
        smear.slopes(sprite, *view.exposure, view.plate, jacobian)
        jacobian[..., GAIN] = layer[:, :3] / view.gains
        jacobian[..., -_SHADES:] = jacobian[..., GAIN, None] * bumps[:, None]
        roots, usual = np.sqrt(view.trusted(misses) * view.fading)[:, None], view.usual(misses)
        excess = excess or dependence(view.pixels // view.stride, (misses * roots).T).mean()
        roots /= np.sqrt(usual / 3 * excess) * view.stride
        rows = (jacobian * roots[..., None]).reshape(misses.size, -1)
        sides = (misses * roots).ravel()
        information, warp = rows.T @ rows + np.diag(precisions), pose[WARP].reshape(2, 2)
        offs = (pose - guess)[:6], strains(guess, pose), (pose - guess)[SLIP], shades
        step = np.linalg.solve(information, sides @ rows - np.concatenate(offs) * precisions)
        turn, scale, stretch, shear = step[6:10]
        strain = np.array([[scale + stretch, shear - turn], [shear + turn, scale - stretch]])
        pose[:6] += step[:6]
        pose[WARP] = (warp + strain @ warp + strain @ strain @ warp / 2).ravel()
        pose[SLIP], shades = pose[SLIP] + step[10:12], shades + step[12:]
        view = replace(view, pose=pose, gains=(pose[GAIN] + bumps @ shades).clip(0.2)[:, None])
        if np.abs(step[POSITION]).max() < 0.06:
            break
    near = view.areas * view.fading
    signal = near * view.weights @ np.square(jacobian[..., POSITION]).sum(axis=(1, 2))
    covariance = np.linalg.inv(information) + _jackknife(
        view, rows, sides - rows @ step, information
    )
    return PoseFit(view, covariance[:4, :4], np.sqrt(usual * near.sum() / (signal + 1e-12)))


def strains(first: Pose, second: Pose) -> Float[np.ndarray, " 4"]:
    """The turn, scale and two shears from one pose's warp to another's."""
    (a, b), (c, d) = second[WARP].reshape(2, 2) @ np.linalg.inv(first[WARP].reshape(2, 2))
    similar = complex(a + d, c - b) / 2
    shear = complex(a - d, b + c) / 2 / similar
    return np.array([np.angle(similar), np.log(abs(similar)), shear.real, shear.imag])


def _jackknife(
    view: SpriteView, rows: np.ndarray, sides: np.ndarray, information: np.ndarray
) -> np.ndarray:
    """The covariance that shows when each sector of the view is left out in turn.

    Skin, cloth and other limbs do not move as one sprite, which errs by far more than noise does.
    """
    sectors = np.floor(np.arctan2(*view.offsets.T) / (2 * np.pi) * _SECTORS).repeat(3) % _SECTORS
    parts = ((rows[sectors == sector], sides[sectors == sector]) for sector in range(_SECTORS))
    moves = np.array([np.linalg.solve(information - a.T @ a, b @ a) for a, b in parts])
    return moves.T @ moves
