"""A transform's checked inputs, and their blur on a card as one batch."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from blur3d.geometry.camera import Camera
from blur3d.synth.batch import ExposureBatch, NoiseBatch
from blur3d.synth.card import sent
from blur3d.synth.exposure import CameraExposure, Encoding
from blur3d.values import Array, library, type_name


class Batch(NamedTuple):
    """The images of one call. The lists are of those to blur, and the maps of all or of each."""

    places: list[int]
    draws: list[Any]
    cameras: list[Camera]
    frames: list[int]
    images: Array
    depths: Array | None
    labels: Array | None
    keeps: Array | None
    boxes: np.ndarray | None
    instances: Array | None
    near: float | None
    encoding: Encoding
    offset: float

    def chosen(self, maps: Array | None) -> Array:
        """On the images' device: the maps of those to blur, or the one that they share."""
        if maps is None:
            return None
        maps = sent(maps, self.images)
        if len(maps) in (1, len(self.places)):
            return maps
        return _signed(maps)[sent(np.array(self.places), maps)].view(maps.dtype)


class CardPlan(NamedTuple):
    """For the images of a `Batch` that are to be blurred."""

    exposures: ExposureBatch
    exposure_of: Callable[[int], CameraExposure]
    depths: Array | None
    noise: NoiseBatch | None
    flows: Array | None = None

    @classmethod
    def of(
        cls,
        exposures: Sequence[CameraExposure],
        depths: Array | None,
        noise: NoiseBatch | None,
    ) -> "CardPlan":
        return cls(ExposureBatch.of(exposures), exposures.__getitem__, depths, noise)


def blurred_on_card(batch: Batch, plan: CardPlan | None) -> Array:
    """All of the images, as (batch, C, H, W). Without a plan, none is blurred."""
    from blur3d.synth import gpu

    torch = library(batch.images)
    if plan is None:
        return batch.images.clone(memory_format=torch.contiguous_format)
    keeps = None if batch.keeps is None else batch.chosen(batch.keeps != 0)
    blurred = gpu.blur(
        batch.chosen(batch.images),
        plan.depths,
        plan.flows,
        keeps,
        plan.exposures,
        batch.encoding,
        plan.noise,
    )
    if len(batch.places) == len(batch.images):
        return blurred.contiguous()
    out = batch.images.clone(memory_format=torch.contiguous_format)
    _signed(out)[sent(np.array(batch.places), out)] = _signed(blurred)
    return out


def _signed(values: Array) -> Array:
    """PyTorch cannot index uint16 on every device."""
    return values.view(library(values).int16) if type_name(values) == "uint16" else values
