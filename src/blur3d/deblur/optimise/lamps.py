"""Finding the lamps whose shadows explain where the static scene darkens."""

from dataclasses import replace

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor
from torch.nn.functional import normalize

from blur3d.background.foreground import FOREGROUND, SHADOW
from blur3d.background.lighting import gain
from blur3d.background.pixels import despeckle, dilate, to_light
from blur3d.deblur.model.light import Lamp, Shadows, shadow_instants
from blur3d.deblur.model.picture import surface
from blur3d.deblur.optimise.context import FitContext, FitState
from blur3d.deblur.optimise.coverage import Glance, glances

_MOST_LAMPS = 2
_LEAST_GAIN = 0.2
"""The share of the static scene's change that a lamp must explain."""
_FRAMES, _CAMERAS, _PIXELS = 12, 4, 512


@torch.no_grad()
def fit_lamps(context: FitContext, estimate: FitState) -> FitState:
    """Shadows need a static surface to fall on, so a rig that shares no background gets none."""
    if not any(footage.disparity.any() for footage in context.footages):
        return estimate
    shade = _Shade(context, estimate)
    lamps: list[Lamp] = []
    for _ in range(_MOST_LAMPS):
        start = shade.guess(context.rng)
        if shade.fitted(start)[1] < _LEAST_GAIN / 2:
            break
        lamp, share = shade.refined(shade.refined(start)[0])
        if share < _LEAST_GAIN:
            break
        lamps.append(lamp)
        shade.remove(lamp)
    return replace(estimate, movers=replace(estimate.movers, lamps=tuple(lamps)))


class _Shade:
    """Static pixels that no body covers, most of them near a dimmed one."""

    def __init__(self, context: FitContext, estimate: FitState):
        movers = estimate.movers
        self.bodies, frames = movers.bodies, movers.frames[:: -(-len(movers.frames) // _FRAMES)]
        seen = [
            (row, each)
            for row, time in enumerate(frames)
            for each in glances(context, estimate, time, _CAMERAS)
        ]
        self.times, self.rows = torch.tensor(frames).float(), torch.tensor([row for row, _ in seen])
        self.instants = shadow_instants(
            torch.tensor([each.time for _, each in seen]), movers.blur.shutter.item()
        )
        drawn = (_drawn(each, context.rng) for _, each in seen)
        self.points, self.lit, self.lost = (
            torch.tensor(np.array(part)).float() for part in zip(*drawn, strict=True)
        )
        self.total = float(self.lost.square().sum()) + 1e-9

    def guess(self, rng: np.random.Generator) -> Lamp:
        """Tries the directions from darkened points to the largest body, which counts as a ball."""
        body = self.bodies[0]
        towards = body.position(self.instants.mean(dim=1))[:, None] - self.points
        odds = self.lost.sum(dim=-1).clamp(min=0).flatten().double().numpy() ** 2 + 1e-12
        directions = normalize(
            towards.flatten(0, 1)[rng.choice(len(odds), 200, p=odds / odds.sum())], dim=1
        )
        lengths = towards.square().sum(dim=-1)
        gains = [
            self._strength(
                (lengths - (towards @ way).relu() ** 2 < (0.7 * body.reach) ** 2).float()
            )[1]
            for way in directions
        ]
        return Lamp(
            body.position(self.times).mean(dim=0),
            directions[int(np.argmax(gains))],
            0,
            0.02,
            torch.zeros(3),
        )

    def fitted(self, lamp: Lamp) -> tuple[Lamp, float]:
        """The lamp at its best strength, and the share of the change that it then explains."""
        strength, share = self._strength(self._cover(lamp))
        return replace(lamp, strength=strength), share

    def refined(self, lamp: Lamp) -> tuple[Lamp, float]:
        sideways = torch.linalg.svd(lamp.direction[None]).Vh[1:]
        reach = self.bodies[0].reach

        def changed(x: np.ndarray) -> Lamp:
            direction = normalize(lamp.direction + torch.tensor(x[:2]).float() @ sideways, dim=0)
            nearness = abs(lamp.nearness + float(x[2]) / reach)
            return replace(
                lamp,
                direction=direction,
                nearness=nearness,
                softness=abs(lamp.softness + float(x[3])),
            )

        simplex = np.r_[np.zeros((1, 4)), np.diag([0.04, 0.04, 0.01, 0.03])]
        options = {"initial_simplex": simplex, "maxfev": 60, "xatol": 2e-3, "fatol": 1e-3}
        best = minimize(
            lambda x: -self.fitted(changed(x))[1], simplex[0], method="Nelder-Mead", options=options
        )
        return self.fitted(changed(best.x))

    def remove(self, lamp: Lamp) -> None:
        taken = self._cover(lamp)[..., None] * lamp.strength * self.lit
        self.lit, self.lost = self.lit - taken, self.lost - taken

    def _cover(self, lamp: Lamp) -> Tensor:
        return Shadows(self.bodies, [lamp], self.times, 32).covers(
            self.points, self.rows, self.instants
        )[0]

    def _strength(self, cover: Tensor) -> tuple[Tensor, float]:
        full = (cover[..., None] * self.lit).flatten(0, 1)
        product, square = (full * self.lost.flatten(0, 1)).sum(dim=0), full.square().sum(dim=0)
        strength = (product / (square + 1e-9)).clamp(0, 1)
        return strength, float((2 * strength * product - strength**2 * square).sum()) / self.total


def _drawn(glance: Glance, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Static points, with their light and what they lose of it, weighted against their odds."""
    dimmed = despeckle(glance.marks == SHADOW)
    chance = 1 + 100.0 * dilate(dimmed, 3).ravel()
    drawn = rng.choice(len(chance), _PIXELS, p=chance / chance.sum())
    where = np.unravel_index(drawn, dimmed.shape)
    clear = (glance.cover[where] < 0.02) & (glance.disparity[where] > 0)
    clear &= ~dilate(despeckle(glance.marks == FOREGROUND), 1)[where]
    frame, plate = glance.frame(), glance.plate()
    plate, frame = (plate * gain(plate, frame))[where], frame[where]
    scale = np.sqrt(clear * chance.mean() / chance[drawn])[:, None] / plate
    lit, lost = to_light(plate), plate**2 - frame**2
    points = surface(glance.view, torch.from_numpy(glance.disparity)).numpy()[where]
    return points, lit * scale, np.maximum(lost, -lit / 4) * scale
