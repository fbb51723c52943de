"""Gradient descent on bodies' grids and motion, the blur and the cameras' delays.

Training runs in rounds. A round takes a few dozen frames, so its cost is the same in any clip.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from blur3d.deblur.field.descent import GridDescent
from blur3d.deblur.field.march import Layer, stacked
from blur3d.deblur.fitting import priors
from blur3d.deblur.fitting.adam import Learned
from blur3d.deblur.fitting.batches import Batch, Evidence, Windows
from blur3d.deblur.fitting.tracking import Track
from blur3d.deblur.model import losses
from blur3d.deblur.model.blur import Exposure, Kernel, Taps
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.light import Shadows, shadow_instants
from blur3d.deblur.model.motion import DETAIL
from blur3d.deblur.model.movers import Movers

ROUND_STEPS = 25
ROUND_FRAMES = 32
MOST_TAPS = 24
_GROUPS = 48
_PIXEL_COST = 2
"""Of fetching and shading a pixel, in rays."""
_USUAL_REACH_PX = 45
_SHUTTERS = 0.01, 1.0


@dataclass(frozen=True)
class Level:
    """The settings of one stretch of training."""

    rounds: int
    rays: int
    """A step, for each body of the usual size."""
    paces: tuple[float, float]
    """The grids' step sizes at the start and at the end, as shares of the full ones."""
    motion_paces: tuple[float, float]
    density_smoothing: float
    colour_smoothing: float
    tap_spacing: float = 1.5
    """In cells."""
    focus: float = 0
    """How much sharper frames, which hold the fine detail, are preferred: a power of the blur."""
    stiffness: float = 1
    """Of the path. A sharp model pins the path by itself, and smoothing only biases it."""
    distortion: float = 1e-4
    detail: bool = False
    """Whether paths may change within a frame, and cameras' delays by parts of one."""
    tolerance: float | None = None
    """Errors far above this count for less."""

    def schedule(self, frames: int, effort: float) -> tuple[int, int]:
        """How often the clip is gone through, and in how many rounds each time.

        A long clip is gone through less often, since all its frames teach the same grids.
        """
        parts = -(-frames // ROUND_FRAMES)
        return max(round(self.rounds * effort / max(parts, 1) ** (1 / 3)), 2), parts

    def steps(self, frames: int, effort: float) -> int:
        return ROUND_STEPS * math.prod(self.schedule(frames, effort))


@dataclass(frozen=True, eq=False)
class Bench:
    """What every stretch of training works with."""

    evidence: Evidence
    device: torch.device
    rng: np.random.Generator
    report: Callable[[float], None]
    """Takes a step's mean squared error."""
    effort: float
    weights: Mapping[str, float]
    tracks: Sequence[Track]


class Trainer:
    """Trains `movers.bodies`, in front of or behind a `context` that stays as it is."""

    def __init__(self, bench: Bench, movers: Movers, level: Level, context: Movers | None = None):
        self.bench, self.level = bench, level
        self.movers = movers.to(bench.device)
        self.context = context.to(bench.device) if context and context.bodies else None
        bodies, blur = self.movers.bodies, self.movers.blur
        self.pixels = [bench.evidence.pixel_size(body.motion.path.cpu().numpy()) for body in bodies]
        self.descents = [
            GridDescent(b.grid, level.density_smoothing, level.colour_smoothing) for b in bodies
        ]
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
            priors.MaskMotion.of(
                _nearest(bench.tracks, body), bench.evidence.footage.frame_count, bench.device
            )
            for body in (movers.bodies if isinstance(blur, Kernel) else ())
        ]

    def run(self) -> Movers:
        """All the level's rounds."""
        frames = self.movers.frames
        rounds, parts = self.level.schedule(len(frames), self.bench.effort)
        shares = np.linspace(0, 1, rounds * parts * ROUND_STEPS).reshape(rounds, parts, -1)
        for index, epoch in enumerate(shares):
            if index == rounds - max(rounds // 3, 2):
                for descent in self.descents:
                    descent.sink.seen.zero_()
            runs = np.array_split(np.roll(frames, self.bench.rng.integers(len(frames))), 4 * parts)
            for chosen, progress in zip(
                self.bench.rng.permutation(4 * parts).reshape(-1, 4), epoch, strict=True
            ):
                self.round(np.sort(np.concatenate([runs[run] for run in chosen])), progress)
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
        shadows = _shadows(self.context or self.movers, times)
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
            static = behind(self.context or self.movers, shadows, batch, windows.rows[chosen])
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
        for index, (body, known) in enumerate(zip(bodies, self.known, strict=True)):
            motion, pixel = body.motion.cut(known), self.pixels[index]
            loss = loss + priors.smooth_pose(body, motion, pixel) / frames
            if self._masks:
                terms = priors.poster_terms(
                    motion, self._masks[index], pixel, batch, times, taps, index
                )
                loss = loss + sum(self.bench.weights[name] * term for name, term in terms.items())
            else:
                loss = loss + priors.smooth_path(motion, pixel, level.stiffness) / frames
        return loss * batch.valid.numel() / 2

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
    return np.searchsorted(
        odds.cumsum()[:-1], (np.arange(count) + rng.random()) / count * odds.sum()
    )


def _learned(body: Body, pixel: float, detailed: bool) -> list[tuple[Learned, int]]:
    """The parts of the motion that learn, each with its control points a frame."""
    motion, step = body.motion, max(0.4 * pixel, body.reach / 150)
    parts = [(Learned(motion.path, step), 1), (Learned(motion.turn, 0.006), 1)]
    if detailed:
        parts.append((Learned(motion.detail, step / 2), DETAIL))
    if body.bends:
        parts.append((Learned(motion.bend, step / 2), 1))
    return parts


def _nearest(tracks: Sequence[Track], body: Body) -> Track:
    """The track that a body was made from."""

    def distance(track: Track) -> float:
        frames = np.intersect1d(track.frames, body.motion.frames)
        path = body.motion.position(torch.tensor(frames, dtype=torch.float32)).numpy()
        gaps = np.linalg.norm(track.positions[frames - track.first] - path, axis=1)
        return float(np.median(gaps)) if len(frames) else np.inf

    return min(tracks, key=distance)


def _shadows(movers: Movers, times: np.ndarray) -> Shadows:
    return Shadows(movers.bodies, movers.lamps, movers.delays.new_tensor(times), size=40)


@torch.no_grad()
def behind(movers: Movers, shadows: Shadows, batch: Batch, rows: np.ndarray) -> Tensor:
    """The plate under the bodies' shadows, which are blurred as the bodies are."""
    if not movers.lamps:
        return batch.plate
    instants = shadow_instants(batch.frames - movers.delays[batch.cameras], movers.blur.shutter)
    return shadows.dim(
        batch.plate, batch.sight.surface(), torch.as_tensor(rows, device=instants.device), instants
    )


@torch.no_grad()
def frame_errors(bench: Bench, movers: Movers, index: int) -> tuple[np.ndarray, np.ndarray]:
    """The squared error around one body in each of its frames: with it, and without it."""
    body, rng = movers.bodies[index], np.random.default_rng(0)
    errors = np.zeros((2, len(body.motion.frames)))
    for times in np.array_split(body.motion.frames, -(-len(body.motion.frames) // ROUND_FRAMES)):
        windows = Windows(bench.evidence, [body], times, movers.delays, movers.blur.shutter.item())
        if not len(windows):
            continue
        batch = windows.batch(np.arange(len(windows)), 96, rng)
        static = behind(movers, _shadows(movers, times), batch, windows.rows)
        when, taps = batch.frames - movers.delays[batch.cameras], Taps(9)
        for row, bodies in zip(
            errors, (movers.bodies, [b for b in movers.bodies if b is not body]), strict=True
        ):
            layer = (
                movers.blur(bodies, batch.sight, when, taps) if bodies else Layer(torch.zeros(6))
            )
            error = (
                losses.perceived(layer.over(static)) - losses.perceived(batch.observed)
            ).square()
            sums = (error.sum(dim=-1) * batch.valid).sum(dim=1).numpy()
            np.add.at(row, times[windows.rows] - body.motion.first, sums)
    return errors[0], errors[1]
