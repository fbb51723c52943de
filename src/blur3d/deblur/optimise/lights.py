"""Finding the lights whose shadows explain where the static scene darkens."""

from dataclasses import replace

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor
from torch.nn.functional import normalize

from blur3d.background.foreground import SHADOW
from blur3d.background.lighting import gain
from blur3d.background.pixels import despeckle, dilate, to_light
from blur3d.deblur.model.light import Light, Shadows, shadow_instants
from blur3d.deblur.model.picture import surface
from blur3d.deblur.optimise.context import FitContext, FitState
from blur3d.deblur.optimise.selection import Price
from blur3d.deblur.optimise.thumbnails import Thumbnail
from blur3d.threads import spread

_MOST_LIGHTS = 2
_FRAMES, _CAMERAS, _PIXELS = 12, 4, 512


@torch.no_grad()
def fit_lights(context: FitContext, state: FitState) -> FitState:
    """Shadows need a static surface to fall on, so a rig that shares no background gets none."""
    if not any(occluder.any() for occluder in context.occluders):
        return state
    darkening = _Darkening(context, state)
    lights: list[Light] = []
    for _ in range(_MOST_LIGHTS):
        start = darkening.guess(context.rng)
        if not Price.LIGHT.is_paid(1 - 2 * darkening.fitted(start)[1]):  # Not even halfway.
            break
        light, share = darkening.refined(darkening.refined(start)[0])
        if not Price.LIGHT.is_paid(1 - share):
            break
        lights.append(light)
        darkening.remove(light)
    return replace(state, movers=replace(state.movers, lights=tuple(lights)))


class _Darkening:
    """Static pixels that no body covers, most of them near a dimmed one."""

    def __init__(self, context: FitContext, state: FitState):
        movers = state.movers
        self.bodies = [body.thinned(2000) for body in movers.bodies]
        frames = movers.frames[:: -(-len(movers.frames) // _FRAMES)]
        seen = [
            (row, each)
            for row, time in enumerate(frames)
            for each in Thumbnail.all_at(context, state, time, _CAMERAS)
        ]
        self.times, self.rows = torch.tensor(frames).float(), torch.tensor([row for row, _ in seen])
        self.instants = shadow_instants(
            torch.tensor([each.time for _, each in seen]), movers.blur.shutter.item()
        )
        jobs = zip((each for _, each in seen), context.rng.spawn(len(seen)), strict=True)
        drawn = spread(lambda job: _sampled(*job), jobs)
        self.points, self.lit, self.lost = (
            torch.tensor(np.array(part)).float() for part in zip(*drawn, strict=True)
        )
        self.total = float(self.lost.square().sum()) + 1e-9

    def guess(self, rng: np.random.Generator) -> Light:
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
                (lengths - (towards @ way).relu() ** 2 < (0.7 * body.radius) ** 2).float()
            )[1]
            for way in directions
        ]
        return Light(
            body.position(self.times).mean(dim=0),
            directions[int(np.argmax(gains))],
            0,
            0.02,
            torch.zeros(3),
        )

    def fitted(self, light: Light) -> tuple[Light, float]:
        """The light at its best strength, and the share of the change that it then explains."""
        strength, share = self._strength(self._cover(light))
        return replace(light, strength=strength), share

    def refined(self, light: Light) -> tuple[Light, float]:
        sideways = torch.linalg.svd(light.direction[None]).Vh[1:]
        radius = self.bodies[0].radius

        def changed(x: np.ndarray) -> Light:
            direction = normalize(light.direction + torch.tensor(x[:2]).float() @ sideways, dim=0)
            nearness = abs(light.nearness + float(x[2]) / radius)
            return replace(
                light,
                direction=direction,
                nearness=nearness,
                softness=abs(light.softness + float(x[3])),
            )

        simplex = np.r_[np.zeros((1, 4)), np.diag([0.04, 0.04, 0.01, 0.03])]
        options = {"initial_simplex": simplex, "maxfev": 60, "xatol": 2e-3, "fatol": 1e-3}
        best = minimize(
            lambda x: -self.fitted(changed(x))[1], simplex[0], method="Nelder-Mead", options=options
        )
        return self.fitted(changed(best.x))

    def remove(self, light: Light) -> None:
        taken = self._cover(light)[..., None] * light.strength * self.lit
        self.lit, self.lost = self.lit - taken, self.lost - taken

    def _cover(self, light: Light) -> Tensor:
        return Shadows(self.bodies, [light], self.times, 32).covers(
            self.points, self.rows, self.instants
        )[0]

    def _strength(self, cover: Tensor) -> tuple[Tensor, float]:
        full = (cover[..., None] * self.lit).flatten(0, 1)
        product, square = (full * self.lost.flatten(0, 1)).sum(dim=0), full.square().sum(dim=0)
        strength = (product / (square + 1e-9)).clamp(0, 1)
        return strength, float((2 * strength * product - strength**2 * square).sum()) / self.total


def _sampled(
    thumbnail: Thumbnail, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Static points, with their light and what they lose of it, weighted against their odds."""
    dimmed = despeckle(thumbnail.labels == SHADOW)
    chance = 1 + 100.0 * dilate(dimmed, 3).ravel()
    drawn = rng.choice(len(chance), _PIXELS, p=chance / chance.sum())
    where = np.unravel_index(drawn, dimmed.shape)
    clear = (thumbnail.alpha[where] < 0.02) & (thumbnail.disparity[where] > 0)
    clear &= ~dilate(thumbnail.foreground, 1)[where]
    frame, plate = thumbnail.frame(), thumbnail.plate()
    plate, frame = (plate * gain(plate, frame))[where], frame[where]
    scale = np.sqrt(clear * chance.mean() / chance[drawn])[:, None] / plate
    lit, lost = to_light(plate), plate**2 - frame**2
    points = surface(thumbnail.view, torch.from_numpy(thumbnail.disparity)).numpy()[where]
    return points, lit * scale, np.maximum(lost, -lit / 4) * scale
