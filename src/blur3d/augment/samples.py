"""The images of a call one by one: their blur as a batch, their warp and their flow."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from blur3d.augment.batch import Batch
from blur3d.augment.streams import loader_worker
from blur3d.depth.maps import of_image
from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera
from blur3d.synth.apply import render
from blur3d.synth.exposure import Encoding
from blur3d.synth.noise import Noise
from blur3d.synth.objects import Flow
from blur3d.synth.warp import Warp
from blur3d.values import Array, beside, is_tensor, library, size_of, to_numpy


class Sample(NamedTuple):
    """One image that is to be blurred, with all that belongs to it."""

    draw: Any
    """Of the kind that its transform makes."""
    image: Array
    camera: Camera
    depth: Array | None
    labels: Array | None
    boxes: np.ndarray | None
    instances: Array | None
    keep: Array | None
    near: float | None
    encoding: Encoding
    frame: int
    """Its place among the images that share its draw."""
    offset: float
    exposure: Any = None
    """Its `CameraExposure`, once that is planned. A flat kernel has none."""
    flow: Flow | None = None
    """That of the objects that move by themselves."""


def samples_of(batch: Batch) -> list[Sample]:
    """One for each image that is to be blurred."""
    return [
        Sample(
            draw,
            batch.images[i],
            camera,
            of_image(batch.depths, i),
            of_image(batch.labels, i),
            batch.boxes,
            batch.instances,
            of_image(batch.keeps, i),
            batch.near,
            batch.encoding,
            frame,
            batch.offset,
        )
        for i, draw, camera, frame in zip(*batch[:4], strict=True)
    ]


def rendered(
    samples: list[Sample],
    noises: list[Noise | None],
    with_depth: bool,
) -> Sequence[Array]:
    """Planned samples as one batch, so that a GPU runs a single kernel."""
    first, flows = samples[0], [sample.flow for sample in samples]
    if moving := [flow for flow in flows if flow is not None]:
        flows = [np.zeros_like(moving[0]) if flow is None else flow for flow in flows]
    keeps = _stacked([sample.keep for sample in samples])
    tensor = is_tensor(first.image)
    blurred = render(
        _stacked([sample.image for sample in samples]) if tensor else first.image,
        _stacked([sample.depth for sample in samples]) if with_depth or moving else None,
        _stacked(flows),
        [sample.exposure for sample in samples],
        first.encoding,
        noises,
        None if keeps is None else to_numpy(keeps) != 0,
        threads(),
    )
    return blurred if tensor else [blurred]


def _stacked(parts: Sequence[Array | None]) -> Array | None:
    if parts[0] is None:
        return None
    return parts[0][None] if len(parts) == 1 else library(parts[0]).stack(list(parts))


def count_of(image: Array) -> int:
    """How many images there are."""
    size_of(image)
    return math.prod(image.shape[:-3]) if is_tensor(image) else 1


def threads() -> int | None:
    """A data loader has a worker for each core already."""
    return 1 if loader_worker() else None


def warp_of(sample: Sample) -> Warp:
    if sample.exposure is None:
        raise Blur3dError("a flat kernel has no flow; blur with MotionBlur or DepthBlur")
    size = size_of(sample.image)
    return Warp.of(sample.exposure, size, sample.depth, sample.flow, sample.keep)


def flow_of(samples: list[Sample], image: Array) -> Array:
    _check_alone(image)
    still = np.zeros((*size_of(image), 2), np.float32)
    return beside(warp_of(samples[0]).flow if samples else still, image)


def flow_on_card(warp: Warp | None, image: Array) -> Array:
    _check_alone(image)
    return warp.flow if warp else library(image).zeros(*size_of(image), 2, device=image.device)


def _check_alone(image: Array) -> None:
    if (count := count_of(image)) != 1:
        raise Blur3dError(f"a flow belongs to one image, not {count}")
