"""Blurring a batch of tensors: with the twin if it needs gradients, else with a fast kernel."""

from collections.abc import Sequence
from importlib.util import find_spec

import numpy as np
import torch
from jaxtyping import Bool, Float, Shaped
from torch import Tensor
from torch.nn.functional import interpolate

from blur3d.depth.maps import SMALLEST, check_aspect, nearest_known
from blur3d.synth import reference
from blur3d.synth.arrays import blur_array
from blur3d.synth.exposure import Encoding, Exposure
from blur3d.synth.noise import Noise
from blur3d.values import Array, beside, from_unit, to_numpy, to_unit


def blur_tensor(
    image: Tensor,
    depths: Array,
    exposures: Sequence[Exposure],
    encoding: Encoding,
    noises: Sequence[Noise | None],
    keeps: Bool[np.ndarray, "_ height width"] | None,
    threads: int | None,
) -> Tensor:
    if not exposures:
        return image.clone()
    images = image.as_subclass(Tensor).reshape(len(exposures), -1, *image.shape[-2:])
    wants_gradients = torch.is_grad_enabled() and any(
        getattr(values, "requires_grad", False) for values in (image, depths)
    )
    if wants_gradients or fused(image):
        out = _on_device(images, depths, exposures, encoding, noises, keeps, wants_gradients)
    else:
        out = torch.empty_like(images)
        for i, (exposure, noise) in enumerate(zip(exposures, noises, strict=True)):
            pixels, depth = (
                to_numpy(images[i]).transpose(1, 2, 0),
                to_numpy(depths[i % len(depths)]),
            )
            keep = None if keeps is None else keeps[i % len(keeps)]
            blurred = blur_array(pixels, depth, exposure, encoding, noise, keep, threads)
            out[i] = torch.from_numpy(blurred).permute(2, 0, 1)
    return out.reshape(image.shape).as_subclass(type(image))


def fused(image: Tensor) -> bool:
    """Whether the Triton kernels can take it. Other tensors pass through the CPU's."""
    return image.is_cuda and find_spec("triton") is not None


def _on_device(
    sharp: Shaped[Tensor, "batch channels height width"],
    depths: Array,
    exposures: Sequence[Exposure],
    encoding: Encoding,
    noises: Sequence[Noise | None],
    keeps: Bool[np.ndarray, "_ height width"] | None,
    wants_gradients: bool,
) -> Shaped[Tensor, "batch channels height width"]:
    count, channels, height, width = sharp.shape
    precision = torch.float64 if wants_gradients and sharp.dtype == torch.float64 else torch.float32
    depths = beside(depths, sharp).as_subclass(Tensor).to(precision)
    inverse = _dense_inverse(depths, height, width).expand(count, -1, -1)
    images = sharp if sharp.dtype == torch.uint8 and not wants_gradients else to_unit(sharp)
    if keeps is not None:
        behind = _nearest(~keeps | keeps.all(axis=(1, 2), keepdims=True), sharp)
        images, inverse = _picked(images, behind[:, None]), _picked(inverse, behind)

    if wants_gradients:
        jobs = zip(images, inverse, exposures, strict=True)
        out = torch.stack([_twin(*job, encoding) for job in jobs])
    else:
        from blur3d.synth.gpu import blur

        out = blur(images, inverse, exposures, encoding.under(exposures[0]))
    if any(noises):
        colours, cover = to_unit(out).tensor_split([channels - encoding.alpha], dim=1)
        pairs = zip(noises, colours, strict=True)
        colours = torch.stack([noise.add_to(own, encoding.srgb) for noise, own in pairs if noise])
        out = torch.cat([colours, cover], dim=1)
    if keeps is not None:
        out = torch.where(beside(keeps, out)[:, None], to_unit(sharp), to_unit(out))
    return out if out.dtype == sharp.dtype else from_unit(out, sharp)


def _twin(image: Tensor, inverse: Tensor, exposure: Exposure, encoding: Encoding) -> Tensor:
    count = exposure.reach(image.shape[2], image.shape[1], inverse.max().item()).samples
    poses = (
        exposure.knots if exposure.samples else exposure.path.at((np.arange(count) + 0.5) / count)
    )
    rotations, positions = (
        beside(v, image).to(image.dtype) for v in (poses.rotations, poses.positions)
    )
    if not exposure.physical:
        return reference.paper(image, inverse, exposure.camera, rotations, positions)
    return reference.physical(
        image, inverse, exposure.camera, rotations, positions, encoding.srgb, encoding.alpha
    )


def _dense_inverse(
    depths: Float[Tensor, "batch rows columns"], height: int, width: int
) -> Float[Tensor, "batch height width"]:
    """`blur3d.depth.maps.dense_depth`, inverted, on the device and differentiable."""
    check_aspect(depths.shape[1:], height, width)
    if not depths.min() > SMALLEST:
        depths = _picked(depths, _nearest(to_numpy(depths > SMALLEST), depths))
    if depths.shape[1:] == (height, width):
        return 1 / depths
    mode = "bilinear" if depths[0].numel() < height * width else "nearest-exact"
    return interpolate(1 / depths[:, None], (height, width), mode=mode)[:, 0]


def _nearest(known: Bool[np.ndarray, "batch height width"], like: Tensor) -> Tensor:
    return beside(np.stack([nearest_known(plane) for plane in known]), like)


def _picked(planes: Tensor, pixels: Tensor) -> Tensor:
    return planes.flatten(-2).take_along_dim(pixels.flatten(-2), dim=-1).view(planes.shape)
