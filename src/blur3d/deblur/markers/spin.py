"""Whether an object's pictures change when it turns. Those of a plain ball do not."""

import cv2
import numpy as np
import torch
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from blur3d.deblur.model.body import Body, together
from blur3d.deblur.model.cameras import open_space
from blur3d.deblur.rendering.footprint import Taps
from blur3d.deblur.rendering.rasterize import rasterize
from blur3d.deblur.scene.scene import Scene
from blur3d.deblur.viewpoint import Viewpoint

_VIEWS = 6
_FEWEST_PX, _MOST_PX = 4, 40
"""From the centre to the rim. A smaller object shows nothing, and a larger one is shrunk."""
_BAND_PX = 0.8, 3.0
"""Finer patterns are the splats' own grain, and coarser ones shading, which does not turn."""
_LEAST_CONTRAST = 0.008
"""The RMS change of tone when the rim moves by a pixel, about the axis that shows least. A fitted
plain ball has 0.003, and a lettered block 0.035."""
_BEHIND = 0.2


def shows_turn(scene: Scene, body: Body) -> bool:
    return body.radius >= _FEWEST_PX * body.pixel and contrast(scene, body) > _LEAST_CONTRAST


def contrast(scene: Scene, body: Body) -> float:
    names, sums, area = scene.training_cameras, np.zeros((3, 3)), 0.0
    for share in np.linspace(0, 1, _VIEWS):
        view = scene.world.normalised(scene.cameras[names[round(share * (len(names) - 1))]])
        time = torch.tensor(body.frames[round(share * (len(body.frames) - 1))], dtype=torch.float32)
        slopes, covered = _slopes(body, view, time)
        sums, area = sums + slopes @ slopes.T / 3, area + covered
    return float(np.linalg.eigvalsh(sums)[0].clip(min=0) / max(area, 1)) ** 0.5


def _slopes(
    body: Body, view: Viewpoint, time: torch.Tensor
) -> tuple[Float[np.ndarray, "3 n"], float]:
    """How the picture changes with a turn about each of the body's axes, and its area."""
    pose, centre = body.poses(time)[0].double().numpy(), body.centre.double().numpy()
    (pixel,), (depth,) = view.project(body.position(time[None]).double().numpy())
    if depth <= body.radius:
        return np.zeros((3, 1)), 0
    radius = min(body.radius * view.camera.fx / depth, _MOST_PX)
    zoom, side = radius * depth / body.radius / view.camera.fx, int(3 * radius) + 2
    crop = np.c_[zoom * np.eye(3, 2), [*(side / 2 - zoom * pixel), 1]]
    seen = np.eye(4)
    seen[:3] = (
        crop
        @ view.camera.matrix
        @ np.linalg.inv(view.world_from_camera)[:3]
        @ np.r_[pose[:3], np.eye(4)[3:]]
    )

    def layer(rotvec: np.ndarray) -> np.ndarray:
        turn = np.eye(4)
        turn[:3, :3] = Rotation.from_rotvec(rotvec).as_matrix()
        turn[:3, 3] = centre - turn[:3, :3] @ centre
        poses, tap = torch.tensor(seen @ turn).float().view(1, 1, 1, 4, 4), torch.ones(1, 1)
        raster = rasterize(together([body]), poses, Taps(0 * tap, tap), [open_space(side, side)])
        return raster.layers[0].numpy()

    def band(rgba: np.ndarray) -> np.ndarray:
        tones = np.sqrt((rgba[..., :3] + _BEHIND * (1 - rgba[..., 3:])).clip(min=0))
        fine, coarse = (cv2.GaussianBlur(tones, (0, 0), sigma) for sigma in _BAND_PX)
        return (fine - coarse).ravel()

    still = layer(np.zeros(3))
    slopes = [band(layer(axis / radius)) for axis in np.eye(3)] - band(still)
    return slopes, float(still[..., 3].sum())
