"""The GPU back end: one fused Triton kernel for a whole batch, between two colour passes.

Nothing here reads a value back from the card, or does anything once for each image.
"""

import numpy as np
import torch
from jaxtyping import Bool, Float, Shaped
from torch import Tensor

from blur3d.synth.batch import ExposureBatch, NoiseBatch
from blur3d.synth.card import sent
from blur3d.synth.exposure import Encoding
from blur3d.synth.gpu import objects
from blur3d.synth.gpu.holes import dense_inverse, nearest_known, picked
from blur3d.synth.gpu.lamps import brighten
from blur3d.synth.gpu.pixels import blocks, decode, develop
from blur3d.synth.gpu.plan import check_turns, plan_of, poses_of
from blur3d.synth.gpu.tiles import expose
from blur3d.values import Array, from_unit, to_unit


def blur(
    sharp: Shaped[Tensor, "batch channels height width"],
    depths: Float[Array, "_ rows columns"] | None,
    flows: Float[Array, "_ height width 2"] | None,
    keeps: Bool[Array, "_ height width"] | None,
    batch: ExposureBatch,
    given: Encoding,
    noise: NoiseBatch | None,
) -> Shaped[Tensor, "batch channels height width"]:
    """The maps are one for all images or one for each. Memory does not grow with the samples."""
    count, channels, height, width = sharp.shape
    check_turns(batch, width, height)
    encoding = given if batch.physical else Encoding(given.white, False, False)
    images = (sharp if sharp.dtype == torch.uint8 else to_unit(sharp).float()).contiguous()
    white = 255.0 if images.dtype == torch.uint8 else 1.0
    colour = height, width, channels, white, encoding.srgb, encoding.alpha

    with torch.cuda.device_of(images):
        light = images.new_empty(images.shape, dtype=torch.float32)
        if depths is None:
            inverse = light.new_zeros(count, height, width)
        else:
            inverse = dense_inverse(sent(depths, light), height, width).expand(count, -1, -1)
        if flows is not None:
            flows = sent(flows, light).float().movedim(-1, 1).expand(count, -1, -1, -1)
        if keeps is not None:  # What is kept must not smear over the rest.
            keeps = sent(keeps, light)[:, None]
            behind = nearest_known(~keeps[:, 0])
            images, inverse = picked(images, behind[:, None]), picked(inverse, behind)
            flows = None if flows is None else picked(flows, behind[:, None])

        decode[blocks(images)](images, light, *colour)
        surfaces = movers = light  # The kernel reads them only if something moves.
        if flows is not None:
            surfaces = objects.with_fringes(light, inverse, flows)
            inverse, movers = surfaces[:, 0], objects.foremost(surfaces)
        if batch.lamps and encoding.srgb:
            brighten(light, images)

        inverse = inverse.contiguous()
        poses = poses_of(batch, inverse)
        plan = plan_of(batch, poses, inverse, None if flows is None else surfaces[:, 1:])
        mean = light.new_empty(count, channels + 2 * batch.physical, height + 2, width + 2)
        turns = bool(batch.matrices[..., :3].any())
        slides = depths is not None and bool(batch.matrices[..., 3].any())
        expose[(plan[..., 0].numel(),)](
            light, inverse, surfaces, movers, poses, plan, mean, poses.shape[-2], height, width,
            channels, batch.physical, batch.samples is None, turns, slides,
            bool(batch.readouts.any()), bool(batch.lenses), flows is not None,
        )  # fmt: skip

        out, levels, seeds = torch.empty_like(images), light, light
        if noise:
            levels, seeds = sent(noise.levels.astype(np.float32), out), sent(noise.seeds, out)
        noisy = channels - given.alpha if noise else 0
        develop[blocks(images)](
            mean, out, levels, seeds, *colour, batch.physical, noisy, given.srgb
        )
    if keeps is not None:
        out = torch.where(keeps, to_unit(sharp), to_unit(out))
    return out if out.dtype == sharp.dtype else from_unit(out, sharp)
