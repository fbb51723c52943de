"""What an image's numbers mean. Where the image cannot tell, the caller has to."""

import math

from blur3d.errors import Blur3dError
from blur3d.synth.card import on_card, require
from blur3d.synth.exposure import MAX_CHANNELS, Encoding
from blur3d.values import Array, is_tensor, to_numpy, to_unit, white

_OVERSHOOT = 0.3  # Bicubic resizing leaves floats a little outside 0..1.


def encoding_of(
    image: Array, physical: bool, noisy: bool, linear: bool, alpha: bool | None
) -> Encoding:
    """Refuses an image that the blur would misread.

    The paper's model only averages, so without noise it takes numbers of any range and meaning.
    """
    channels = 1 if image.ndim == 2 else image.shape[-3 if is_tensor(image) else 2]
    if channels > MAX_CHANNELS:
        raise Blur3dError(
            f"the image has {channels} channels and the limit is {MAX_CHANNELS}; an array is H×W×C "
            "and a tensor (…, C, H, W)"
        )
    filled, interpreted = 0 not in image.shape, physical or noisy
    if (full := white(image)) == 1 and filled:
        _check_range(image, interpreted and not linear)
    if alpha is None:
        alpha = channels in (2, 4)
        if alpha and interpreted and filled:
            alpha = _is_opacity(image[..., -1, :, :] if is_tensor(image) else image[..., -1])
    return Encoding(float(full), not linear, bool(alpha))


def _check_range(image: Array, srgb: bool) -> None:
    if is_tensor(image) and image.is_cpu and not on_card(image):  # NumPy is quicker there.
        image = to_numpy(image)
    ends = image.aminmax() if is_tensor(image) else (image.min(), image.max())
    if on_card(image):
        low, high = ends
        require((high - low).isfinite(), "the image holds NaN or infinity")
        if srgb:
            require(
                (low >= -_OVERSHOOT) & (high <= 1 + _OVERSHOOT),
                "the image's floats leave 0..1; blur before normalising, or pass linear=True",
            )
        return
    low, high = (end.item() for end in ends)
    if not math.isfinite(high - low):
        raise Blur3dError("the image holds NaN or infinity")
    if srgb and not -_OVERSHOOT <= low <= high <= 1 + _OVERSHOOT:
        normalised = low < -_OVERSHOOT * max(high / 10, 1)
        raise Blur3dError(
            f"the image's floats run from {low:.3g} to {high:.3g}, and sRGB lies in 0..1; "
            f"{'blur before normalising' if normalised else 'divide them by their white, as 255'}"
            ", or pass linear=True if they are linear light"
        )


def _is_opacity(channel: Array) -> bool:
    """Only an even channel needs no telling: a mask looks just like a cut-out's opacity."""
    values = to_unit(channel)
    if values.min() == values.max():  # Either reading gives the same colours, unless it is 0.
        return bool(values.max() > 0)
    raise Blur3dError(
        "the image's last channel may or may not be opacity; pass alpha=False if it is a mask or "
        "a band such as infrared or depth, else alpha=True"
    )
