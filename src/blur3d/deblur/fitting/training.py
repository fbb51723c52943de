"""Gradient descent on bodies' grids and motion, the blur and the cameras' delays.

Training runs in rounds. A round takes a few dozen frames, so its cost is the same in any clip.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from blur3d.deblur.fitting import priors
from blur3d.deblur.fitting.adam import Learned
from blur3d.deblur.fitting.batches import Batch, Windows
from blur3d.deblur.fitting.bench import ROUND_STEPS, Bench, Level
from blur3d.deblur.fitting.residuals import ShadedPlates
from blur3d.deblur.kernels.descent import GridDescent
from blur3d.deblur.kernels.march import stacked
from blur3d.deblur.model import losses
from blur3d.deblur.model.blur import Exposure, Kernel, Taps
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.motion import DETAIL
from blur3d.deblur.model.movers import Movers

MOST_TAPS = 24
_GROUPS = 48
_PIXEL_COST = 2
"""Of fetching and shading a pixel, in rays."""
_USUAL_REACH_PX = 45
_BOUNCE_EMPHASIS = 4
_SHUTTERS = 0.01, 1.0


class Trainer:
    """Trains `movers.bodies`, in front of or behind a `context` that stays as it is."""

    def __init__(self, bench: Bench, movers: Movers, level: Level, context: Movers | None = None):
        self.bench, self.level = bench, level
        self.movers = movers.to(bench.device)
        self.context = context.to(bench.device) if context and context.bodies else None
        bodies, blur = self.movers.bodies, self.movers.blur
        self.pixels = [bench.evidence.pixel_size(body.motion.path.cpu().numpy()) for body in bodies]
        self.descents = [GridDescent(b.grid, *level.smoothing) for b in bodies]
        reaches_px = np.array([body.reach for body in bodies]) / self.pixels
        self._size = np.clip((reaches_px / _USUAL_REACH_PX) ** 2, 0.5, 1.6).mean()
        self.known = [body.motion.frames for body in bodies]
        """The frames of each body that have a pose worth training."""
        detailed = level.detail and isinstance(blur, Exposure)
        self._motions = [
            _learned(*pair, detailed) for pair in zip(bodies, self.pixels, strict=True)
        ]
        self._shared = [Learned(p, 0.01 if p is blur.shutter else 0.003) for p in blur.parameters()]
        if level.detail:
            self._shared.append(Learned(self.movers.delays, 0.01))
        self._masks = [
            priors.MaskMotion.of(body, bench) for body in movers.bodies if isinstance(blur, Kernel)
        ]

    def run(self, bounces: Sequence[float] = ()) -> Movers:
        """All the level's rounds, each on four runs of frames."""
        frames = self.movers.frames
        rounds, parts = self.level.schedule(len(frames), self.bench.effort)
        shares = np.linspace(0, 1, rounds * parts * ROUND_STEPS).reshape(rounds, parts, -1)
        for index, epoch in enumerate(shares):
            if index == rounds - max(rounds // 3, 2):
                for descent in self.descents:
                    descent.sink.seen.zero_()
            runs = np.array_split(np.roll(frames, self.bench.rng.integers(len(frames))), 4 * parts)
            deals = self.bench.rng.permutation(4 * parts).reshape(-1, 4)
            for deal, progress in zip(deals, epoch, strict=True):
                times = np.sort(np.concatenate([runs[run] for run in deal]))
                bouncing = (np.abs(times[:, None] - np.array(bounces)) < 0.8).any(axis=1)
                self.round(times, progress, np.where(bouncing, _BOUNCE_EMPHASIS, 1))
        return self.result()

    def result(self) -> Movers:
        """The trained movers on the CPU, without the cells that no ray saw."""
        bodies = tuple(
            body.with_grid(body.grid.seen_cells(descent.sink.seen))
            if descent.sink.seen.any()
            else body
            for body, descent in zip(self.movers.bodies, self.descents, strict=True)
        )
        return replace(self.movers, bodies=bodies).to(torch.device("cpu"))

    def round(
        self, times: np.ndarray, progress: np.ndarray, emphasis: np.ndarray | None = None
    ) -> None:
        """A step for each share of the level in `progress`. `emphasis` weighs the times."""
        level, rng, bodies = self.level, self.bench.rng, self.movers.bodies
        for body in bodies:
            body.forget_outline()
        windows = Windows(
            self.bench.evidence, bodies, times, self.movers.delays, self.movers.blur.shutter.item()
        )
        if not len(windows):
            return
        plates = ShadedPlates(self.context or self.movers, times)
        finest_px = min(body.cell / pixel for body, pixel in zip(bodies, self.pixels, strict=True))
        needed = windows.streaks_px / (level.tap_spacing * finest_px) + 1
        odds = needed**-level.focus * (1 if emphasis is None else emphasis[windows.rows])
        usual = np.quantile(needed, 0.8, weights=odds, method="inverted_cdf")
        count = int(np.clip(usual + 0.5, 3, MOST_TAPS))
        pixels = int(level.rays * self._size / _GROUPS / (count + _PIXEL_COST))
        self._choose_rows(times)
        for share in progress:
            order = rng.permutation(len(windows))
            chosen = order[_spread_draw(odds[order], _GROUPS * len(bodies), rng)]
            batch = windows.batch(chosen, pixels, rng, self.bench.device)
            static = plates.behind(batch, windows.rows[chosen])
            self._loss(batch, static, Taps(count, rng), len(times)).backward()
            self._step(share)

    def _loss(self, batch: Batch, static: Tensor, taps: Taps, frames: int) -> Tensor:
        """Scaled to half the summed squared error, which the grids' smoothing is set against."""
        blur, bodies, level = self.movers.blur, self.movers.bodies, self.level
        times = batch.frames - self.movers.delays[batch.cameras]
        layer = own = blur(bodies, batch.sight, times, taps, [d.sink for d in self.descents])
        if self.context:
            with torch.no_grad():
                others = self.context.blur(
                    self.context.bodies, batch.sight, times, Taps(max(taps.count, 5))
                )
            layer = stacked([own, others])
        seen, observed = (losses.perceived(light) for light in (layer.over(static), batch.observed))
        errors = (seen - observed).detach().square().sum(dim=-1, keepdim=True)
        self.bench.report(errors.mean().item() / 3)
        trust = batch.valid[..., None]
        if level.tolerance:
            trust = trust * (1 + errors / level.tolerance**2) ** -0.25
        photometric = losses.photometric(seen * trust, observed * trust)
        focal, pixel = batch.sight.focal.mean(), float(np.mean(self.pixels))
        loss = level.distortion * focal**2 * pixel**2 / bodies[0].cell * own.distortion.mean()
        loss = loss + photometric * (self.bench.weights["photometric"] if self._masks else 1)
        loss = self._regularised(loss, batch, times, taps, frames)
        return loss * batch.valid.numel() / 2

    def _regularised(
        self, loss: Tensor, batch: Batch, times: Tensor, taps: Taps, frames: int
    ) -> Tensor:
        """The kernel model's path has the poster's regularisers; the others' has ours."""
        for index, (body, known) in enumerate(zip(self.movers.bodies, self.known, strict=True)):
            motion, pixel = body.motion.cut(known), self.pixels[index]
            loss = loss + priors.smooth_pose(body, motion, pixel) / frames
            if self._masks:
                terms = priors.poster_terms(
                    motion, self._masks[index], pixel, batch, times, taps, index
                )
                loss = loss + sum(self.bench.weights[name] * term for name, term in terms.items())
            else:
                loss = loss + priors.smooth_path(motion, pixel, self.level.stiffness) / frames
        return loss

    def _step(self, share: float) -> None:
        pace, motion_pace = (
            a * (b / a) ** share if a else 0 for a, b in (self.level.paces, self.level.motion_paces)
        )
        for descent in self.descents:
            descent.step(pace)
        for learned in [*self._shared, *(part for motion in self._motions for part, _ in motion)]:
            learned.step(motion_pace)
        with torch.no_grad():
            if self.movers.blur.shutter.requires_grad:
                self.movers.blur.shutter.clamp_(*_SHUTTERS)
            if self.level.detail:
                self.movers.delays.sub_(self.movers.delays.quantile(0.5))

    def _choose_rows(self, times: np.ndarray) -> None:
        """A control point learns when the frame that it weighs on most is in the round."""
        for body, known, parts in zip(self.movers.bodies, self.known, self._motions, strict=True):
            for learned, per_frame in parts:
                frames = np.rint(body.motion.first - 1 + np.arange(len(learned.tensor)) / per_frame)
                nearest = frames.clip(known[0], known[-1])
                rows = np.isin(nearest, times) & (np.abs(frames - nearest) <= 1)
                learned.rows = torch.from_numpy(rows).to(self.bench.device)


def _spread_draw(odds: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Systematic sampling: each index comes within one of its expected number of times."""
    marks = (np.arange(count) + rng.random()) / count * odds.sum()
    return np.searchsorted(odds.cumsum()[:-1], marks)


def _learned(body: Body, pixel: float, detailed: bool) -> list[tuple[Learned, int]]:
    """The parts of the motion that learn, each with its control points a frame."""
    motion, step = body.motion, max(0.4 * pixel, body.reach / 150)
    parts = [(Learned(motion.path, step), 1), (Learned(motion.turn, 0.006), 1)]
    if detailed:
        parts.append((Learned(motion.detail, step / 2), DETAIL))
    if body.bends:
        parts.append((Learned(motion.bend, step / 2), 1))
    return parts
