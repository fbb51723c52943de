"""An image as the caller holds it, and as the blur takes it."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
import PIL.Image

from blur3d.errors import Blur3dError
from blur3d.values import Array, is_tensor, library, size_of

Channels = Literal["first", "last"]

MOST_COLOURS = 4
"""With alpha. A longer axis is more likely a side of the picture than its channels."""

_MODES = ("L", "LA", "RGB", "RGBA", "I;16", "F")


class Opened(NamedTuple):
    pixels: Array
    """An H×W or H×W×C array, or a (…, C, H, W) tensor."""
    restore: Callable[[Array], Any]
    """Gives such pixels the caller's form."""
    has_alpha: bool | None = None
    """None unless the image says."""

    def alpha(self, stated: bool | None) -> bool | None:
        return self.has_alpha if stated is None else stated


def opened(image: Any, channels: Channels | None = None) -> Opened:
    """Refuses an image whose axes seem to be in the other order, unless `channels` states it."""
    if isinstance(image, PIL.Image.Image):
        return _from_pil(image)
    check_channels(channels)
    size, usual = size_of(image), usual_order(image)
    if image.ndim == 2 or channels == usual:
        return Opened(image, lambda pixels: pixels)
    own, other = (-3, -1) if usual == "first" else (-1, -3)
    if channels is None:
        if min(image.shape[own], image.shape[-2]) > MOST_COLOURS and image.shape[own] >= min(size):
            raise Blur3dError(
                f"the image has shape {tuple(image.shape)}, and an array is H×W×C and a tensor "
                '(…, C, H, W); say where its channels are with channels="first" or "last"'
            )
        return Opened(image, lambda pixels: pixels)
    move = library(image).moveaxis
    return Opened(move(image, other, own), lambda pixels: move(pixels, own, other))


def usual_order(image: Array) -> Channels:
    """Where the channels of opened pixels are."""
    return "first" if is_tensor(image) else "last"


def check_channels(channels: object) -> None:
    if channels not in (None, "first", "last"):
        raise Blur3dError(f'channels is "first" or "last", not {channels!r:.60}')


def _from_pil(image: PIL.Image.Image) -> Opened:
    if image.mode not in _MODES:
        raise Blur3dError(f"the image's mode is {image.mode}; convert it to RGB first")

    def restore(pixels: np.ndarray) -> PIL.Image.Image:
        out = PIL.Image.fromarray(pixels)
        out.info = dict(image.info)
        return out

    return Opened(np.asarray(image), restore, image.mode.endswith("A"))
