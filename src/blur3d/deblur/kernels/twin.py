"""The kernels in plain PyTorch: the reference for tests, and what runs on a GPU."""

import torch
from jaxtyping import Float, Int
from torch import Tensor

from blur3d.deblur.kernels import constants
from blur3d.deblur.kernels.grid import BRICK, CORNERS, Tables


def _corner_weights(within: Float[Tensor, "n 3"]) -> Float[Tensor, "n 8"]:
    upper = torch.as_tensor(CORNERS, device=within.device) == 1
    return torch.where(upper, within[:, None], 1 - within[:, None]).prod(dim=-1)


def _cell_rows(tables: Tables, cell: Int[Tensor, "*batch 3"]) -> Int[Tensor, "*batch"]:
    """-1 where there is no cell."""
    inside = ((cell >= 0) & (cell < cell.new_tensor(tables.bricks.shape) * BRICK)).all(dim=-1)
    brick = tables.bricks[(cell * inside[..., None] // BRICK).unbind(dim=-1)]
    inside &= brick >= 0
    place = (cell % BRICK * cell.new_tensor([BRICK**2, BRICK, 1])).sum(dim=-1)
    rows = torch.full_like(brick, -1)
    rows[inside] = tables.cells[brick[inside], place[inside]]
    return rows


def march(
    tables: Tables,
    values: Float[Tensor, "row 4"],
    knots: Float[Tensor, "ray knot 3"],
    ratios: Float[Tensor, "ray knot 2"],
    jitter: Float[Tensor, " ray"],
    stride: int,
) -> tuple[Float[Tensor, "ray 6"], Int[Tensor, " touched"], Int[Tensor, " seen"]]:
    """Each ray's six sums, the rows that they depend on, and the cells that were seen."""
    both = torch.cat([knots, ratios.detach()], dim=-1)
    starts, ends = both[:, :-1:stride], both[:, 1::stride]
    lengths = (ends - starts)[..., :3].detach().norm(dim=-1)
    reached = lengths.cumsum(dim=1)
    count = int(reached.max() / constants.STEP) + 1 if len(knots) else 1
    along = (torch.arange(count, device=knots.device) + jitter[:, None]) * constants.STEP
    piece = torch.searchsorted(reached, along, right=True).clamp(max=lengths.shape[1] - 1)
    ray = torch.arange(len(knots), device=knots.device)[:, None]
    share = 1 - (reached[ray, piece] - along) / lengths[ray, piece].clamp(min=1e-9)
    samples = torch.lerp(starts[ray, piece], ends[ray, piece], share.clamp(0, 1)[..., None])

    cell = samples[..., :3].detach().floor()
    rows = _cell_rows(tables, cell.long())
    hit = (rows >= 0) & (along < reached[:, -1:])
    weights = _corner_weights((samples[..., :3] - cell)[hit])
    value = samples.new_zeros(*hit.shape, 4)
    value[hit] = (weights[..., None] * values[tables.corners[rows[hit]]]).sum(dim=1)
    hit = hit & (value[..., 0] > constants.EMPTY)
    u = torch.where(hit, samples[..., 3] / samples[..., 4], 0).detach()

    depth = value[..., 0].exp() * constants.STEP * hit
    clear = torch.exp(-torch.nn.functional.pad(depth, (1, 0)).cumsum(dim=1)[:, :-1])
    hit = hit & (clear > constants.OPAQUE)
    w = clear * -torch.expm1(-depth) * hit
    distortion = 2 * w * ((w * u).cumsum(dim=1) - u * w.cumsum(dim=1))
    light = value[..., 1:] ** 2
    terms = [w[..., None], w[..., None] * light, (w * u)[..., None], distortion[..., None]]
    sums = torch.cat(terms, dim=-1).sum(dim=1)
    return sums, tables.corners[rows[hit]].flatten(), rows[w > constants.SEEN]


def descend(
    rows: Int[Tensor, " n"],
    values: Float[Tensor, "row 4"],
    neighbours: Int[Tensor, "row 6"],
    lanes: Float[Tensor, "lane row 4"],
    squares: Float[Tensor, "row 4"],
    smoothing: Float[Tensor, " 4"],
    rates: Float[Tensor, " 4"],
) -> None:
    """One step of RMSprop with total variation on these rows, in place."""
    beside = neighbours[rows]
    differences = (values[rows, None] - values[beside]) / values.new_tensor(constants.ROUNDING)
    pull = (differences.clamp(-1, 1) * (beside >= 0)[..., None]).sum(dim=1)
    gradient = lanes[:, rows].sum(dim=0) + smoothing * pull
    lanes[:, rows] = 0
    memory = constants.MEMORY * (squares[rows, :1] > 0)
    squares[rows] = memory * squares[rows] + (1 - memory) * (gradient**2 + constants.TINY**2)
    bounds = values.new_tensor([constants.LOWEST, constants.HIGHEST])
    values[rows] = (values[rows] - rates * gradient / squares[rows].sqrt()).clamp(*bounds)


def monomials(points: Float[Tensor, "*batch 3"]) -> Float[Tensor, "*batch term"]:
    x, y, z = ([axis**power for power in range(constants.DEGREE + 1)] for axis in points.unbind(-1))
    return torch.stack([x[i] * y[j] * z[k] for i, j, k in constants.POWERS], dim=-1)


def cast(
    poses: Float[Tensor, "group tap 3 4"],
    directions: Float[Tensor, "group taps_or_1 pixel 3"],
    bends: Float[Tensor, "group tap term 4"],
    far: Float[Tensor, "group pixel"],
    box: Float[Tensor, "2 3"],
) -> tuple[Float[Tensor, "group tap pixel knot 3"], Float[Tensor, "group tap pixel knot 2"]]:
    """Knots and ratios of the part of each ray that lies in the box."""
    origins, along = poses[:, :, None, :, 3], directions @ poses[..., :3].mT
    with torch.no_grad():
        safe = torch.where(along.abs() > 1e-9, along, 1e-9)
        low, high = (box[0] - origins) / safe, (box[1] - origins) / safe
        enter = torch.minimum(low, high).amax(dim=-1).clamp(min=1e-6)
        leave = torch.maximum(low, high).amin(dim=-1).minimum(far[:, None]).maximum(enter)
        count = constants.BENT_KNOTS if bends.shape[2] else 2
        shares = torch.linspace(0, 1, count, dtype=far.dtype, device=far.device)
        depths = torch.lerp(enter[..., None], leave[..., None], shares)
    hit = (leave > enter)[..., None, None]
    knots = (origins[..., None, :] + along[..., None, :] * depths[..., None]) * hit
    if bends.shape[2]:
        terms = monomials((knots.detach() - box[0]) / (box[1] - box[0]) * 2 - 1)
        knots = knots + terms @ bends[:, :, None, :, :3] * hit
    ones = torch.ones_like(depths)
    return knots, torch.where(hit, torch.stack([ones, depths], dim=-1), 1)
