"""Eq. 2 as one would write it with PyTorch or OpenCV, for paths that do not turn."""

import cv2
import numpy as np
import torch
from torch.nn.functional import grid_sample

from blur3d import Camera


def grid_sample_loop(
    images: torch.Tensor, depths: torch.Tensor, camera: Camera, positions: torch.Tensor
) -> torch.Tensor:
    """(B, C, H, W) uint8 images, (B, H, W) depths and (B, n, 3) positions."""
    height, width = images.shape[2:]
    x = (torch.arange(width, device=images.device) - camera.cx) / camera.fx * depths
    y = (torch.arange(height, device=images.device)[:, None] - camera.cy) / camera.fy * depths
    sharp, total = images.float(), torch.zeros(images.shape, device=images.device)
    for tx, ty, tz in positions.permute(1, 2, 0)[..., None, None]:
        z = depths + tz
        u = (x + tx) / z * (2 * camera.fx / (width - 1)) + (2 * camera.cx / (width - 1) - 1)
        v = (y + ty) / z * (2 * camera.fy / (height - 1)) + (2 * camera.cy / (height - 1) - 1)
        total += grid_sample(
            sharp, torch.stack([u, v], -1), padding_mode="border", align_corners=True
        )
    return (total / positions.shape[1]).round().to(torch.uint8)


def remap_loop(
    image: np.ndarray, depth: np.ndarray, camera: Camera, positions: np.ndarray
) -> np.ndarray:
    height, width = depth.shape
    x = (np.arange(width, dtype=np.float32) - camera.cx) * depth
    y = (np.arange(height, dtype=np.float32)[:, None] - camera.cy) * depth
    total = np.zeros(image.shape, np.float32)
    for tx, ty, tz in positions.tolist():
        z = depth + tz
        u, v = (x + camera.fx * tx) / z + camera.cx, (y + camera.fy * ty) / z + camera.cy
        cv2.accumulate(
            cv2.remap(image, u, v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE), total
        )
    return cv2.convertScaleAbs(total, alpha=1 / len(positions))
