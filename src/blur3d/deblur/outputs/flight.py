"""A smooth, closed camera path that stays where the rig's cameras stand."""

import numpy as np

from blur3d.deblur.scene.scene import Scene
from blur3d.deblur.viewpoint import Viewpoint
from blur3d.geometry.camera import Camera

_WIDEST_GAP = np.radians(100)
"""A rig with no wider gap between neighbours is circled."""


def fly_through(scene: Scene, count: int) -> list[Viewpoint]:
    """Views of the scene's centre: round a ring of cameras, or to and fro along an arc of them."""
    views, up = list(scene.cameras.values()), scene.up
    first = views[0]
    side = np.cross(first.rotation[:, 2], up)
    side = side if np.linalg.norm(side) > 1e-6 else first.rotation[:, 0]
    side = side / np.linalg.norm(side)
    axes = np.array([side, np.cross(up, side), up])
    x, y, heights = axes @ np.transpose([view.position - scene.centre for view in views])
    angles = np.sort(np.arctan2(y, x))
    gaps = np.diff(angles, append=angles[0] + 2 * np.pi)
    phase = 2 * np.pi * np.arange(count) / count
    if gaps.max() < _WIDEST_GAP:
        turns = np.arctan2(y[0], x[0]) + phase
    else:
        start = angles[(gaps.argmax() + 1) % len(angles)]
        turns = start + (2 * np.pi - gaps.max()) * (0.5 + 0.4 * np.sin(phase))
    low, high = np.quantile(heights, [0.25, 0.75])
    rises = low + (high - low) * (0.5 + 0.5 * np.cos(phase))
    radius = max(float(np.median(np.hypot(x, y))), 1e-3 * scene.distance)
    offsets = np.column_stack([radius * np.cos(turns), radius * np.sin(turns), rises]) @ axes
    camera = Camera.centred(first.width, first.height, first.camera.fy)
    return [
        Viewpoint(camera, _looking_back(scene.centre, offset, up), first.width, first.height)
        for offset in offsets
    ]


def _looking_back(centre: np.ndarray, offset: np.ndarray, up: np.ndarray) -> np.ndarray:
    ahead = -offset / np.linalg.norm(offset)
    right = np.cross(ahead, up)
    right /= np.linalg.norm(right)
    pose = np.eye(4)
    pose[:3] = np.column_stack([right, np.cross(ahead, right), ahead, centre + offset])
    return pose
