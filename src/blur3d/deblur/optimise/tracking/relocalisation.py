"""Finding a body by correlation, where it has moved too far for its gradients to tell."""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Float

from blur3d.background.pixels import srgb_to_tone
from blur3d.deblur.model.body import Body
from blur3d.deblur.optimise.context import FitState
from blur3d.deblur.optimise.crops import Crop, render_crops


def best_shift(
    state: FitState,
    body: Body,
    crops: Sequence[Crop],
    centre: Float[np.ndarray, " 3"],
    radius: float,
    rng: np.random.Generator,
) -> Float[np.ndarray, " 3"]:
    """The shift, up to about `radius`, at which the body explains most in all crops.

    It is a random search, four times narrower in each round, over each crop's map of gains.
    """
    layers = render_crops(crops, state, [body]).layers
    maps = [_gains(crop, layer.numpy()) for crop, layer in zip(crops, layers, strict=True)]
    ceiling, best = np.median([gains.max() for gains, _ in maps]), np.zeros(3)
    for deviation in np.geomspace(1, 1 / 40, 4) * radius / 2:
        shifts = best + deviation * np.r_[[[0, 0, 0]], rng.normal(size=(4000, 3))]
        scores = np.zeros(len(shifts))
        for (gains, corner), crop in zip(maps, crops, strict=True):
            pixels = state.views[crop.camera].project(np.r_[[centre], centre + shifts])[0]
            places = ((pixels[1:] - pixels[0]) / crop.scale + corner).astype(np.float32)[None]
            scores += cv2.remap(gains, places, None, cv2.INTER_LINEAR)[0].clip(-ceiling)
        near = 1 - 0.2 * (np.linalg.norm(shifts, axis=1) / radius) ** 2
        best = shifts[(scores.clip(0) * near).argmax()]
    return best


def _gains(crop: Crop, layer: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By how much the squared error falls with the layer at each place, and its own place."""
    left, top, width, height = cv2.boundingRect((layer[..., 3] > 0.05).astype(np.uint8))
    if not width:
        return np.zeros((1, 1), np.float32), np.zeros(2)
    layer = cv2.GaussianBlur(layer, (3, 3), 0)[top : top + height, left : left + width]
    colour, cover = np.sqrt((layer[..., :3] * layer[..., 3:]).clip(0)), layer[..., 3]
    plate = srgb_to_tone(crop.target.behind.numpy())
    change = plate - srgb_to_tone(crop.target.recorded.numpy()[..., :3])

    def matched(picture: np.ndarray, pattern: np.ndarray) -> np.ndarray:
        room = [(height, height), (width, width), (0, 0)][: picture.ndim]
        return cv2.matchTemplate(np.pad(picture, room), pattern, cv2.TM_CCORR)

    parts = [
        matched(np.dstack([change, (change * plate).sum(axis=2)]), 2 * np.dstack([colour, -cover])),
        matched(
            np.dstack([plate, (plate**2).sum(axis=2)]),
            np.dstack([-2 * colour, cover]) * cover[..., None],
        ),
        matched(np.ones_like(plate[..., 0]), (colour**2).sum(axis=2)),
    ]
    return -np.sum(parts, axis=0), np.array([left + width, top + height])
