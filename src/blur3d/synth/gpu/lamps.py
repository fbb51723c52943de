"""`blur3d.synth.lamps` for a whole batch on the card, in a fixed number of operations.

A patch is known by its last cell, and all that is measured of it is kept in that cell's place.
"""

import math

import torch
from jaxtyping import Float32, Shaped
from torch import Tensor
from torch.nn.functional import adaptive_max_pool2d, max_pool2d, pad

from blur3d.synth import lamps


def brighten(
    light: Float32[Tensor, "batch channels height width"],
    images: Shaped[Tensor, "batch channels height width"],
) -> None:
    """`images` are the same pictures as bytes, or as floats in 0..1."""
    count, channels, height, width = images.shape
    colours, cell = 3 if channels >= 3 else 1, -(-max(height, width) // lamps.CELLS)
    rows, columns = height // cell, width // cell
    if min(rows, columns) < 3:
        return
    shade = images[:, :colours, : rows * cell, : columns * cell].amin(1)
    if shade.dtype != torch.uint8:
        shade = (255 * shade.clip(0, 1)).round()
    clipped = (shade >= round(255 * lamps.CLIPPED)).float()
    squares = clipped.view(count, rows, cell, columns, cell)
    gains = (lamps.GAIN - 1) * _shares(shade[:, ::cell, ::cell] / 255, squares)
    gains = (squares * gains[:, :, None, :, None]).view_as(clipped) + 1
    light[:, :colours, : rows * cell, : columns * cell] *= gains[:, None]


def _shares(
    shade: Float32[Tensor, "batch rows columns"],
    clipped: Float32[Tensor, "batch rows cell columns cell"],
) -> Float32[Tensor, "batch rows columns"]:
    """How much of a lamp each cell is in or beside."""
    count, rows, columns = shade.shape
    cores, longer = _cores(clipped), max(rows, columns)
    pale = torch.maximum((shade >= lamps.PALE).float(), cores)
    own = torch.arange(rows * columns, device=shade.device).view(rows, columns)
    patches = pale * (own + 1)
    for _ in range(math.ceil(lamps.EXTENT[1] * longer)):
        patches = _dilated(patches).mul_(pale)

    def holders(labels: Tensor) -> Tensor:
        """Any other cell holds for itself, since a place that all shared would be fought over."""
        return torch.where(labels > 0, labels.long() - 1, own).flatten(1)

    def gathered(places: Tensor, values: list[Tensor], how: str = "sum") -> Tensor:
        planes = torch.stack([plane.expand(count, rows, columns) for plane in values]).flatten(2)
        out = torch.zeros_like(planes)
        return out.scatter_reduce_(2, places.expand_as(planes), planes, how, include_self=False)

    # A patch whose cells do not yet agree on their label is too large.
    places, y, x = holders(patches), (own // columns).float(), (own % columns).float()
    others = (_dilated(patches) != patches) | (
        _dilated(-patches.where(pale > 0, torch.inf)) != -patches
    )
    right, bottom, left, top, large = gathered(places, [x, y, -x, -y, others.float()], "amax")
    filled, wide, high = gathered(places, [cores])[0], right + left, bottom + top
    inside = (left < 0) & (top < 0) & (right < columns - 1) & (bottom < rows - 1) & (large == 0)
    shares = _fading((torch.maximum(wide, high) + 1) / longer, lamps.EXTENT)
    shares *= inside & (filled > 0) & (filled >= lamps.COMPACT * wide * high)

    def cores_of_lamps() -> Tensor:
        return (filled * (shares > 0)).sum(1, keepdim=True)

    def by_cell(values: Tensor) -> Tensor:
        return values.gather(1, places).view_as(pale) * pale

    shares *= _fading(cores_of_lamps() / (rows * columns), lamps.COVER)
    owners = _dilated(patches * (by_cell(shares) > 0))
    near = holders(owners)
    moments = _moments(clipped, near)
    shares *= _fading(
        _elongation(gathered(near, [m * (owners > 0) for m in moments])), lamps.ELONGATION
    )

    tones = shade[:, ::2, ::2].flatten(1)
    day = 1 - _fading(tones.kthvalue(math.ceil(0.9 * tones.shape[1]), keepdim=True)[0], lamps.DAY)
    ring = _dilated(patches, 7) * (_dilated(patches) == 0)
    around = (ring > 0).float()
    sunlit, cells = gathered(holders(ring), [around * (shade > lamps.SUNLIT), around])
    shares *= 1 - day * (1 - _fading(sunlit / cells.clip(min=1), lamps.ON_GROUND))
    other_white = 1 - cores_of_lamps() / filled.sum(1, keepdim=True).clip(min=1)
    shares *= 1 - day * (1 - _fading(other_white, lamps.OTHER_WHITE))
    return _dilated(by_cell(shares))


def _cores(clipped: Float32[Tensor, "batch rows cell columns cell"]) -> Tensor:
    """1 in the cells that hold several clipped pixels side by side."""
    count, rows, cell, columns, _ = clipped.shape
    step = max(cell // 2, 1)
    gaps = 1 - clipped.view(count, rows * cell, -1)[:, ::step]
    solid = 1 - max_pool2d(pad(gaps, (1, 0, int(step == 1), 0)), (1 + (step == 1), 2), 1)
    return adaptive_max_pool2d(solid, (rows, columns))


def _moments(
    clipped: Float32[Tensor, "batch rows cell columns cell"], holders: Tensor
) -> list[Tensor]:
    """Over each cell's clipped pixels, the sums of 1, x, y, x², y² and xy from its holder."""
    count, rows, cell, columns, _ = clipped.shape
    holders = holders.view(count, rows, 1, columns, 1)
    y, x = (torch.arange(n * cell, device=clipped.device).float() for n in (rows, columns))
    y = (y.view(rows, cell, 1, 1) - holders // columns * cell) * clipped
    x = (x.view(columns, cell) - holders % columns * cell) * clipped
    return [part.sum((2, 4)) for part in (clipped, x, y, x * x, y * y, x * y)]


def _elongation(moments: Tensor) -> Tensor:
    x, y, xx, yy, xy = moments[1:] / moments[0].clip(min=1)
    xx, yy, xy = xx - x * x, yy - y * y, xy - x * y
    spread, lopsided = xx + yy + 1 / 6, torch.hypot(xx - yy, 2 * xy)
    return ((spread + lopsided) / (spread - lopsided).clip(min=1e-3)).clip(min=0).sqrt()


def _fading(values: Tensor, ends: tuple[float, float]) -> Tensor:
    """From 1 to 0 between the ends."""
    return ((ends[1] - values) / (ends[1] - ends[0])).clip_(0, 1)


def _dilated(planes: Tensor, side: int = 3) -> Tensor:
    return max_pool2d(planes, side, 1, side // 2)
