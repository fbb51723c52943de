"""Finding the lamps whose shadows explain where the static scene darkens."""

from dataclasses import replace

import cv2
import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor
from torch.nn.functional import normalize

from blur3d.deblur.fitting import plates
from blur3d.deblur.fitting.batches import Batch, Evidence
from blur3d.deblur.model.blur import Taps
from blur3d.deblur.model.light import Lamp, Shadows, shadow_instants
from blur3d.deblur.model.losses import perceived
from blur3d.deblur.model.movers import Movers

_MOST_LAMPS = 2
_LEAST_GAIN = 0.2
"""The share of the static scene's change that a lamp must explain."""
_FRAMES, _CAMERAS, _PIXELS = 12, 4, 512


@torch.no_grad()
def fit_lamps(evidence: Evidence, movers: Movers, rng: np.random.Generator) -> Movers:
    """Refines the lamps that there are, and looks for more."""
    shade = _Shade(evidence, movers, rng)
    lamps: list[Lamp] = []
    for index in range(_MOST_LAMPS):
        start = movers.lamps[index] if index < len(movers.lamps) else shade.guess(rng)
        if shade.fitted(start)[1] < _LEAST_GAIN / 2:
            break
        lamp, gain = shade.refined(start)
        if gain < _LEAST_GAIN:
            break
        lamps.append(lamp)
        shade.remove(lamp)
    return replace(movers, lamps=tuple(lamps))


class _Shade:
    """Static pixels that no body covers, most of them near a dimmed one."""

    def __init__(self, evidence: Evidence, movers: Movers, rng: np.random.Generator):
        self.bodies = movers.bodies
        frames = movers.frames[:: -(-len(movers.frames) // _FRAMES)]
        rows = np.arange(len(frames)).repeat(_CAMERAS)
        cameras = rng.permutation(len(rows) * len(evidence.footage.views))[: len(rows)] % len(
            evidence.footage.views
        )
        own = frames[rows] + movers.delays.round().long().numpy()[cameras]
        recorded = (own >= 0) & (own < evidence.footage.frame_count)
        batch, odds = _draw(evidence, cameras[recorded], own[recorded], rng)
        times = batch.frames - movers.delays[batch.cameras]
        clear = movers.blur(movers.bodies, batch.sight, times, Taps(7)).opacity < 0.02
        self.times, self.rows = (
            torch.tensor(frames, dtype=torch.float32),
            torch.from_numpy(rows[recorded]),
        )
        self.instants, self.points = (
            shadow_instants(times, movers.blur.shutter),
            batch.sight.surface(),
        )
        scale = (clear * batch.valid / odds).sqrt()[..., None] / perceived(batch.plate)
        self.lit = batch.plate * scale
        self.lost = (batch.plate - batch.observed).maximum(-batch.plate / 4) * scale
        self.total = float(self.lost.square().sum()) + 1e-9

    def guess(self, rng: np.random.Generator) -> Lamp:
        """Tries the directions from darkened points to the largest body, which counts as a ball."""
        body = self.bodies[0]
        towards = body.motion.position(self.instants.mean(dim=1))[:, None] - self.points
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
            body.motion.path.mean(dim=0), directions[int(np.argmax(gains))], 0, 0.02, torch.zeros(3)
        )

    def fitted(self, lamp: Lamp) -> tuple[Lamp, float]:
        """The lamp at its best strength, and the share of the change that it then explains."""
        strength, gain = self._strength(self._cover(lamp))
        return replace(lamp, strength=strength), gain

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


def _draw(
    evidence: Evidence, cameras: np.ndarray, frames: np.ndarray, rng: np.random.Generator
) -> tuple[Batch, Tensor]:
    """Pixels, and how much likelier than the average each was to be drawn."""
    footage, pixels, odds = evidence.footage, [], []
    for camera, frame in zip(cameras, frames, strict=True):
        view, small = footage.views[camera], footage.small[camera]
        dimmed = cv2.medianBlur((footage.marks(camera, frame) == plates.DIMMED).astype(np.uint8), 3)
        chance = 1 + 100.0 * cv2.dilate(dimmed, np.ones((7, 7), np.uint8)).ravel()
        drawn = rng.choice(len(chance), _PIXELS, p=chance / chance.sum())
        places = np.c_[drawn % small.width, drawn // small.width] + rng.random((_PIXELS, 2))
        pixels.append(places * (view.width / small.width, view.height / small.height))
        odds.append(chance[drawn] / chance.mean())
    return evidence.batch(cameras, frames, np.array(pixels, int)), torch.tensor(
        np.array(odds)
    ).float()
