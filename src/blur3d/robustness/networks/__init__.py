"""The paper's three networks, and a depth network for small runs."""

from typing import Any

import torch

from blur3d.errors import Blur3dError
from blur3d.robustness.networks.base import Net
from blur3d.robustness.networks.monodepth import MonoDepth
from blur3d.robustness.networks.segmenters import DeepLab, SegFormer
from blur3d.robustness.settings import Network


def build(network: Network, classes: int, config: dict[str, Any] | None = None) -> Net:
    """A new network. A pretrained backbone is downloaded on first use."""
    net: Net
    try:
        if network.task == "depth":
            net = MonoDepth(network)
        elif network.architecture == "segformer":
            net = SegFormer(network, classes, config)
        else:
            net = DeepLab(network, classes)
    except Blur3dError:
        raise
    except (OSError, RuntimeError, ValueError) as error:
        raise Blur3dError(
            f"cannot load the backbone {network.backbone} ({str(error).splitlines()[0]}); check "
            "the name and the connection, or give another with --backbone"
        ) from None
    return net.to(memory_format=torch.channels_last)
