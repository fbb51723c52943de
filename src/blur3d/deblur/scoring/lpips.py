"""LPIPS (Zhang et al. 2018) with VGG-16, as a map so that it can be averaged over a region."""

import warnings
from pathlib import Path

import numpy as np
from jaxtyping import Float

from blur3d.deblur.scoring.images import DistanceMap, Picture
from blur3d.errors import Blur3dError

VGG_MODEL = "timm/vgg16.tv_in1k"
"""torchvision's ImageNet weights, on which LPIPS was calibrated."""


class LpipsUnavailable(Blur3dError):
    """The network's weights are neither on this machine nor to be downloaded."""


def load_lpips(weights: Path | None = None) -> DistanceMap:
    """Loads VGG-16 from a safetensors file, or else from Hugging Face's cache or hub (550 MB)."""
    import lpips
    import torch
    from safetensors import SafetensorError, safe_open

    weights = weights or _fetch()
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # Of torchvision's API.
        # A random trunk, since lpips would download a pickle of the same weights.
        model = lpips.LPIPS(net="vgg", spatial=True, pnet_rand=True, verbose=False)
    try:
        with safe_open(weights, "pt") as file:
            model.net.load_state_dict(
                {
                    name: file.get_tensor("features." + name.partition(".")[2])
                    for name in model.net.state_dict()
                }
            )
    except (SafetensorError, OSError, RuntimeError):
        raise LpipsUnavailable(
            f"{weights} does not hold VGG-16; LPIPS needs model.safetensors of {VGG_MODEL}"
        ) from None

    @torch.inference_mode()
    def distance(image: Picture, truth: Picture) -> Float[np.ndarray, "height width"]:
        pair = torch.from_numpy(np.stack([image, truth])).float().permute(0, 3, 1, 2)
        return model(*pair.split(1), normalize=True)[0, 0].numpy()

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
