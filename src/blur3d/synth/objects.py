"""Moving objects, as a field of each pixel's own travel over the exposure."""

import math
from collections.abc import Mapping
from functools import cache

import numpy as np
from jaxtyping import Float32, Shaped
from numpy.typing import ArrayLike

from blur3d.compiling import kernel
from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera
from blur3d.synth.card import on_card, require
from blur3d.synth.exposure import Encoding, nearness
from blur3d.synth.light import to_light
from blur3d.synth.matrices import MAX_STREAK_PX
from blur3d.values import Array, is_tensor, library, to_numpy

Flow = Float32[np.ndarray, "height width 2"]
Travel = Mapping[int, ArrayLike] | Mapping[str, ArrayLike]

PARTING_PX = 2
"""Neighbours whose flows differ by more are of two things."""
TINGE = 0.1
"""The share of the nearer thing's colour from which a pixel follows it."""


def object_flow(instances: np.ndarray, travel: Travel, depth: np.ndarray, camera: Camera) -> Flow:
    """The flow of objects that each travel steadily, from half before the sharp view to half after.

    `travel` is by the numbers in `instances`, in the camera's axes and the dense depth's unit.
    """
    if instances.shape != depth.shape:
        raise Blur3dError(f"the instance map is {instances.shape} and the image {depth.shape}")
    flow = np.zeros((*depth.shape, 2), np.float32)
    for number, step in steps_of(travel).items():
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
    flow = np.ascontiguousarray(flow, np.float32).view()
    flow.flags.writeable = False  # Else Numba compiles for both kinds.
    _find_partings(flow.reshape(height, -1), parted := np.empty((2, height, width), bool))
    below, right = np.flatnonzero(parted[0]), np.flatnonzero(parted[1])
    pairs = np.concatenate(
        [below, below + width, right, right + 1, below + width, below, right + 1, right]
    ).reshape(2, -1)
    speeds = np.abs(flow.reshape(-1, 2).take(pairs, axis=0))
    inverse = 0.0 if depth is None else 1 / depth.ravel()[pairs].astype(float)
    order = nearness(inverse, (speeds[..., 0] + speeds[..., 1]).astype(float))
    pixels, neighbours = pairs.compress(order[1] > order[0], axis=1)

    places = pixels + np.array([[-1], [0], [2]]) * (neighbours - pixels)
    colours = image.reshape(height * width, -1).take(places, axis=0, mode="clip")
    if colours.dtype == np.uint8 and not encoding.alpha:  # A table is quicker.
        behind, own, beyond = _byte_light(encoding).take(colours)
    else:
        behind, own, beyond = to_light(colours, encoding)
    contrast = beyond - behind
    share = ((own - behind) * contrast).sum(axis=1) / ((contrast**2).sum(axis=1) + 1e-3)
    pixels, first = np.unique(pixels[tinged := share > TINGE], return_index=True)
    return pixels, neighbours[tinged][first]


@cache
def _byte_light(encoding: Encoding) -> np.ndarray:
    return to_light(np.arange(256, dtype=np.uint8)[None, :, None], encoding).ravel()


@kernel
def _find_partings(flow: np.ndarray, parted: np.ndarray) -> None:
    """Whether each pixel parts from the one below it, and from the one on its right."""
    _, height, width = parted.shape
    for y in range(height):
        for axis in range(2):
            own, other = flow[y], flow[y, 2:] if axis else flow[min(y + 1, height - 1)]
            parted[axis, y, width - 1] = False
            for x in range(width - axis):
                across, down = np.uintp(2 * x), np.uintp(2 * x + 1)
                parted[axis, y, x] = (abs(own[across] - other[across]) > PARTING_PX) | (
                    abs(own[down] - other[down]) > PARTING_PX
                )


def checked_flow(flow: Array, count: int, size: tuple[int, int]) -> Float32[Array, "_ h w 2"]:
    """One field for all of `count` images or one for each. Its two planes come last or first.

    One that is on a card stays there.
    """
    given: Array = flow.detach() if is_tensor(flow) else flow
    values: Array = given if on_card(given) else to_numpy(given)
    if values.shape[-3:] == (2, *size) and values.shape[-3:] != (*size, 2):
        values = library(values).moveaxis(values, -3, -1)
    if values.shape[-3:] != (*size, 2) or math.prod(values.shape[:-3]) not in (1, count):
        raise Blur3dError(
            f"the flow has shape {tuple(np.shape(given))}; give {size[0]}×{size[1]}×2, as the "
            "image is, in pixels along x and y"
        )
    if is_tensor(values):
        require(values.abs() <= MAX_STREAK_PX, f"the flow is NaN or over {MAX_STREAK_PX:,} pixels")
        return values.float().reshape(-1, *size, 2)
    values = values.astype(np.float32, copy=False).reshape(-1, *size, 2)
    if not (longest := max(values.max(), -values.min())) <= MAX_STREAK_PX:
        raise Blur3dError(
            f"the flow reaches {longest:,.0f} pixels and the limit is {MAX_STREAK_PX:,}; set what "
            "is unknown to 0"
        )
    return values


def steps_of(travel: Travel) -> dict[int, np.ndarray]:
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
