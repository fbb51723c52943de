"""Adaptive density: splats that take too many pixels are split, and hidden ones are pruned."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Float
from scipy.spatial import KDTree
from torch import Tensor

from blur3d.deblur.model.body import Body
from blur3d.deblur.model.splats import CENTRE, halves
from blur3d.deblur.optimise.context import FitContext, FitState
from blur3d.deblur.optimise.crops import cut_crops, render_crops
from blur3d.threads import spread


@dataclass(frozen=True)
class DensityConfig:
    most_splats: int = 100_000
    """Of one body. Past this, splats grow."""
    hidden: float = 0.08
    """A splat is pruned if it takes less than this share of the area at which one is split."""
    floater: float = 2.2
    """So is one whose 24th neighbour is so many times farther than the median splat's."""
    tracked_side_px: float = 45
    """A body is first fitted at about this size, where a limb is still a few pixels wide."""


_CONFIG = DensityConfig()


def visible_areas(
    context: FitContext, state: FitState, body: Body, scale: int
) -> Float[Tensor, " splat"]:
    """Each splat's mean area in the four views of its body alone that show it best."""
    times = np.linspace(body.frames[0], body.frames[-1], max(20, len(body.frames) // 4)).round()
    best = np.zeros((4, len(body.splats)), np.float32)
    for some in np.array_split(times, len(times) // 10):
        frames = [state.frames_at(context, time, 3) for time in some]
        areas = spread(lambda own: _areas(context, state, body, own, scale), frames)
        best = np.sort(np.concatenate([best, *areas]), axis=0)[-len(best) :]
    return torch.from_numpy(best.mean(axis=0))


def side_px(context: FitContext, state: FitState, body: Body) -> float:
    """The root of the area that a body covers in the median camera."""
    time, scale = body.frames[len(body.frames) // 2], context.stores[0].thumbnail_scale
    areas = _areas(context, state, body, state.frames_at(context, time, 4), scale).sum(axis=1)
    return scale * float(np.sqrt(np.median(areas.tolist() or 0)))


def _areas(
    context: FitContext, state: FitState, body: Body, frames: list[tuple[int, int]], scale: int
) -> Float[np.ndarray, "view splat"]:
    if not (crops := cut_crops(context, state, [body], frames, scale)):
        return np.zeros((0, len(body.splats)), np.float32)
    return render_crops(crops, state, [body], np.inf).areas.numpy()


def coarsest_scale(context: FitContext, state: FitState, body: Body) -> int:
    """The power of two that shrinks a body to the size at which it is tracked."""
    shrinking = max(side_px(context, state, body) / _CONFIG.tracked_side_px, 1)
    return tracked_scale(2 ** round(np.log2(shrinking)))


def tracked_scale(first: int) -> int:
    """A large body gets finer splats before it is tracked, or its pattern would not hold it."""
    return min(first, max(first // 4, 4))


def densified(body: Body, areas: Tensor, most: float) -> Body:
    """Prunes the body, and splits its splats until none takes more than `most` pixels."""
    most = max(most, 1.5 * float(areas.sum()) / _CONFIG.most_splats)
    kept = areas >= min(_CONFIG.hidden * most, float(areas.median()))
    body, areas = body.only(kept), areas[kept]
    kept = ~_floaters(body)
    body, areas = body.only(kept), areas[kept]
    for _ in range(3):
        small, large = ((areas > most) == side for side in (False, True))
        order = torch.cat([small.nonzero(), large.nonzero(), large.nonzero()])[:, 0]
        splats = torch.cat([body.splats[small], halves(body.splats[large])])
        body, areas = replace(body.only(order), splats=splats), (areas / (1 + large))[order]
    return body


def _floaters(body: Body) -> Tensor:
    """Splats that are far from all others in some frame. They would paint shadows and noise."""

    def apart(time: float) -> np.ndarray:
        centres = body.posed(time)[CENTRE].numpy()
        gaps = KDTree(centres).query(centres, [24])[0][:, 0]
        return gaps > _CONFIG.floater * np.median(gaps)

    times = np.linspace(body.frames[0], body.frames[-1], 7)[1::2]
    return torch.from_numpy(np.any(spread(apart, times), axis=0) & (len(body.splats) > 96))
