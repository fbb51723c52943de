"""The plain twins of `smear` and `losses`, in PyTorch. Only tests and benchmarks import them."""

import torch
from jaxtyping import Float
from torch import Tensor

from blur3d.background.pixels import DARKEST
from blur3d.restore.layers.losses import COLOUR_KNEE, MATTE_KNEE, LayerPriors
from blur3d.restore.layers.smear import BLOCK, MOST_STRETCH, MOST_TAPS, STILL_PX, TAP_PX

Rgba = Float[Tensor, "height width 4"]


def smear(layer: Rgba, blocks: Tensor, paths: Float[Tensor, "rows columns 8"], cell: int) -> Rgba:
    """The mean over the exposure of the layer's pixels in these blocks.

    Its gradient by the paths is that of sliding the layer under its pixels.
    """
    slope_y, slope_x = torch.gradient(layer.detach(), dim=(0, 1))
    height, width, _ = layer.shape
    within = torch.cartesian_prod(torch.arange(BLOCK), torch.arange(BLOCK))
    y, x = (blocks[:, None].long() + within).unbind(-1)
    row, column = y // cell, x // cell
    u, w = ((along % cell).to(layer.dtype)[..., None] / cell for along in (x, y))
    top = torch.lerp(paths[row, column], paths[row, column + 1], u)
    bottom = torch.lerp(paths[row + 1, column], paths[row + 1, column + 1], u)
    left = torch.lerp(paths[row, column], paths[row + 1, column], w)
    right = torch.lerp(paths[row, column + 1], paths[row + 1, column + 1], w)
    path, by_x, by_y = torch.lerp(top, bottom, w), (right - left) / cell, (bottom - top) / cell
    length = (path[..., 2:4].norm(dim=-1) + path[..., 4:6].norm(dim=-1)).amax(1, keepdim=True)
    taps = (
        torch.where(length > STILL_PX, (length / TAP_PX + 2).clamp(max=MOST_TAPS), 1)
        .floor()
        .detach()
    )

    out = layer.new_zeros(height * width, 4)
    for tap in range(int(taps.max())):
        on = tap < taps[:, 0]
        s = ((tap + 0.5) / taps[on] - 0.5)[..., None]
        move, dx, dy = (
            p[on, :, :2] + s * p[on, :, 2:4] + s**2 * p[on, :, 4:6] for p in (path, by_x, by_y)
        )
        area = (1 + dx[..., 0]) * (1 + dy[..., 1]) - dx[..., 1] * dy[..., 0]
        slide, move, pixels = move - move.detach(), move.detach(), (y[on], x[on])
        value = layer[pixels] - slope_x[pixels] * slide[..., :1] - slope_y[pixels] * slide[..., 1:]
        value = value * (area.clamp(0, MOST_STRETCH) / taps[on]).detach()[..., None]
        to_x, to_y = (
            (x[on] + move[..., 0]).clamp(0, width - 2),
            (y[on] + move[..., 1]).clamp(0, height - 2),
        )
        for down, across in (0, 0), (0, 1), (1, 0), (1, 1):
            at_x, at_y = to_x.floor() + across, to_y.floor() + down
            weight = (1 - to_x.frac(), to_x.frac())[across] * (1 - to_y.frac(), to_y.frac())[down]
            at = (at_y * width + at_x).long().flatten()
            out = out.index_add(0, at, (value * weight[..., None]).flatten(0, 1))
    return out.view(height, width, 4)


def misfit(smeared: Rgba, frame: Rgba, plate: Rgba, knee: float, far: float) -> Tensor:
    cover = smeared[..., 3:]
    light = smeared[..., :3] / cover.clamp(min=1) + (1 - cover).clamp(min=0) * plate[..., :3]
    error = light.clamp(min=DARKEST).sqrt() - frame[..., :3]
    excess = (1 + (error**2).mean(-1) / knee**2).sqrt() - 1
    return (
        3 * knee**2 * (frame[..., 3] * (torch.log1p(far * excess) / far if far else excess)).sum()
    )


def premultiplied(state: Rgba) -> Rgba:
    return torch.cat([state[..., :3] ** 2 * state[..., 3:], state[..., 3:]], -1)


def prior(state: Rgba, inside: Float[Tensor, "height width"], priors: LayerPriors) -> Tensor:
    here, own = state[:-1, :-1], inside[:-1, :-1]
    steps = (state[:-1, 1:] - here, inside[:-1, 1:]), (state[1:, :-1] - here, inside[1:, :-1])
    colour = sum((step[..., :3] ** 2).mean(-1) * own * other for step, other in steps)
    matte = sum(step[..., 3] ** 2 for step, _ in steps)
    return (
        3 * priors.colour * (colour + COLOUR_KNEE**2) ** 0.5
        + priors.matte * (matte + MATTE_KNEE**2) ** 0.5
        + priors.clear_cut * here[..., 3] * (1 - here[..., 3])
    ).sum()
