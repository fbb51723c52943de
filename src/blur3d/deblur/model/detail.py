"""A camera's plate, and the detail that plates lend a new view beyond the static field's."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from jaxtyping import Float, UInt8

from blur3d.deblur.model.picture import SLACK, Images, surface
from blur3d.deblur.rendering.loss import SRGB_LIGHT
from blur3d.deblur.viewpoint import Viewpoint

_COARSE_PX = 1.25
"""Smaller cells hold all the detail that there is."""
_LENDERS = 4
_CROSSOVER_CELLS = 1.5
"""σ of what stays the field's, which knows the usual brightness and shows no passer-by."""
_LONGEST_SIDE = 2**15 - 2
"""That OpenCV can remap."""


class Plate(NamedTuple):
    view: Viewpoint
    picture: UInt8[np.ndarray, "height width 3"]
    disparity: Float[np.ndarray, "height width"]
    gain: Float[np.ndarray, " 3"]

    def resized(self, width: int, height: int) -> Images:
        """With the camera's own brightness taken out."""
        size, nearest = (width, height), cv2.INTER_NEAREST_EXACT
        kind = cv2.INTER_AREA if width < self.view.width else cv2.INTER_CUBIC
        light = cv2.LUT(cv2.resize(self.picture, size, interpolation=kind), SRGB_LIGHT)
        disparity = cv2.resize(self.disparity.astype(np.float32), size, interpolation=nearest)
        return torch.from_numpy(light / self.gain.astype(np.float32)), torch.from_numpy(disparity)


def sharpened(
    view: Viewpoint, static: Images, cell_angle: float, plates: Sequence[Plate]
) -> Images:
    """A camera lends only where its own trusted depth agrees with the view's."""
    finest = max((plate.view.camera.fx for plate in plates), default=0)
    if (
        cell_angle * min(view.camera.fx, finest) < _COARSE_PX
        or max(view.width, view.height) > _LONGEST_SIDE
    ):
        return static
    light, points = static[0].numpy(), surface(view, static[1]).movedim(-1, 0).flatten(1).numpy()
    gaps = [
        np.linalg.norm(plate.view.world_from_camera - view.world_from_camera) for plate in plates
    ]
    shares = 1 / (np.array(gaps) + 1e-6)
    shares -= np.sort(shares)[-_LENDERS - 1] if len(plates) > _LENDERS else 0
    change, total = np.zeros_like(light), np.full(light.shape[:2], 1e-9, np.float32)
    for index in np.flatnonzero(shares > 0).tolist():
        lent, seen = _warped(plates[index], view, points)
        weight = np.float32(shares[index] ** 0.5) * seen
        change += weight[..., None] * (lent - light)
        total += weight
    change /= total[..., None]
    change -= cv2.GaussianBlur(change, (0, 0), _CROSSOVER_CELLS * cell_angle * view.camera.fx)
    return torch.from_numpy((light + change).clip(min=0)), static[1]


def _warped(
    plate: Plate, view: Viewpoint, points: Float[np.ndarray, "3 pixel"]
) -> tuple[np.ndarray, np.ndarray]:
    """The plate's light at these points of a view, and whether it sees them."""
    source = plate.view.scaled(min(view.camera.fx / plate.view.camera.fx, 1))
    light, disparity = (part.numpy() for part in plate.resized(source.width, source.height))
    matrix = source.camera.matrix @ np.linalg.inv(source.world_from_camera)[:3]
    seen = matrix[:, :3].astype(np.float32) @ points + matrix[:, 3:].astype(np.float32)
    x, y, z = seen.reshape(3, view.height, view.width)
    x, y = x / z.clip(min=1e-6), y / z.clip(min=1e-6)
    agrees = np.abs(cv2.remap(disparity, x, y, cv2.INTER_NEAREST) * z - 1) < SLACK - 1
    return cv2.remap(light, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE), agrees
