"""LPIPS (Zhang et al. 2018) with VGG-16, as a map so that it can be averaged over a region."""

from importlib.resources import files
from pathlib import Path

import numpy as np
from jaxtyping import Float

from blur3d.deblur.metrics.images import DistanceMap, Picture
from blur3d.errors import Blur3dError

VGG_MODEL = "timm/vgg16.tv_in1k"
"""torchvision's ImageNet weights, on which LPIPS was calibrated."""

_BLOCKS = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class LpipsUnavailable(Blur3dError):
    """The network's weights are neither on this machine nor to be downloaded."""


def load_lpips(weights: Path | None = None) -> DistanceMap:
    """Loads VGG-16 from a safetensors file, or else from Hugging Face's cache or hub (550 MB)."""
    import torch
    from safetensors import SafetensorError, safe_open
    from torch.nn.functional import conv2d, interpolate, max_pool2d, normalize

    weights = weights or _fetch()
    try:
        with safe_open(weights, "pt") as file:
            layers = {
                index: [file.get_tensor(f"features.{index}.{part}") for part in ("weight", "bias")]
                for block in _BLOCKS
                for index in block
            }
    except (SafetensorError, OSError):
        raise LpipsUnavailable(
            f"{weights} does not hold VGG-16; LPIPS needs model.safetensors of {VGG_MODEL}"
        ) from None
    with files("torchmetrics").joinpath("functional/image/lpips_models/vgg.pth").open("rb") as file:
        heads = torch.load(file, map_location="cpu", weights_only=True)

    def distance(image: Picture, truth: Picture) -> Float[np.ndarray, "height width"]:
        pair = torch.from_numpy((np.stack([image, truth]) - _MEAN) / _DEVIATION)
        features = pair.float().permute(0, 3, 1, 2)
        total = torch.zeros(image.shape[:2])
        for level, block in enumerate(_BLOCKS):
            features = max_pool2d(features, 2) if level else features
            for index in block:
                weight, bias = layers[index]
                features = conv2d(features, weight, bias, padding=1).relu_()
            difference = normalize(features, dim=1, eps=1e-10).diff(dim=0).square_()
            weighted = conv2d(difference, heads[f"lin{level}.model.1.weight"])
            total += interpolate(weighted, image.shape[:2], mode="bilinear")[0, 0]
        return total.numpy()

    return distance


def _fetch() -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(VGG_MODEL, "model.safetensors")
    if isinstance(cached, str):
        return Path(cached)
    try:
        return Path(hf_hub_download(VGG_MODEL, "model.safetensors"))
    except (OSError, RuntimeError) as error:
        raise LpipsUnavailable(
            f"LPIPS needs {VGG_MODEL} (550 MB) from Hugging Face, which could not be downloaded "
            f"({type(error).__name__}); try again online"
        ) from None
