"""Blurring a batch of tensors: with the twin if it needs gradients, else with a fast kernel."""

import math
from collections.abc import Sequence
from importlib.util import find_spec

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float, Shaped
from torch import Tensor
from torch.nn.functional import interpolate

from blur3d.depth.maps import SMALLEST, check_aspect, nearest_known, of_image
from blur3d.synth import reference
from blur3d.synth.arrays import blur_array
from blur3d.synth.exposure import MAX_SAMPLES, CameraExposure, Encoding, samples_for
from blur3d.synth.lamps import Lamps, find_lamps
from blur3d.synth.noise import Noise
from blur3d.synth.objects import fringes
from blur3d.values import Array, beside, from_unit, to_numpy, to_unit


def blur_tensor(
    image: Tensor,
    depths: Array | None,
    flows: Float[np.ndarray, "_ height width 2"] | None,
    exposures: Sequence[CameraExposure],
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
    if wants_gradients or (fused(image) and flows is None):
        out = _on_device(images, depths, flows, exposures, encoding, noises, keeps, wants_gradients)
    else:
        out = torch.empty_like(images)
        for i, (exposure, noise) in enumerate(zip(exposures, noises, strict=True)):
            pixels = _interleaved(to_numpy(images[i]))
            depth = None if depths is None else to_numpy(of_image(depths, i))
            flow, keep = of_image(flows, i), of_image(keeps, i)
            blurred = blur_array(pixels, depth, flow, exposure, encoding, noise, keep, threads)
            _write_planes(blurred, out[i])
    return out.reshape(image.shape).as_subclass(type(image))


def fused(image: Tensor) -> bool:
    """Whether the Triton kernels can take it. Other tensors pass through the CPU's."""
    return image.is_cuda and find_spec("triton") is not None


def _interleaved(planes: np.ndarray) -> np.ndarray:
    """OpenCV reorders colours several times faster than a strided copy does."""
    if len(planes) in (3, 4) and planes.flags.c_contiguous and planes.dtype != np.float16:
        return cv2.merge(list(planes))
    return planes.transpose(1, 2, 0)


def _write_planes(pixels: np.ndarray, out: Tensor) -> None:
    quick = len(out) in (3, 4) and out.is_cpu and out.is_contiguous()
    if quick and out.dtype in (torch.uint8, torch.float32):
        cv2.split(pixels, list(out.numpy()))
    else:
        out.copy_(torch.from_numpy(pixels).permute(2, 0, 1))


def _on_device(
    sharp: Shaped[Tensor, "batch channels height width"],
    depths: Array | None,
    flows: Float[np.ndarray, "_ height width 2"] | None,
    exposures: Sequence[CameraExposure],
    encoding: Encoding,
    noises: Sequence[Noise | None],
    keeps: Bool[np.ndarray, "_ height width"] | None,
    wants_gradients: bool,
) -> Shaped[Tensor, "batch channels height width"]:
    count, channels, height, width = sharp.shape
    precision = torch.float64 if wants_gradients and sharp.dtype == torch.float64 else torch.float32
    if depths is None:
        inverse = sharp.new_zeros(count, height, width, dtype=precision)
    else:
        depths = beside(depths, sharp).as_subclass(Tensor).to(precision)
        inverse = _dense_inverse(depths, height, width).expand(count, -1, -1)
    images = sharp if sharp.dtype == torch.uint8 and not wants_gradients else to_unit(sharp)
    if keeps is not None:
        behind = _nearest(~keeps | keeps.all(axis=(1, 2), keepdims=True), sharp)
        images, inverse = _picked(images, behind[:, None]), _picked(inverse, behind)
    fields: Sequence[Tensor | None] = [None] * count
    if flows is not None:
        planes = beside(flows, sharp).to(precision).expand(count, -1, -1, -1).movedim(-1, 1)
        fields = (
            (planes if keeps is None else _picked(planes, behind[:, None])).movedim(1, -1).unbind()
        )
    lamps = _lamps(images, encoding) if exposures[0].lamps else [None] * count

    if wants_gradients:
        jobs = zip(images, inverse, fields, exposures, lamps, strict=True)
        out = torch.stack([_twin(*job, encoding) for job in jobs])
    else:
        from blur3d.synth.gpu import blur

        out = blur(images, inverse, exposures, encoding.under(exposures[0]), lamps)
    if any(noises):
        colours, cover = to_unit(out).tensor_split([channels - encoding.alpha], dim=1)
        pairs = zip(noises, colours, strict=True)
        colours = torch.stack([noise.add_to(own, encoding.srgb) for noise, own in pairs if noise])
        out = torch.cat([colours, cover], dim=1)
    if keeps is not None:
        out = torch.where(beside(keeps, out)[:, None], to_unit(sharp), to_unit(out))
    return out if out.dtype == sharp.dtype else from_unit(out, sharp)


def _lamps(images: Tensor, encoding: Encoding) -> list[Lamps | None]:
    """They are found on the CPU, in one byte a pixel: its darkest colour."""
    colours = 3 if images.shape[1] >= 3 else 1
    shades = images[:, :colours].detach().amin(dim=1)
    if shades.dtype != torch.uint8:
        shades = (255 * shades.clip(0, 1)).round().byte()
    found = (
        find_lamps(shade[..., None], encoding._replace(white=255)) for shade in to_numpy(shades)
    )
    return [lamps and lamps._replace(colours=colours) for lamps in found]


def _twin(
    image: Tensor,
    inverse: Tensor,
    flow: Tensor | None,
    exposure: CameraExposure,
    lamps: Lamps | None,
    encoding: Encoding,
) -> Tensor:
    channels, height, width = image.shape
    count = samples_for(exposure.reach(width, height, inverse.max().item()))
    count += 0 if flow is None else math.ceil(flow.abs().max())
    rows = np.arange(height if exposure.path.readout else 1)
    times = exposure.path.instants(exposure.shares(min(count, MAX_SAMPLES))[:, None], rows, height)
    distinct, places = np.unique(times, return_inverse=True)
    poses, gain = exposure.path.at(distinct), None
    rotations, positions, moments = (
        beside(values[places.reshape(times.shape)], image).to(image.dtype)
        for values in (poses.rotations, poses.positions, exposure.moments(distinct))
    )
    scene = image, inverse, exposure.camera, rotations, positions
    if not exposure.physical:
        return reference.paper(*scene, exposure.mirrors)
    if lamps:
        lamps.brighten(gains := np.ones((height, width, channels), np.float32), 0, 0)
        gain = beside(gains, image).permute(2, 0, 1)
    if flow is None:
        return reference.physical(*scene, encoding.srgb, encoding.alpha, gain, exposure.mirrors)
    with np.errstate(divide="ignore"):
        pixels, depth = to_numpy(image).transpose(1, 2, 0), 1 / to_numpy(inverse)
    followers, leaders = fringes(pixels, depth, to_numpy(flow), encoding._replace(white=1))
    (source := np.arange(height * width))[followers] = leaders
    inverse, flow = (m.flatten(0, 1)[beside(source, m)].view(m.shape) for m in (inverse, flow))
    scene = image, inverse, exposure.camera, rotations, positions
    return reference.moving(
        *scene, flow, moments, encoding.srgb, encoding.alpha, gain, exposure.mirrors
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
