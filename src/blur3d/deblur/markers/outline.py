"""An object's outline in a picture, with the corners that the fit has rounded off."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float
from scipy.ndimage import binary_erosion, gaussian_filter

from blur3d.deblur.model.cameras import CameraBatch, open_space
from blur3d.deblur.scene.scene import Scene
from blur3d.deblur.viewpoint import Viewpoint

# Lengths are in the cameras' pixels on the object.
_REACH, _SIDE, _SAMPLES_A_PIXEL = 2, 16, 6
_BLUR, _SURROUNDINGS = 0.7, 1.5
"""Deviations: of a blur that outweighs a corner's rounding, and of what shows its angle."""
_SHARPEST = 0.1
"""Of a full turn."""
_PULL = 20
"""Pixels that a corner is worth, for each full turn by which it is sharper."""


def on_outline(
    scene: Scene, number: int, view: Viewpoint, pixel: Float[np.ndarray, " 2"], time: float
) -> Float[np.ndarray, " 2"]:
    """The nearest corner or point of an object's outline; the pixel itself if none is near.

    BlurModel leaves an outline as opaque as the share of its surroundings that the object fills: a
    half at a straight edge, and a quarter at the tip of a right angle.
    """
    body, count = scene.movers.bodies[number], float(scene.clock.counts(time))
    (depth,) = view.project(scene.objects[number].position([time]))[1]
    step = body.pixel * scene.world.scale * view.camera.fx / abs(depth) / _SAMPLES_A_PIXEL
    side = _SIDE * _SAMPLES_A_PIXEL
    left, top = pixel + 0.5 - step * side / 2
    patch = scene.world.normalised(view).part(left, top, side, side)
    patch = replace(patch, camera=patch.camera.scaled(1 / step, 1 / step))
    (layer,) = CameraBatch.of(patch, count).render([body], [open_space(side, side)]).layers
    opacity = gaussian_filter(layer[..., 3].numpy(), _BLUR * _SAMPLES_A_PIXEL)
    filled = gaussian_filter((opacity > 0.5).astype(float), _SURROUNDINGS * _SAMPLES_A_PIXEL)
    inside = opacity > filled.clip(_SHARPEST, 0.5)
    outline = inside & ~binary_erosion(inside, border_value=1)
    offsets = np.argwhere(outline)[:, ::-1] - (side - 1) / 2
    gaps = np.linalg.norm(offsets, axis=1) / _SAMPLES_A_PIXEL
    if not (gaps <= _REACH).any():
        return pixel
    costs = np.where(gaps <= _REACH, gaps + _PULL * filled[outline], np.inf)
    return pixel + step * offsets[costs.argmin()]
