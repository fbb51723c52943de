"""The point of a body whose path counts as the body's, from the centroids of its silhouettes."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
import torch
from jaxtyping import Float

from blur3d.deblur.model.body import Body
from blur3d.deblur.model.cameras import CameraBatch, open_space
from blur3d.deblur.viewpoint import Viewpoint
from blur3d.threads import spread

_FRAMES, _CAMERAS, _SIDE_PX = 12, 8, 64


class CentroidRays:
    """The rays through the centroids of a body's sharp silhouettes, in some frames and views."""

    def __init__(self, body: Body, views: Sequence[Viewpoint]):
        self._body, views = body, views[:: -(-len(views) // _CAMERAS)]
        self._times = torch.tensor(body.frames[:: len(body.frames) // _FRAMES + 1]).float()
        self._eyes = np.array([view.position for view in views])
        rays = np.array(spread(lambda t: [_ray(body, view, t) for view in views], self._times))
        self._seen = np.isfinite(rays).all(axis=-1)
        self._across = np.nan_to_num(np.eye(3) - rays[..., :, None] * rays[..., None, :])

    def centred(self) -> Body:
        """The body with its centre where the rays pass nearest.

        Unlike the splats' own mean, that does not depend on the side that no camera saw.
        """
        point = self._body.centre
        for _ in range(3):
            maps = self._body.maps(point[None], self._times).numpy()
            rows = np.r_[(self._across @ maps[..., :3]).reshape(-1, 3), 0.05 * np.eye(3)]
            misses = self._across @ (self._eyes - maps[..., 3])[..., None]
            wanted = np.r_[misses.ravel(), 0.05 * point.numpy()]
            point = torch.tensor(np.linalg.lstsq(rows, wanted)[0]).float()
        return replace(self._body, centre=point)

    def drift(self) -> float:
        """The RMS speed, along one axis and in a frame, at which the rays move past the centre.

        A thing that turns or bends has no one centre, and its speed is uncertain by this much.
        """
        places = self._body.position(self._times).numpy()[:, None]
        misses = (self._across @ (self._eyes - places)[..., None])[..., 0]
        rates = np.diff(misses, axis=0) / np.diff(self._times.numpy())[:, None, None]
        both = self._seen[1:] & self._seen[:-1]
        return float(np.sqrt(np.square(rates[both]).sum() / max(2 * both.sum(), 1)))


def _ray(body: Body, view: Viewpoint, time: torch.Tensor) -> Float[np.ndarray, " 3"]:
    """Of unit length, or NaN if the body is not before the camera."""
    (u, v), depth = view.project(body.position(time).numpy())
    if depth < 1.5 * body.radius:
        return np.full(3, np.nan)
    half = int(1.6 * body.radius * view.camera.fx / depth) + 1
    view = view.part(u - half, v - half, 2 * half, 2 * half).resized(_SIDE_PX, _SIDE_PX)
    raster = CameraBatch.of(view, float(time)).render([body], [open_space(_SIDE_PX, _SIDE_PX)])
    sums = cv2.moments(np.minimum(1.5 * raster.layers[0][..., 3].numpy(), 1) ** 2)
    if sums["m00"] <= 1:
        return np.full(3, np.nan)
    ray = view.directions(np.array([sums["m10"], sums["m01"]]) / sums["m00"])
    return ray / np.linalg.norm(ray)
