"""The network: three frames in, the middle one sharp out. It finds the motion, and looks along it.

Frames are sRGB in 0..1, with sides that are multiples of 32. A *flow* has eight channels: each
pixel's (x, y) move to the frame before, to the frame after, and to the start and the end of its
own exposure, in the pixels of the flow's own grid.
"""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import torch
from jaxtyping import Bool, Float
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from blur3d.restore.network import CHANGE_UNIT, CONTRAST, SHOWN_CONTEXT, TAPS, WEIGHTS

Frames = Float[Tensor, "batch 3 height width"]
Features = Float[Tensor, "batch channels rows columns"]
Flow = Float[Tensor, "batch 8 rows columns"]
Places = Float[Tensor, "batch 2 rows columns"]

_PYRAMID_WIDTHS = 32, 48, 64, 80
_MATCHED, _CONTEXT = 16, 16
"""The channels that are correlated, and those that one level of the motion hands to the next."""


def pixel_grid(like: Tensor) -> Places:
    """Each pixel's own (x, y)."""
    rows, columns = (torch.arange(side, device=like.device) for side in like.shape[-2:])
    return torch.stack(torch.meshgrid(columns, rows, indexing="xy")).float()[None]


def sample(picture: Tensor, places: Places) -> Tensor:
    """The picture at these places, bilinearly. Its border goes on for ever."""
    height, width = picture.shape[-2:]
    grid = torch.stack([(2 * places[:, 0] + 1) / width, (2 * places[:, 1] + 1) / height], -1)
    return functional.grid_sample(picture.float(), grid - 1, "bilinear", "border", False)


def enlarged(maps: Tensor, factor: int) -> Tensor:
    return functional.interpolate(maps, scale_factor=factor, mode="bilinear")


def cost_volume(own: Features, other: Features, radius: int) -> Features:
    """The cosine between each pixel's features and those of the other's pixels within a radius."""
    own, other = (functional.normalize(each.float(), eps=1e-4) for each in (own, other))
    other, (rows, columns) = functional.pad(other, [radius] * 4), own.shape[-2:]
    offsets = range(2 * radius + 1)
    shifted = (other[..., y : y + rows, x : x + columns] for y in offsets for x in offsets)
    return torch.cat([(own * each).sum(1, keepdim=True) for each in shifted], 1)


def _compressed(flow: Flow) -> Flow:
    """asinh(flow) / 2, written out because ONNX's exporter lacks it."""
    size = flow.abs()
    return flow.sign() * torch.log(size + torch.sqrt(size * size + 1)) / 2


def _conv(inputs: int, outputs: int, stride: int = 1, gain: float = 1) -> nn.Conv2d:
    """3×3. With a `gain` under 1 it starts quietly."""
    layer = nn.Conv2d(inputs, outputs, 3, stride, 1)
    with torch.no_grad():
        for values in layer.parameters():
            values.mul_(gain)
    return layer


def _convs(*widths: int, stride: int = 1) -> nn.Sequential:
    layers = nn.Sequential()
    for inputs, outputs in pairwise(widths):
        layers.extend([_conv(inputs, outputs, 1 if layers else stride), nn.LeakyReLU(0.1)])
    return layers


class FeaturePyramid(nn.Module):
    """One frame's features at 1/4, 1/8, 1/16 and 1/32 of its size."""

    def __init__(self) -> None:
        super().__init__()
        first = _convs(3 * 4 * 4, _PYRAMID_WIDTHS[0], _PYRAMID_WIDTHS[0])
        others = (_convs(a, b, b, stride=2) for a, b in pairwise(_PYRAMID_WIDTHS))
        self.levels = nn.ModuleList([first, *others])

    def forward(self, frames: Frames) -> list[Features]:
        pyramid = [functional.pixel_unshuffle(4 * frames - 2, 4)]
        for level in self.levels:
            pyramid.append(level(pyramid[-1]))
        return pyramid[1:]


class FlowLevel(nn.Module):
    """Corrects a flow by how the frame's features match its neighbours' along it."""

    def __init__(self, features: int, width: int, radius: int) -> None:
        super().__init__()
        self.radius = radius
        inputs = features + 2 * ((2 * radius + 1) ** 2 + _MATCHED) + 8 + _CONTEXT
        self.mix = nn.Conv2d(inputs, width, 1)
        self.body = _convs(width, width, width, width)
        self.head = _conv(width, 8 + _CONTEXT, gain=0.3)

    def forward(
        self, before: Features, now: Features, after: Features, flow: Flow, context: Features
    ) -> tuple[Flow, Features]:
        grid, moves = pixel_grid(now), flow.detach().split(2, 1)
        warped = [sample(f[:, :_MATCHED], grid + moves[n]) for n, f in enumerate((before, after))]
        costs = [cost_volume(now[:, :_MATCHED], each, self.radius) for each in warped]
        mixed = self.mix(torch.cat([now, *costs, *warped, _compressed(flow), context], 1))
        step, context = self.head(mixed + self.body(mixed)).split([8, _CONTEXT], 1)
        return flow + step.float(), context


class FlowEstimator(nn.Module):
    """The flow at each level of three frames' pyramids, coarsest first, and its last context."""

    def __init__(self) -> None:
        super().__init__()
        shapes = _PYRAMID_WIDTHS[::-1], (96, 96, 80, 48), (3, 3, 2, 1)
        self.levels = nn.ModuleList(map(FlowLevel, *shapes))

    def forward(
        self, before: Sequence[Features], now: Sequence[Features], after: Sequence[Features]
    ) -> tuple[list[Flow], Features]:
        nothing = torch.zeros_like(now[-1], dtype=torch.float32)
        flow, context, flows = nothing[:, :8], nothing[:, :_CONTEXT], list[Flow]()
        for level, *features in zip(self.levels, before[::-1], now[::-1], after[::-1], strict=True):
            if flows:
                flow, context = 2 * enlarged(flow, 2), enlarged(context, 2)
            flow, context = level(*features, flow, context)
            flows.append(flow)
        return flows, context


class GatedBlock(nn.Module):
    """A residual block. Without its norm and its gate, most deep units die in training."""

    def __init__(self, width: int) -> None:
        super().__init__()
        inner = 2 * width // 3 if width <= 96 else 96
        self.expand, self.project = _conv(width, 2 * inner), _conv(inner, width)
        self.scale = nn.Parameter(torch.full((width, 1, 1), 0.3))

    def forward(self, features: Features) -> Features:
        power = (features.float() * features).mean(1, keepdim=True)
        value, gate = self.expand(features * torch.rsqrt(power + 0.01)).chunk(2, 1)
        return features + self.scale * self.project(value * gate)


class UNet(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        widths = 48, 96, 128, 160

        def blocks(width: int, count: int) -> nn.Sequential:
            return nn.Sequential(*(GatedBlock(width) for _ in range(count)))

        self.stem, self.head = _conv(inputs, widths[0]), _conv(widths[0], outputs, gain=0.1)
        self.encoders = nn.ModuleList(map(blocks, widths, (1, 2, 3)))
        self.downs = nn.ModuleList(nn.Conv2d(a, b, 2, 2) for a, b in pairwise(widths))
        self.bottom = blocks(widths[-1], 3)
        self.ups = nn.ModuleList(nn.Conv2d(b, 4 * a, 1) for a, b in pairwise(widths))
        self.decoders = nn.ModuleList(map(blocks, widths, (2, 2, 3)))

    def forward(self, features: Features) -> Features:
        features, skips = self.stem(features), []
        for encoder, down in zip(self.encoders, self.downs, strict=True):
            skips.append(encoder(features))
            features = down(skips[-1])
        features = self.bottom(features)
        for up, decoder in zip(self.ups[::-1], self.decoders[::-1], strict=True):
            features = decoder(functional.pixel_shuffle(up(features), 2) + skips.pop())
        return self.head(features)


class Restorer(nn.Module):
    """The change that makes the middle frame sharp, worked out at half its size.

    It sees the neighbours, as they are and warped, and the frame itself along its streaks.
    """

    def __init__(self) -> None:
        super().__init__()
        pictures = 5 + 2 * len(TAPS)
        self.unet = UNet(4 * 3 * pictures + 8 + SHOWN_CONTEXT, 4 * 3)

    def forward(
        self, before: Frames, now: Frames, after: Frames, flow: Flow, context: Features
    ) -> Frames:
        grid, (back, on, *ends) = pixel_grid(now), (4 * enlarged(flow, 4)).split(2, 1)
        others = [before, after, sample(before, grid + back), sample(after, grid + on)]
        others += [sample(now, grid + tap * end) for end in ends for tap in TAPS]
        pictures = torch.cat([4 * now - 2, *(CONTRAST * (other - now) for other in others)], 1)
        hints = enlarged(torch.cat([_compressed(2 * flow), context[:, :SHOWN_CONTEXT]], 1), 2)
        change = self.unet(torch.cat([functional.pixel_unshuffle(pictures, 2), hints], 1))
        return CHANGE_UNIT * functional.pixel_shuffle(change, 2).float()


class DeblurNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.motion, self.restorer = FeaturePyramid(), FlowEstimator(), Restorer()

    @classmethod
    def load(cls, path: Path = WEIGHTS) -> "DeblurNet":
        network = cls()
        network.load_state_dict(load_file(path))
        return network

    def forward(
        self,
        before: Frames,
        now: Frames,
        after: Frames,
        known: Flow | None = None,
        taught: Bool[Tensor, "batch 1 1 1"] | None = None,
    ) -> tuple[Frames, list[Flow]]:
        """The sharp frames, and the flows from 1/32 to 1/4 of the size.

        Early in training, the `taught` clips are restored along their `known` flow. The picture's
        loss does not reach the motion, which it would make worse.
        """
        frames = before, now, after
        pyramids = zip(*(level.chunk(3) for level in self.encoder(torch.cat(frames))), strict=True)
        flows, context = self.motion(*pyramids)
        flow = flows[-1].detach()
        if known is not None and taught is not None:
            flow = torch.where(taught, known, flow)
        return now + self.restorer(*frames, flow, context.detach()), flows
