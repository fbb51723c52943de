"""The sharp look of a point's surroundings, fitted to the blurred frames that show it."""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Float

from blur3d.background.pixels import gaussian
from blur3d.measure.video import smear
from blur3d.measure.video.view import REACH, Sprite, SpriteView

_SMOOTH = np.array([0.02, 0.02, 0.02, 0.004])
_MASKED = np.array([0.004, 0.004, 0.004, 0.002])
"""The weights of two priors on the sprite's channels: that it is smooth, and that it lies where the
frames differ from their plates. One pixel's squared miss in tones weighs 1."""
_STEPS = 6
_RIM_CELLS = 2.5
"""How far in from its outline a limb's surface faces the camera."""


def first_sprite(views: Sequence[SpriteView], window: float, is_solid: bool) -> Sprite:
    """The views' own colours, still blurred. A solid one is opaque all over."""
    inside = _inside(views, window, is_solid)
    colours = _spread(views, window, [view.plate + view.change for view in views], masked=True)
    return np.dstack([colours * inside[..., None], inside])


def fit_sprite(
    sprite: Sprite,
    views: Sequence[SpriteView],
    shares: Sequence[float],
    window: float,
    is_solid: bool,
) -> Sprite:
    """Some steps of conjugate gradients from a sprite. Each view counts by its share.

    The result is softened, most where pixels are sparse, or its noise would pass for texture.
    """
    sprite, inside = sprite.clip(0, (4, 4, 4, 1)), _inside(views, window, is_solid)
    holds = _MASKED * np.dstack([1 - inside] * 3 + [np.ones_like(inside)])

    def prior(sprite: Sprite) -> Sprite:
        return holds * sprite - _SMOOTH * cv2.Laplacian(sprite, -1, borderType=cv2.BORDER_REPLICATE)

    slope, usual, weights = -prior(sprite), np.diag(_MASKED + _SMOOTH), []
    slope[..., 3] += _MASKED[3] * inside
    for view, share in zip(views, shares, strict=True):
        misses = view.change - view.changed(view.layer(sprite))
        weights.append(share * view.trusted(misses)[:, None])
        view.pull(weights[-1] * misses, slope)
        rows = np.c_[np.ones(len(misses)), view.plate]
        moments = rows.T @ (weights[-1] * rows) / view.areas.sum()
        usual += np.diag([*[moments[0, 0]] * 3, np.trace(moments[1:, 1:])])
        usual[3, :3] = usual[:3, 3] = usual[3, :3] - moments[0, 1:]
    conditioner, direction, before = np.linalg.inv(usual), np.zeros_like(sprite), 1.0
    for _ in range(_STEPS):
        size = np.vdot(slope, descent := slope @ conditioner)
        direction, before = descent + size / before * direction, size + 1e-30
        bent = prior(direction)
        for view, own in zip(views, weights, strict=True):
            view.pull(own * view.changed(view.layer(direction)), bent)
        step = size / (np.vdot(direction, bent) + 1e-30)
        sprite, slope = sprite + step * direction, slope - step * bent
    radii = np.hypot(*(np.indices(inside.shape) - len(inside) // 2)) / window
    return sprite + (2 * radii - 1).clip(0.3, 1)[..., None] * (gaussian(sprite, 1) - sprite)


def relief_of(sprite: Sprite) -> Float[np.ndarray, "side side"]:
    """How much nearer the camera it is than at its middle, if it is rounded off at its outline."""
    depths = 2 * gaussian(sprite[..., 3].clip(0, 1), _RIM_CELLS) - 1
    heights = gaussian(np.sqrt(depths.clip(0.01)), 1)
    return heights - heights[len(heights) // 2, len(heights) // 2]


def _inside(
    views: Sequence[SpriteView], window: float, is_solid: bool
) -> Float[np.ndarray, "side side"]:
    masks = [np.ones((len(v.mask), 1)) if is_solid else v.mask[:, None] for v in views]
    return _spread(views, window, masks, masked=False)[..., 0] ** 2


def _spread(
    views: Sequence[SpriteView], window: float, values: Sequence[np.ndarray], *, masked: bool
) -> Float[np.ndarray, "side side 3"]:
    """The mean of the pixels' values in each cell, carried on past those that are seen."""
    side = 2 * round((REACH + 1) * window) + 1
    sums = np.zeros((side, side, 4))
    for view, own in zip(views, values, strict=True):
        rows = np.ones((len(own), 4))
        rows[:, :3] = own
        smear.gather(rows * (view.mask[:, None] + 0.01) if masked else rows, *view.exposure, sums)
    sums = gaussian(sums, 1) + 1e-3 * gaussian(sums, window / 2) + 1e-12
    return sums[..., :3] / sums[..., 3:]
