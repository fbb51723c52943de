"""Moving objects, as a field of each pixel's own travel over the exposure."""

from collections.abc import Mapping

import numpy as np
from jaxtyping import Float32, Shaped
from numpy.typing import ArrayLike

from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera
from blur3d.synth.exposure import MAX_STREAK_PX, Encoding, nearness
from blur3d.synth.light import to_light
from blur3d.values import Array, to_numpy

Flow = Float32[np.ndarray, "height width 2"]
Travel = Mapping[int, ArrayLike] | Mapping[str, ArrayLike]

_PARTING_PX = 2
"""Neighbours whose flows differ by more are of two things."""
_TINGE = 0.1
"""The share of the nearer thing's colour from which a pixel follows it."""


def object_flow(instances: np.ndarray, travel: Travel, depth: np.ndarray, camera: Camera) -> Flow:
    """The flow of objects that each travel steadily, from half before the sharp view to half after.

    `travel` is by the numbers in `instances`, in the camera's axes and the dense depth's unit.
    """
    if instances.shape != depth.shape:
        raise Blur3dError(f"the instance map is {instances.shape} and the image {depth.shape}")
    flow = np.zeros((*depth.shape, 2), np.float32)
    for number, step in _steps(travel).items():
        y, x = np.nonzero(instances == number)
        if not len(y):
            raise Blur3dError(f"the travel names object {number}, and the instance map has none")
        if abs(step[2]) > (nearest := depth[y, x].min()):
            raise Blur3dError(
                f"object {number} travels {abs(step[2]):.3g} along z and is "
                f"{nearest:.3g} away; are both in the same unit?"
            )
        flow[y, x] = travel_flow(np.column_stack([x, y]), depth[y, x], step, camera)
    return flow


def travel_flow(
    pixels: np.ndarray, depth: np.ndarray, step: np.ndarray, camera: Camera
) -> np.ndarray:
    """How far points at these pixels and depths move in the picture."""
    rays, half = camera.rays(pixels), step / depth[:, None] / 2
    return camera.project(rays + half) - camera.project(rays - half)


def fringes(
    image: Shaped[np.ndarray, "height width channels"],
    depth: np.ndarray | None,
    flow: Flow,
    encoding: Encoding,
) -> tuple[np.ndarray, np.ndarray]:
    """The flat indices of pixels that must move with a neighbour, and of those neighbours.

    A pixel behind an edge often holds some of the nearer thing's colour. If it moved with its own
    surface, that colour would leave a ghost of the edge there.
    """
    height, width = image.shape[:2]
    sides = []
    for axis, step in enumerate((width, 1)):
        change = np.abs(np.diff(flow, axis=axis))
        y, x = np.nonzero(np.maximum(change[..., 0], change[..., 1]) > _PARTING_PX)
        sides += [(y * width + x, y * width + x + step), (y * width + x + step, y * width + x)]
    pixels, neighbours = np.concatenate(sides, axis=1)

    def order(at: np.ndarray) -> np.ndarray:
        inverse = 0.0 if depth is None else 1 / depth.ravel()[at].astype(float)
        return nearness(inverse, np.abs(flow.reshape(-1, 2)[at]).sum(axis=1).astype(float))

    def light(steps: int) -> np.ndarray:
        at = (pixels + steps * (neighbours - pixels)).clip(0, height * width - 1)
        return to_light(image.reshape(height * width, 1, -1)[at], encoding)[:, 0]

    behind = light(-1)
    contrast = light(2) - behind
    share = ((light(0) - behind) * contrast).sum(axis=1) / ((contrast**2).sum(axis=1) + 1e-3)
    tinged = (share > _TINGE) & (order(neighbours) > order(pixels))
    pixels, first = np.unique(pixels[tinged], return_index=True)
    return pixels, neighbours[tinged][first]


def checked_flow(flow: Array, count: int, size: tuple[int, int]) -> Float32[np.ndarray, "_ h w 2"]:
    """One field for all of `count` images or one for each. Its two planes come last or first."""
    given = values = to_numpy(flow)
    if values.shape[-3:] == (2, *size) and values.shape[-3:] != (*size, 2):
        values = np.moveaxis(values, -3, -1)
    if values.shape[-3:] != (*size, 2) or values[..., 0, 0, 0].size not in (1, count):
        raise Blur3dError(
            f"the flow has shape {given.shape}; give {size[0]}×{size[1]}×2, as the image is, in "
            "pixels along x and y"
        )
    values = values.astype(np.float32, copy=False).reshape(-1, *size, 2)
    if not (longest := max(values.max(), -values.min())) <= MAX_STREAK_PX:
        raise Blur3dError(
            f"the flow reaches {longest:,.0f} pixels and the limit is {MAX_STREAK_PX:,}; set what "
            "is unknown to 0"
        )
    return values


def _steps(travel: Travel) -> dict[int, np.ndarray]:
    try:
        steps = {int(number): np.array(step, float) for number, step in travel.items()}
    except (AttributeError, TypeError, ValueError):
        steps = {0: np.empty(0)}
    if not all(step.shape == (3,) and np.isfinite(step).all() for step in steps.values()):
        raise Blur3dError(
            f'the travel gives x, y and z for each object, as {{"1": [0.2, 0, 0]}}; '
            f"not {travel!r:.60}"
        )
    return steps
