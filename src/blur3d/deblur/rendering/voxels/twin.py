"""`march` and `descent` in plain PyTorch: the tests' reference."""

import torch
from jaxtyping import Float, Int
from torch import Tensor

from blur3d.deblur.rendering.voxels import constants
from blur3d.deblur.rendering.voxels.grid import BRICK, CORNERS, Tables


def pieces(
    charts: Float[Tensor, "chart 6 4"],
    origins: Float[Tensor, "ray 3"],
    directions: Float[Tensor, "ray 3"],
) -> Float[Tensor, "ray piece 2 5"]:
    """Both ends of each ray in each chart, nearest first: the cell, and u / w and 1 / w."""
    fixed = (directions @ charts[:, :3]).transpose(0, 1)
    slope = (origins @ charts[:, :3] + charts[:, 3:4]).transpose(0, 1)
    signs = charts.new_tensor([[1], [-1]])
    a, b = (
        signs * (h[..., None, :3] - charts[:, 4:, :3] * h[..., None, 3:]) for h in (fixed, slope)
    )
    bounds = -a / torch.where(b == 0, -1e-20, b)
    near = (
        torch.where(b > 0, constants.NEAREST, bounds).amin(dim=(2, 3)).clamp(max=constants.NEAREST)
    )
    far = torch.where(b > 0, bounds, 0).amax(dim=(2, 3)).clamp(min=constants.FARTHEST)
    u = torch.stack([near, far], dim=-1)[..., None]
    ends = fixed[:, :, None] + u * slope[:, :, None]
    ends = torch.cat([ends[..., :3], u, torch.ones_like(u)], dim=-1) / ends[..., 3:]
    ends = torch.where((near > far)[..., None, None], ends, 1)
    return ends.take_along_dim(near.argsort(dim=1, descending=True)[..., None, None], dim=1)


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
    ends: Float[Tensor, "ray piece 2 5"],
    jitter: Float[Tensor, " ray"],
) -> tuple[Float[Tensor, "ray 6"], Int[Tensor, " touched"], Int[Tensor, " seen"]]:
    """Each ray's opacity, light, moment and distortion; the rows used; and the cells seen."""
    lengths = ends.diff(dim=2)[:, :, 0, :3].norm(dim=-1)
    reached = lengths.cumsum(dim=1)
    count = int(reached.max() / constants.STEP) + 1 if len(ends) else 1
    along = (torch.arange(count, device=ends.device) + jitter[:, None]) * constants.STEP
    piece = torch.searchsorted(reached, along, right=True).clamp(max=lengths.shape[1] - 1)
    ray = torch.arange(len(ends), device=ends.device)[:, None]
    share = 1 - (reached[ray, piece] - along) / lengths[ray, piece].clamp(min=1e-9)
    samples = torch.lerp(ends[ray, piece, 0], ends[ray, piece, 1], share.clamp(0, 1)[..., None])

    cell = samples[..., :3].floor()
    rows = _cell_rows(tables, cell.long())
    hit = (rows >= 0) & (along < reached[:, -1:])
    weights = _corner_weights((samples[..., :3] - cell)[hit])
    value = samples.new_zeros(*hit.shape, 4)
    value[hit] = (weights[..., None] * values[tables.corners[rows[hit]]]).sum(dim=1)
    hit = hit & (value[..., 0] > constants.EMPTY)
    u = torch.where(hit, samples[..., 3] / samples[..., 4], 0)

    depth = value[..., 0].exp() * constants.STEP * hit
    clear = torch.exp(-torch.nn.functional.pad(depth, (1, 0)).cumsum(dim=1)[:, :-1])
    hit = hit & (clear > constants.OPAQUE)
    w = clear * -torch.expm1(-depth) * hit
    distortion = 2 * w * ((w * u).cumsum(dim=1) - u * w.cumsum(dim=1))
    light = value[..., 1:] ** 2
    terms = [w[..., None], w[..., None] * light, (w * u)[..., None], distortion[..., None]]
    sums = torch.cat(terms, dim=-1).sum(dim=1)
    return sums, tables.corners[rows[hit]].flatten(), rows[w > constants.SEEN]


def loss(
    sums: Float[Tensor, "ray 6"], rays: Float[Tensor, "ray 3 4"], settings: Float[Tensor, "2 4"]
) -> tuple[Tensor, Tensor]:
    """The loss, and its error in tone. `descent` lays out the rays and the settings."""
    opacity, light, moment, distortion = sums.split([1, 3, 1, 1], dim=1)
    void, (solidity, thinness, per_cell, _) = settings[0, 1:], settings[1]
    trust, stereo, tones = rays[:, 1, 3:], rays[:, 2, :1], rays[:, 2, 1:]
    error = ((light + (1 - opacity) * void + constants.TOE).sqrt() - tones).square().sum()
    miss = (moment - stereo * opacity) * per_cell
    priors = solidity * (1 - opacity) ** 2 + thinness * distortion + trust * miss.square().log1p()
    return error / 2 + priors.sum(), error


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
