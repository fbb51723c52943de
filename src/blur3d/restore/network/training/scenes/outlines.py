"""The shapes of cut-outs: jointed limbs from sticks to bodies, balls and slabs."""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional

from blur3d.restore.network.training.scenes.motion import SIDE
from blur3d.restore.network.training.scenes.sampler import Sampler, Span

CANVAS = 7 * SIDE // 4
"""The side of the square that a layer is painted on. Beyond it, the layer is mirrored."""

_ROUGHNESS_CELLS = 20


@dataclass(frozen=True)
class ShapeConfig:
    radius: Span = (2.5, 50)
    bones: int = 6
    bone_length: Span = (15, 110)
    branch_share: float = 0.4
    """Bones that start where the last one started, and not where it ended."""
    ball_share: float = 0.12
    slab_share: float = 0.1
    """One long edge, as of a wall or a passing lorry."""
    roughness: float = 0.16
    """The most that an edge wanders, as a share of the radius."""
    softness: Span = (0.8, 2.2)
    """An edge's width, in rendered pixels."""


@dataclass(frozen=True)
class Outline:
    """All that lies within a radius of some bone. The radius changes evenly along each."""

    starts: Float[np.ndarray, "bones 2"]
    ends: Float[np.ndarray, "bones 2"]
    radii: Float[np.ndarray, "bones 2"]
    roughness: Float[np.ndarray, "cells cells"]
    softness: float

    def alpha(self, points: Float[Tensor, "side side 2"]) -> Float[Tensor, "side side"]:
        """The opacity at the points of the canvas."""
        table = points.new_tensor(np.stack([self.starts, self.ends - self.starts, self.radii]))
        starts, bones, radii = table[:, :, None, None]
        offsets = points - starts
        along = ((offsets * bones).sum(-1) / bones.square().sum(-1).clip(min=1e-6)).clip(0, 1)
        distances = torch.hypot(*(offsets - along[..., None] * bones).unbind(-1))
        outside = (distances - radii[..., 0].lerp(radii[..., 1], along)).amin(0)
        cells = points.new_tensor(self.roughness)[None, None]
        outside += functional.interpolate(cells, len(points), mode="bicubic")[0, 0]
        return (0.5 - outside * len(points) / CANVAS / self.softness).clip(0, 1)


def draw_outline(sampler: Sampler, config: ShapeConfig) -> Outline:
    radius = sampler.log_uniform(*config.radius)
    if sampler.chance(config.ball_share):
        starts, ends, radii = np.zeros((1, 2)), np.zeros((1, 2)), np.full((1, 2), radius)
    elif sampler.chance(config.slab_share):
        starts, ends, radii = _draw_slab(sampler)
    else:
        starts, ends, radii = _draw_limbs(sampler, config, radius)
    roughness = sampler.rng.normal(size=(_ROUGHNESS_CELLS, _ROUGHNESS_CELLS))
    roughness *= radius * sampler.mostly_small(config.roughness)
    return Outline(starts, ends, radii, roughness, sampler.uniform(*config.softness))


def _draw_slab(sampler: Sampler) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A bone so long and thick that one of its edges is all that shows."""
    across = sampler.vector(1)
    middle = across * (CANVAS + sampler.uniform(0.1, 0.45) * SIDE)
    along = across[::-1] * (-CANVAS, CANVAS)
    return (middle - along)[None], (middle + along)[None], np.full((1, 2), CANVAS)


def _draw_limbs(
    sampler: Sampler, config: ShapeConfig, radius: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    joint, bones = sampler.rng.uniform(-SIDE / 4, SIDE / 4, 2), []
    for _ in range(config.bones):
        end = joint + sampler.vector(sampler.uniform(*config.bone_length))
        thickness = radius * sampler.uniform(0.5, 1.3)
        bones.append((joint, end, (thickness, thickness * sampler.uniform(0.5, 1))))
        if not sampler.chance(config.branch_share):
            joint = end.clip(-SIDE / 2, SIDE / 2)
    starts, ends, radii = np.array(bones).swapaxes(0, 1)
    return starts, ends, radii
