"""The one adjustment. It minimises, over the cameras and whatever the evidence brings with it,

    Σ c²·log(1 + |residual|² / c²) + Σ ((parameter − prior) / σ)²

where the residuals are those of points, flights, outlines or edges, in standard errors.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike

from blur3d.deblur.rig.cameras import LOG_FOCAL, POSE, RADIAL, READOUT, START, Parameters
from blur3d.deblur.rig.observations import Observations
from blur3d.geometry.least_squares import Problem, ResidualBlock, Unknowns


@dataclass(frozen=True)
class BundleConfig:
    loss_scale: float = 2.5
    """c in the loss. A right residual in two dimensions passes it one time in twenty."""
    gate: float = 6.0
    """An observation that misses by more standard errors is left out."""
    readout_s: float = 0.015
    """The prior's mean. Phones take 5 to 30 ms, and global shutters none."""
    readout_sigma_s: float = 0.012
    radial_sigma: tuple[float, float] = (0.08, 0.02)
    """The priors of k1 and k2 at the nominal focal length. They grow as f² and f⁴."""
    stated_focal_sigma: float = 0.12
    """Of a log focal length that a clip's metadata states, since video crops the sensor."""


CONFIG = BundleConfig()


class Evidence(Protocol):
    def blocks(self, cameras: Unknowns) -> list[ResidualBlock]:
        """Its residuals, with its own unknowns started from these cameras."""


@dataclass(frozen=True, eq=False)
class Bundle:
    """A rig while it is being found. Its first placed camera holds the frame and the clock.

    Lengths are such that cameras stand about 1 apart.
    """

    cameras: Parameters
    free: Bool[np.ndarray, "cameras 11"]
    """The parameters that are adjusted. The others are given."""
    placed: tuple[int, ...] = ()
    focal_sigma: float = 1.0
    """Of the log focal length, about the nominal 65° lens: from 120° to 26°."""
    stated_focals: Mapping[int, float] = field(default_factory=dict)
    """The log focal lengths of the cameras whose clips' metadata name a lens."""

    @property
    def posed(self) -> bool:
        """Whether the poses are given."""
        return not self.free[:, POSE].any()

    def with_values(self, where: Any, values: ArrayLike) -> "Bundle":
        """A copy in which cameras[where] = values."""
        cameras = self.cameras.copy()
        cameras[where] = values
        return replace(self, cameras=cameras)

    def holding(self, where: Any) -> "Bundle":
        """A copy in which cameras[where] are not free."""
        free = self.free.copy()
        free[where] = False
        return replace(self, free=free)

    def inliers(self, seen: Observations, slack: float = 1) -> Observations:
        """Keeps what the placed cameras see within `slack` times the gate."""
        seen = seen[np.isin(seen.camera, self.placed)].shared()
        return seen.inliers(self.cameras, slack * CONFIG.gate)

    def unknowns(self) -> Unknowns:
        sigma, mean = np.ones_like(self.cameras), self.cameras.copy()
        zooms = np.exp(self.cameras[:, LOG_FOCAL, None].clip(0, 2))
        mean[:, LOG_FOCAL], sigma[:, LOG_FOCAL] = 0, self.focal_sigma
        mean[:, RADIAL], sigma[:, RADIAL] = 0, CONFIG.radial_sigma * zooms ** (2, 4)
        mean[:, READOUT], sigma[:, READOUT] = CONFIG.readout_s, CONFIG.readout_sigma_s
        for camera, stated in self.stated_focals.items():
            mean[camera, LOG_FOCAL], sigma[camera, LOG_FOCAL] = stated, CONFIG.stated_focal_sigma
        sigma[self.placed[0], POSE] = sigma[self.placed[0], START] = 0
        placed = np.isin(np.arange(len(self.cameras)), self.placed)
        return Unknowns(self.cameras, sigma * self.free * placed[:, None], mean, "cameras")


@dataclass(frozen=True, eq=False)
class Adjustment:
    bundle: Bundle
    problem: Problem

    @cached_property
    def covariance(self) -> Float[np.ndarray, "values values"]:
        """Of the cameras' parameters."""
        return self.problem.covariance(self.problem.named["cameras"])

    @property
    def errors(self) -> Parameters:
        return np.sqrt(np.diagonal(self.covariance).clip(min=0)).reshape(self.bundle.cameras.shape)

    @cached_property
    def misfit(self) -> float:
        """χ² without the focal lengths' prior, which must not rule out a rival. Metadata stays."""
        free = self.problem.named["cameras"].free[:, LOG_FOCAL].copy()
        free[list(self.bundle.stated_focals)] = False
        prior = np.square(self.bundle.cameras[free, LOG_FOCAL] / self.bundle.focal_sigma).sum()
        return self.problem.cost() - float(prior)


def adjust(bundle: Bundle, evidence: Sequence[Evidence], *stages: tuple[float, int]) -> Adjustment:
    """Fits the free parameters to the evidence, in stages of (slack, rounds).

    A slack over 1 widens the loss, for a start that may miss by far.
    """
    cameras = bundle.unknowns()
    blocks = [block for own in evidence for block in own.blocks(cameras)]
    for slack, rounds in stages or [(1, 10)]:
        problem = Problem(blocks, slack * CONFIG.loss_scale).solve(rounds)
    return Adjustment(replace(bundle, cameras=cameras.values), problem)
