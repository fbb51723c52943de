"""The point of a body whose path counts as the body's."""

from dataclasses import replace

import cv2
import numpy as np
import torch

from blur3d.deblur.model.body import Body
from blur3d.deblur.model.cameras import CameraBatch, open_space
from blur3d.deblur.optimise.context import FitContext, FitState

_FRAMES, _CAMERAS, _SIDE_PX = 12, 8, 64


@torch.no_grad()
def centred(context: FitContext, state: FitState, body: Body) -> Body:
    """Its centre is the point that the rays through its sharp outlines' centroids pass nearest.

    Unlike the splats' own mean, this does not depend on the side that no camera saw.
    """
    times, eyes, rays = [], [], []
    for time in body.frames[:: len(body.frames) // _FRAMES + 1]:
        centre = body.position(torch.tensor(float(time))).numpy()
        for camera, _ in state.frames_at(context, time, _CAMERAS):
            view = state.views[camera]
            (u, v), depth = view.project(centre)
            if depth < 1.5 * body.radius:
                continue
            half = int(1.6 * body.radius * view.camera.fx / depth) + 1
            view = view.part(u - half, v - half, 2 * half, 2 * half).resized(_SIDE_PX, _SIDE_PX)
            far = open_space(_SIDE_PX, _SIDE_PX)
            (layer,) = CameraBatch.of(view, time).render([body], [far]).layers
            sums = cv2.moments(np.minimum(1.5 * layer[..., 3].numpy(), 1) ** 2)
            if sums["m00"] > 1:
                times.append(float(time))
                eyes.append(view.position)
                rays.append(view.directions(np.array([sums["m10"], sums["m01"]]) / sums["m00"]))
    if not times:
        return body
    unit = np.array(rays) / np.linalg.norm(rays, axis=1, keepdims=True)
    across, point = np.eye(3) - unit[:, :, None] * unit[:, None], body.centre
    for _ in range(3):
        maps = body.maps(point[None], torch.tensor(times))[:, 0].numpy()
        slopes, misses = across @ maps[..., :3], across @ (eyes - maps[..., 3])[..., None]
        rows = np.r_[slopes.reshape(-1, 3), 0.05 * np.eye(3)]
        point = torch.tensor(
            np.linalg.lstsq(rows, np.r_[misses.ravel(), 0.05 * point.numpy()])[0]
        ).float()
    return replace(body, centre=point)
