"""Depth and intrinsics packed as one mask, so that any geometric transform moves both.

Beside its depth each pixel carries its ray (x/z, y/z). After crops, flips, resizes, turns and
padding, the rays that remain tell the new camera. The last plane holds minus the whole picture's
near depth: it keeps a level the same in every crop, and no fill value of a mask is that small a
negative number, so it also marks the pixels that are not padding.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import PIL.Image
from jaxtyping import Float32

from blur3d.augment.transform import Draw, Transform
from blur3d.depth.maps import as_planes, dense_depth, near_depth, of_image
from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera
from blur3d.geometry.distortion import DistortedCamera
from blur3d.synth.apply import checked_depth
from blur3d.synth.warp import Warp
from blur3d.values import Array, is_tensor, library, size_of, to_numpy

PLANES = 4

_GRID = 24
_NEAR_SCALE = -1e-12
_LOOSEST = 0.1  # Of the view. Mild warps pass, and get the nearest camera.


class Carried(NamedTuple):
    """What a carrier holds now."""

    depth: Float32[np.ndarray, "height width"]
    camera: Camera
    near: float
    padding: np.ndarray | None


def pack(
    depth: Array, camera: Camera | None, size: tuple[int, int] | None, axis: int
) -> np.ndarray:
    """The planes lie along `axis`, -3 or -1. `size` is the image's, if not the depth's.

    A clip's maps, one for each frame, keep their leading axis and share one near depth.
    """
    if isinstance(camera, DistortedCamera):
        raise Blur3dError(
            "a packed depth cannot carry a lens's distortion through crops and flips; blur first, "
            "with transform.labelled(image, depth, camera)"
        )
    shape = np.shape(depth)
    frames = 1 if shape[2:] == (1,) else math.prod(shape[:-2])
    depths = to_numpy(checked_depth(depth, frames))
    height, width = size or depths.shape[1:]
    camera = camera or Camera.from_fov(width, height)
    layout = (height, width, PLANES) if axis == -1 else (PLANES, height, width)
    carrier = np.empty((frames, *layout), np.float32)
    planes = np.moveaxis(carrier, axis, 0)
    for plane, own in zip(planes[0], depths, strict=True):
        plane[:] = dense_depth(own, height, width)
    planes[1] = ((np.arange(width) - camera.cx) / camera.fx).astype(np.float32)
    planes[2] = ((np.arange(height)[:, None] - camera.cy) / camera.fy).astype(np.float32)
    planes[3] = _NEAR_SCALE * min(map(near_depth, depths))
    return carrier if frames > 1 else carrier[0]


def unpack(planes: Float32[np.ndarray, "4 height width"]) -> Carried:
    if planes.dtype != np.float32:
        raise Blur3dError(f"the depth became {planes.dtype} on its way; keep it float32")
    if not (real := _real(planes)).any():
        raise Blur3dError("nothing but padding is left of the picture")
    rows, columns = np.flatnonzero(real.any(axis=1)), np.flatnonzero(real.any(axis=0))
    y, x = np.meshgrid(_spread(rows), _spread(columns), indexing="ij")
    y, x = (y, x) if real[y, x].sum() > _GRID else np.nonzero(real)
    y, x = y[real[y, x]], x[real[y, x]]
    camera = _camera_of(np.stack([x, y], axis=1), planes[1:3, y, x].T)
    near = float(np.median(planes[3, y, x])) / _NEAR_SCALE
    if real.all():
        return Carried(planes[0], camera, near, None)
    return Carried(np.where(real, planes[0], 0), camera, near, ~real)


def apply_carried(
    transform: Transform,
    draw: Draw,
    frames: Sequence[Array],
    planes: Float32[np.ndarray, "*frames 4 height width"] | None,
    labels: Array | None,
    boxes: np.ndarray | None = None,
    instances: Array | None = None,
) -> tuple[list[Array], list[Warp]]:
    """One draw on a clip or a lone image. Frames share a carrier and labels or have their own.

    Returns the frames, and each one's warp unless their labels stay.
    """
    if planes is not None:
        planes = planes.reshape(-1, *planes.shape[-3:])
        if len(planes) not in (1, len(frames)):
            raise Blur3dError(f"the depth has {len(planes)} frames and the image {len(frames)}")
    if labels is not None:
        wanted = transform.needs_labels or transform.takes_labels
        labels = as_planes(labels, len(frames), "label map") if wanted else None
    blurred, warps = [], []
    for i, image in enumerate(frames):
        own, options = _unpacked(draw, image, of_image(planes, i))
        options |= {
            "labels": of_image(labels, i),
            "boxes": boxes,
            "instances": instances,
            "frame": i,
        }
        out, warp = transform.apply_and_warp(own, image, **options)
        blurred.append(out)
        warps.append(warp)
    return blurred, [warp for warp in warps if warp]


def moved_maps(warps: Sequence[Warp], maps: Array, carrier: bool = False) -> Array:
    """(…, H, W) masks, or a carrier. A clip's have its frames along their first axis."""

    def moved(warp: Warp, own: Array) -> Array:
        if not carrier:
            return warp.mask(own)
        own = own.clone() if is_tensor(own) else own.copy()
        own[..., 0, :, :] = warp.depth(own[..., 0, :, :])
        return own

    if len(warps) == 1:
        return moved(warps[0], maps)
    if maps.ndim < 3 + carrier or len(maps) != len(warps):
        raise _shared_by_frames("a mask or depth map")
    return library(maps).stack([moved(*pair) for pair in zip(warps, maps, strict=True)])


def only_warp(warps: Sequence[Warp]) -> Warp:
    """For boxes and points, which belong to no one frame of a clip."""
    if len(warps) > 1:
        raise _shared_by_frames("boxes or keypoints")
    return warps[0]


def _shared_by_frames(what: str) -> Blur3dError:
    return Blur3dError(
        f"a rolling shutter skews each frame its own way, so they cannot share {what}; give the "
        "motion no readout, or each frame its own masks and depth"
    )


def _unpacked(draw: Draw, image: Array, planes: np.ndarray | None) -> tuple[Draw, dict[str, Any]]:
    """The draw that holds for this frame, and what its carrier tells a transform."""
    if planes is None:
        return draw, {}
    size = image.size[::-1] if isinstance(image, PIL.Image.Image) else size_of(image)
    if tuple(planes.shape[1:]) != size:
        raise Blur3dError(
            f"the depth is {tuple(planes.shape[1:])} and the image {size}; give the "
            "image's size where you pack the depth"
        )
    if planes.dtype == np.float32 and not (draw and _real(planes).any()):
        return None, {"depth": planes[0]}
    depth, camera, near, padding = unpack(planes)
    return draw, {"depth": depth, "camera": camera, "keep": padding, "near": near}


def _real(planes: np.ndarray) -> np.ndarray:
    return (planes[3] < 0) & (planes[3] > _NEAR_SCALE * 1e9)


def _spread(positions: np.ndarray) -> np.ndarray:
    """At most `_GRID` of them, unevenly, so that they do not beat with a resize's rounding."""
    shares = np.arange(_GRID) * (np.sqrt(5) - 1) / 2 % 1
    return np.unique(positions[(shares * len(positions)).astype(int)])


def _camera_of(pixels: np.ndarray, rays: np.ndarray) -> Camera:
    """Fits ray = A·pixel + b. The focal lengths are A's scale, whatever it flips or turns."""
    design = np.column_stack([pixels, np.ones(len(pixels))])
    fit, _, rank, _ = np.linalg.lstsq(design, rays)
    error = np.abs(design @ fit - rays).max()
    scales = np.linalg.norm(fit[:2], axis=1)
    if rank < 3 or not abs(np.linalg.det(fit[:2])) > 0.1 * scales.prod():
        raise Blur3dError("the crop is too thin to tell its camera; blur before cropping")
    if error > _LOOSEST * np.ptp(rays, axis=0).max() + 2 * scales.max():
        raise Blur3dError(
            "no pinhole camera takes this picture: blur before mirror padding, mosaics or warps"
        )
    centre = np.linalg.solve(fit[:2].T, -fit[2])
    return Camera(1 / scales[0], 1 / scales[1], *centre)
