"""Blurring a batch of tensors: with the twin if it needs gradients, else with a fast kernel."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float, Shaped
from torch import Tensor
from torch.nn.functional import interpolate

from blur3d.depth.maps import SMALLEST, check_aspect, nearest_known, of_image
from blur3d.synth import reference
from blur3d.synth.arrays import blur_array
from blur3d.synth.batch import ExposureBatch, NoiseBatch
from blur3d.synth.card import on_card, wants_gradients
from blur3d.synth.cpu import turning
from blur3d.synth.exposure import MAX_SAMPLES, CameraExposure, Encoding, samples_for
from blur3d.synth.lamps import Lamps, find_lamps
from blur3d.synth.noise import Noise
from blur3d.synth.objects import fringes
from blur3d.values import Array, beside, from_unit, to_numpy, to_unit

_REUSED_BYTES = 1 << 25
"""The allocator takes anything larger fresh from the system, at a page fault for every 4 kB."""


def blur_tensor(
    image: Tensor,
    depths: Array | None,
    flows: Float[Array, "_ height width 2"] | None,
    exposures: Sequence[CameraExposure],
    encoding: Encoding,
    noises: Sequence[Noise | None],
    keeps: Bool[Array, "_ height width"] | None,
    threads: int | None,
) -> Tensor:
    if not exposures:
        return image.clone()
    images = image.as_subclass(Tensor).reshape(len(exposures), -1, *image.shape[-2:])
    if on_card(image, depths):
        from blur3d.synth import gpu

        batch, noise = ExposureBatch.of(exposures), NoiseBatch.of(noises)
        out = gpu.blur(images, depths, flows, keeps, batch, encoding, noise)
        return out.reshape(image.shape).as_subclass(type(image))
    flows, keeps = (None if maps is None else to_numpy(maps) for maps in (flows, keeps))
    if wants_gradients(image, depths):
        out = _with_twin(images, depths, flows, exposures, encoding, noises, keeps)
    else:
        out = torch.empty_like(images)
        for i, (exposure, own) in enumerate(zip(exposures, noises, strict=True)):
            plain = flows is None and keeps is None and own is None
            if plain and not encoding.alpha and _suits_planes(images[i], exposure):
                turning.blur_planes(
                    to_numpy(images[i]), exposure, encoding, out[i].numpy(), threads
                )
                continue
            pixels = _interleaved(to_numpy(images[i]))
            depth = None if depths is None else to_numpy(of_image(depths, i))
            flow, keep = of_image(flows, i), of_image(keeps, i)
            blurred = blur_array(pixels, depth, flow, exposure, encoding, own, keep, threads)
            _write_planes(blurred, out[i])
    return out.reshape(image.shape).as_subclass(type(image))


def _suits_planes(image: Tensor, exposure: CameraExposure) -> bool:
    """A large copy is slow, and a turn under a global shutter blurs each plane alike."""
    floats = image.dtype == torch.float32 and image.is_cpu and image.is_contiguous()
    turns = exposure.splats and not (exposure.path.travels or exposure.path.readout)
    return floats and len(image) == 3 and turns and image.nbytes > _REUSED_BYTES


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


def _with_twin(
    sharp: Shaped[Tensor, "batch channels height width"],
    depths: Array | None,
    flows: Float[np.ndarray, "_ height width 2"] | None,
    exposures: Sequence[CameraExposure],
    encoding: Encoding,
    noises: Sequence[Noise | None],
    keeps: Bool[np.ndarray, "_ height width"] | None,
) -> Shaped[Tensor, "batch channels height width"]:
    count, channels, height, width = sharp.shape
    precision = torch.float64 if sharp.dtype == torch.float64 else torch.float32
    if depths is None:
        inverse = sharp.new_zeros(count, height, width, dtype=precision)
    else:
        depths = beside(depths, sharp).as_subclass(Tensor).to(precision)
        inverse = _dense_inverse(depths, height, width).expand(count, -1, -1)
    images = to_unit(sharp)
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

    jobs = zip(images, inverse, fields, exposures, lamps, strict=True)
    out = torch.stack([_twin(*job, encoding) for job in jobs])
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
    shades = (255 * images[:, :colours].detach().amin(dim=1).clip(0, 1)).round().byte()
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
