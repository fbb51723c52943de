"""Fitting a layer and its motion through the blur of three frames, from coarse to fine."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from blur3d.background.pixels import downsample, gaussian, magnitude, over
from blur3d.restore.layers import losses
from blur3d.restore.layers.level import Level
from blur3d.restore.layers.losses import (
    LayerPriors,
    add_prior_gradient,
    add_stiffness,
    compare,
    step_layer,
)
from blur3d.restore.layers.motion import BEND, OWN_VELOCITY, VELOCITY
from blur3d.restore.layers.window import COARSEST, FrameWindow

_REWEIGH_STEPS = 10


@dataclass(frozen=True)
class LayerConfig:
    """Lengths are in pixels of the window's unit, and colours in tones."""

    steps: Sequence[int] = (120, 50, 28, 16, 10)
    """At each level, from a quarter of the unit size on. Further levels take the last."""
    departs: bool = True
    """Whether an exposure may depart from the course through the frames."""

    own_knee: float = 0.022
    other_knee: float = 0.025
    other_weight: float = 0.4
    """A neighbour shows the subject a little changed, so it counts less."""
    other_far: float = 0.3
    """How soon a neighbour's gross errors, as where a limb hides, stop counting."""

    colour: float = 0.0046
    matte: float = 0.0032
    clear_cut: float = 0.0013
    misfit: float = 0.014
    texture: float = 0.03
    """The priors hold for this misfit and texture. They grow with one and fall with the other."""
    misfit_power: float = 1.0
    texture_power: float = 1.4

    stiffness: float = 0.0011
    stiffness_knee: float = 2.5
    coarse_power: float = 0.4
    stiffer: Sequence[float] = (1, 4.5, 3.5, 4, 0.8)
    """For each kind of control."""
    clear_stiffness: float = 0.03
    """That of clear nodes, which would otherwise tie separate limbs together."""
    restraint: Sequence[float] = (0, 0, 7e-5, 5e-6, 2.5e-5)
    """How each kind of control is held at zero."""
    by_bend: float = 0.25
    by_speed: float = 0.09
    """Fast and bending motion departs more from its course."""
    lean: float = 0.28
    """The priors favour a shorter streak. This share of the velocity makes up for it."""

    tone_rate: float = 0.03
    opacity_rate: float = 0.06
    motion_rate: float = 0.17


def fit(window: FrameWindow, shutter: float, brightest: float, config: LayerConfig) -> Level:
    """Fits the levels down to unit scale, and returns the last. `shutter` is in frame intervals."""
    level = Level(window, shutter)
    _LevelAdam(level, brightest, config).run()
    return refine(level, window.unit, brightest, config)


def refine(level: Level, scale: int, brightest: float, config: LayerConfig) -> Level:
    """Fits finer levels, down to `scale`."""
    while level.scale > scale:
        level = Level(level.window, level.shutter, level)
        _LevelAdam(level, brightest, config).run()
    return level


def _loss_of(frame: int, config: LayerConfig) -> tuple[float, float, float]:
    if frame:
        return config.other_knee, config.other_far, config.other_weight
    return config.own_knee, 0.0, 1.0


def _per_control(kinds: Sequence[float]) -> np.ndarray:
    return np.repeat(np.array(kinds, np.float32), [2, 2, 2, 2, 8])


class _LevelAdam:
    """Adam on one level, which it changes in place."""

    def __init__(self, level: Level, brightest: float, config: LayerConfig) -> None:
        self.level, self.brightest, self.config = level, brightest, config
        self.pixel = level.scale / level.window.unit
        self.smeared, self.d_layer = np.zeros((2, *level.shape), np.float32)
        self.moments = np.zeros((len(level.blocks), 4, 2, 16), np.float32)
        self.mean, self.power = np.zeros((2, *level.motion.controls.shape), np.float32)
        self.stiffer = _per_control(config.stiffer)
        self.texture = config.texture
        if not config.departs:
            level.motion.controls[..., 2 * OWN_VELOCITY :] = 0

    def run(self) -> None:
        plan = self.config.steps
        steps = plan[min(int(np.log2(COARSEST / self.pixel)), len(plan) - 1)]
        for step in range(steps):
            if step % _REWEIGH_STEPS == 0:
                self._weigh_nodes()
            if step % (2 * _REWEIGH_STEPS) == _REWEIGH_STEPS // 2:
                self._measure_misfit()
            unbiased = np.sqrt(1 - losses.MEMORY ** (step + 1)) / (
                1 - losses.MOMENTUM ** (step + 1)
            )
            rate = float(unbiased * min(1, 0.2 + 1.6 * (1 - step / steps)))
            d_controls = reduce(np.add, map(self._data_gradient, range(len(self.level.bases))))
            self._step_layer(rate)
            self._step_motion(rate, d_controls)

    def _data_gradient(self, frame: int) -> np.ndarray:
        level, basis = self.level, self.level.bases[frame]
        paths = level.paths(basis)
        self.smeared.fill(0)
        level.smear(paths, out=self.smeared)
        compare(self.smeared, *level.pictures[frame], *_loss_of(frame, self.config))
        return level.smear_backward(paths, self.smeared, self.d_layer) @ basis.T

    def _step_layer(self, rate: float) -> None:
        level, config = self.level, self.config
        prior_scale = (
            (level.misfit or config.misfit) / config.misfit
        ) ** config.misfit_power / max(self.pixel, 1)
        colour = (
            config.colour * prior_scale * (config.texture / self.texture) ** config.texture_power
        )
        priors = LayerPriors(
            colour, config.matte * prior_scale, config.clear_cut * prior_scale**0.6
        )
        add_prior_gradient(level.state, level.blocks, level.inside, priors, self.d_layer)
        rates = rate * config.tone_rate, rate * config.opacity_rate
        step_layer(
            level.state,
            level.blocks,
            self.d_layer,
            self.moments,
            rates,
            self.brightest,
            level.layer,
        )

    def _step_motion(self, rate: float, gradient: np.ndarray) -> None:
        motion, config = self.level.motion, self.config
        excess = motion.controls.copy()
        excess[..., 2 * OWN_VELOCITY :][..., :2] -= config.lean * motion[VELOCITY]
        gradient += self.restraint * excess
        knee = config.stiffness_knee / self.pixel
        add_stiffness(motion.controls, self.links, self.stiffer, knee, gradient)
        gradient = 0.3 * gradient + 0.7 * gaussian(gradient, 1)
        if not config.departs:
            gradient[..., 2 * OWN_VELOCITY :] = 0
        self.mean += (1 - losses.MOMENTUM) * (gradient - self.mean)
        self.power += (1 - losses.MEMORY) * (gradient**2 - self.power)
        rate *= config.motion_rate * (self.pixel / 4) ** 0.3
        motion.controls[...] -= rate * self.mean / (np.sqrt(self.power) + losses.ADAM_FLOOR)

    def _weigh_nodes(self) -> None:
        motion, config, cell = self.level.motion, self.config, self.level.motion.cell
        opacity = self.level.state[:: cell // 4, :: cell // 4, 3]
        mass = gaussian(np.pad(opacity, (0, 4), "edge"), 2)[::4, ::4]
        mass = mass[: len(motion.controls), : motion.controls.shape[1]] + config.clear_stiffness
        self.links = np.zeros((*mass.shape, 2), np.float32)
        self.links[:, :-1, 0] = np.minimum(mass[:, 1:], mass[:, :-1])
        self.links[:-1, :, 1] = np.minimum(mass[1:], mass[:-1])
        self.links *= config.stiffness * cell * self.pixel**config.coarse_power
        slack = config.by_bend * magnitude(motion[BEND]) + config.by_speed * magnitude(
            motion[VELOCITY]
        )
        slack = (1 + slack * self.pixel) ** 2
        area = mass[..., None] * cell**2 * self.pixel
        self.restraint = _per_control(config.restraint) * area / slack

    def _measure_misfit(self) -> None:
        """Measures the neighbours' error on the subject, and the mean step between its tones.

        The error is taken at the coarsest size, so that detail not yet resolved does not count.
        """
        level, errors = self.level, [np.empty((0, 3))]
        coarse = COARSEST * level.window.unit // level.scale
        for (tones, plate), basis in zip(level.pictures[1:], level.bases[1:], strict=True):
            self.smeared.fill(0)
            smeared = level.smear(level.paths(basis), out=self.smeared)
            smeared, tones, plate = (downsample(p, coarse) for p in (smeared, tones, plate))
            covered = (smeared[..., 3] > 0.5) & (tones[..., 3] > 0.99)
            errors.append(np.abs(tones[covered][:, :3] - over(smeared[covered], plate[covered])))
        if len(error := np.concatenate(errors)):
            level.misfit = float(error.mean()) + 1e-3
        rows, columns = (2 * index for index in np.nonzero(level.state[::2, ::2, 3] > 0.8))
        if len(rows):
            here, *next_to = (
                level.state[rows + y, columns + x, :3] for y, x in ((0, 0), (0, 1), (1, 0))
            )
            step = sum(np.abs(other - here).mean() for other in next_to)
            self.texture = float(step) / self.pixel**0.5 + 1e-3
