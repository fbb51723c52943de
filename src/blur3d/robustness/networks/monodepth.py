"""A depth network together with the pose network that trains it."""

from collections.abc import Iterator
from typing import Any

import timm
import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional

from blur3d.errors import Blur3dError
from blur3d.robustness.networks.base import Images, Net
from blur3d.robustness.networks.litemono import (
    Decoder,
    Disparity,
    LiteMono,
    inverse_depth,
    standardised,
)
from blur3d.robustness.settings import Network


class MonoDepth(Net):
    """Images to inverse depth. Only training uses `pose`."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        if any(side % 16 or side < 32 for side in network.size):
            raise Blur3dError(f"Lite-Mono's sides are multiples of 16 from 32, not {network.size}")
        self.depth = (
            LiteMono(network.size[0], unit_mean=network.quick_start)
            if network.architecture == "litemono"
            else ResNetMono(network)
        )
        self.pose = PoseNet(network)

    def forward(self, images: Images) -> Float[Tensor, "batch 1 height width"]:
        return inverse_depth(self.depth(images)[0])

    def backbone_parameters(self) -> Iterator[nn.Parameter]:
        yield from self.pose.encoder.parameters()
        if isinstance(self.depth, ResNetMono):
            yield from self.depth.encoder.parameters()


class ResNetMono(nn.Module):
    """Lite-Mono's decoder on an ImageNet ResNet, for data too scarce to teach an encoder."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        encoder: Any = timm.create_model(
            network.backbone, network.pretrained, features_only=True, out_indices=(1, 2, 3)
        )
        self.encoder = encoder
        self.decoder = Decoder(network.quick_start, encoder.feature_info.channels())

    def forward(self, images: Images) -> list[Disparity]:
        images = images.contiguous(memory_format=torch.channels_last)
        return self.decoder(self.encoder(standardised(images)))


class PoseNet(nn.Module):
    """The camera's motion between two frames, from a ResNet that sees both."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.scale = network.scale
        last, width = network.stages - 1, network.width
        encoder: Any = timm.create_model(network.backbone, network.pretrained, in_chans=6)
        encoder.prune_intermediate_layers([last], prune_head=True)
        self.encoder = encoder
        self.decoder = nn.Sequential(
            *(nn.Conv2d(encoder.feature_info[last]["num_chs"], width, 1), nn.ReLU()),
            *(nn.Conv2d(width, width, 3, padding=1), nn.ReLU()),
            *(nn.Conv2d(width, width, 3, padding=1), nn.ReLU()),
            head := nn.Conv2d(width, 6, 1),
        )
        if network.quick_start:
            nn.init.zeros_(head.weight)
            head.bias = nn.Parameter(torch.tensor([0, 0, 0, 0, 0, -0.5]))

    def forward(self, earlier: Images, later: Images) -> Float[Tensor, "batch 6"]:
        """Axis-angle and translation of `later_from_earlier`."""
        pair = standardised(torch.cat([earlier, later], dim=1))
        if self.scale != 1:
            pair = functional.interpolate(pair, scale_factor=self.scale, mode="area")
        motion = self.decoder(self.encoder(pair.contiguous(memory_format=torch.channels_last)))
        return 0.01 * motion.float().mean(dim=(2, 3))
