"""Lite-Mono's depth network (Zhang, Nex, Vosselman and Kerle 2023), in its base size."""

import math
from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import StochasticDepth

WIDTHS = (48, 80, 128)
NEAR, FAR = 0.1, 100.0
"""The range of predicted depth. Its unit is arbitrary, as the training cannot see scale."""

_EXPANSION = 6
_HEADS = 8
_DROP_PATH = 0.2
_LAYER_SCALE = 1e-6
_FREQUENCIES = 16

Features = Float[Tensor, "batch channels rows columns"]
Tokens = Float[Tensor, "batch rows columns channels"]
Disparity = Float[Tensor, "batch 1 rows columns"]
"""0 at `FAR`, 1 at `NEAR`."""


def inverse_depth(disparity: Disparity) -> Tensor:
    return 1 / FAR + (1 / NEAR - 1 / FAR) * disparity


def standardised(images: Tensor) -> Tensor:
    """From 0..1, by the one mean and deviation that Lite-Mono uses for all channels."""
    return (images - 0.45) / 0.225


class LiteMono(nn.Module):
    """RGB in 0..1, with sides that 16 divides, to disparity at full, half and quarter size."""

    def __init__(self, height: int, unit_mean: bool = False) -> None:
        super().__init__()
        self.encoder = DepthEncoder(widest=5 if height >= 320 else 3)
        self.decoder = Decoder(unit_mean)

    def forward(self, images: Float[Tensor, "batch 3 height width"]) -> list[Disparity]:
        images = images.contiguous(memory_format=torch.channels_last)
        return self.decoder(self.encoder(standardised(images)))


class DepthEncoder(nn.Module):
    """Three stages of dilated convolutions, each closed by attention across channels."""

    def __init__(self, widest: int) -> None:
        super().__init__()
        first, second, _ = WIDTHS
        self.stem = nn.Sequential(_conv(3, first, 2), _conv(first, first), _conv(first, first))
        self.downsamplers = nn.ModuleList(
            nn.Conv2d(inputs + 3, width, 3, 2, 1, bias=False)
            for inputs, width in zip((first, 2 * first, 2 * second), WIDTHS, strict=True)
        )
        group = [1, 2, widest]
        dilations = (group, group, group + group + [2 * dilation for dilation in group])
        blocks = sum(len(stage) + 1 for stage in dilations)
        drops = iter(torch.linspace(0, _DROP_PATH, blocks).tolist())
        self.stages = nn.ModuleList(
            nn.Sequential(
                *(DilatedBlock(width, dilation, next(drops)) for dilation in stage),
                AttentionBlock(width, next(drops), positions=width == first),
            )
            for width, stage in zip(WIDTHS, dilations, strict=True)
        )
        for module in self.modules():
            if isinstance(module, nn.Conv2d | nn.Linear):
                nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")

    def forward(self, images: Features) -> list[Features]:
        carried, features = [self.stem(images)], []
        for downsampler, stage in zip(self.downsamplers, self.stages, strict=True):
            images = functional.avg_pool2d(images, 3, 2, 1)
            entry = downsampler(torch.cat([*carried, images], dim=1))
            features.append(stage(entry))
            carried = [entry, features[-1]]
        return features


class DilatedBlock(nn.Module):
    def __init__(self, width: int, dilation: int, drop: float) -> None:
        super().__init__()
        self.mix = nn.Sequential(
            nn.Conv2d(width, width, 3, 1, dilation, dilation, groups=width, bias=False),
            nn.BatchNorm2d(width),
        )
        self.branch = Branch(width, drop)

    def forward(self, x: Features) -> Features:
        return x + self.branch(self.mix(x).permute(0, 2, 3, 1))


class AttentionBlock(nn.Module):
    """Cross-covariance attention: channels attend to channels, at a cost linear in the pixels."""

    def __init__(self, width: int, drop: float, positions: bool) -> None:
        super().__init__()
        self.positions = nn.Linear(4 * _FREQUENCIES, width) if positions else None
        self.qkv = nn.Sequential(nn.LayerNorm(width, eps=1e-6), nn.Linear(width, 3 * width))
        self.temperature = nn.Parameter(torch.ones(_HEADS, 1, 1))
        self.project = nn.Linear(width, width)
        self.scale = nn.Parameter(torch.full((width,), _LAYER_SCALE))
        self.norm = nn.LayerNorm(width, eps=1e-6)
        self.branch = Branch(width, drop)

    def forward(self, x: Features) -> Features:
        batch, _, rows, columns = x.shape
        tokens = x.permute(0, 2, 3, 1)
        if self.positions is not None:
            tokens = tokens + self.positions(_fourier(rows, columns, x.device))
        q, k, v = self.qkv(tokens).view(batch, rows * columns, 3, _HEADS, -1).permute(2, 0, 3, 4, 1)
        similarity = functional.normalize(q, dim=-1) @ functional.normalize(k, dim=-1).mT
        mixed = (similarity * self.temperature).softmax(dim=-1) @ v
        tokens = tokens + self.scale * self.project(mixed.permute(0, 3, 1, 2).reshape(tokens.shape))
        return x + self.branch(self.norm(tokens))


class Branch(nn.Module):
    """The end of every block: a two-layer perceptron, layer scale and drop path."""

    def __init__(self, width: int, drop: float) -> None:
        super().__init__()
        hidden = _EXPANSION * width
        self.mlp = nn.Sequential(nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, width))
        self.scale = nn.Parameter(torch.full((width,), _LAYER_SCALE))
        self.drop = StochasticDepth(drop, "row")

    def forward(self, tokens: Tokens) -> Features:
        return self.drop(self.scale * self.mlp(tokens)).permute(0, 3, 1, 2)


class Decoder(nn.Module):
    """From features at a quarter, an eighth and a sixteenth of the image's size."""

    def __init__(self, unit_mean: bool, channels: Sequence[int] = WIDTHS) -> None:
        super().__init__()
        self.activation = _unit_mean if unit_mean else torch.sigmoid
        widths = [width // 2 for width in reversed(WIDTHS)]
        inputs, skips = [channels[2], *widths[:2]], [channels[1], channels[0], 0]
        self.before = nn.ModuleList(map(_reflecting, inputs, widths))
        self.after = nn.ModuleList(
            _reflecting(width + skip, width) for width, skip in zip(widths, skips, strict=True)
        )
        self.heads = nn.ModuleList(_reflecting(width, 1) for width in widths)
        for module in self.modules():
            if isinstance(module, nn.Conv2d) and module.bias is not None:
                nn.init.trunc_normal_(module.weight, std=0.02)
                nn.init.zeros_(module.bias)

    def forward(self, features: list[Features]) -> list[Disparity]:
        *skips, x = features
        disparities = []
        for before, after, head in zip(self.before, self.after, self.heads, strict=True):
            x = _doubled(functional.elu(before(x)))
            x = functional.elu(after(torch.cat([x, skips.pop()], dim=1) if skips else x))
            with torch.autocast(x.device.type, enabled=False):  # Half precision terraces depth.
                disparities.append(self.activation(_doubled(head(x.float()))))
        return disparities[::-1]


def _conv(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.GELU()
    )


def _reflecting(inputs: int, outputs: int) -> nn.Module:
    return nn.Conv2d(inputs, outputs, 3, padding=1, padding_mode="reflect")


def _unit_mean(x: Features) -> Disparity:
    return x.flatten(2).softmax(dim=2).view(x.shape) * x[0, 0].numel()


def _doubled(x: Features) -> Features:
    return functional.interpolate(x, scale_factor=2, mode="bilinear")


def _fourier(rows: int, columns: int, device: torch.device) -> Float[Tensor, "rows columns code"]:
    """Sines and cosines of each pixel's row and column, the longest wave one image long."""
    y, x = (torch.arange(1, size + 1, device=device) / size for size in (rows, columns))
    frequencies = 2 * math.pi * 1e-4 ** (torch.arange(_FREQUENCIES, device=device) / _FREQUENCIES)
    places = torch.stack(torch.meshgrid(y, x, indexing="ij"), dim=-1)
    angles = (places[..., None] * frequencies).flatten(-2)
    return torch.cat([angles.sin(), angles.cos()], dim=-1)
