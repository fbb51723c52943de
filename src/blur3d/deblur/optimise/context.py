"""What every stage of a fit is given, and what it changes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from blur3d.deblur.model.blur import Blur
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.movers import Movers
from blur3d.deblur.optimise.footage import Footage
from blur3d.deblur.viewpoint import Viewpoint


@dataclass(frozen=True, eq=False)
class FitContext:
    footages: Sequence[Footage]
    given: Sequence[Viewpoint]
    """The training cameras in the normalised world, before what moves has corrected them."""
    frame_count: int
    rng: np.random.Generator
    effort: float
    device: torch.device
    poster_weights: Mapping[str, float]
    advance: Callable[..., None]
    """Takes the share of the stage that was just done, and a note."""

    @property
    def interval(self) -> float:
        """From one recorded frame to the next in the usual camera, in fitted frames."""
        return float(np.median([footage.interval for footage in self.footages]))

    @property
    def exposures(self) -> Float[Tensor, " camera"]:
        """Over their median. One that is not stated is the usual share of its interval."""
        shares = [each.exposure / each.interval for each in self.footages if each.exposure]
        usual = float(np.median(shares or 1))
        stated = torch.tensor(
            [each.exposure or usual * each.interval for each in self.footages]
        ).float()
        return stated / stated.quantile(0.5)

    @cached_property
    def shares_background(self) -> bool:
        """Whether all cameras see much of a static surface whose depth is known."""
        return all((footage.disparity > 0).mean() > 0.3 for footage in self.footages)

    def steps(self, usual: float) -> int:
        """For the first fit of a body, which needs a fair share of them at any effort."""
        return round(usual * max(self.effort, 0.1) ** 0.4)


@dataclass(frozen=True, eq=False)
class FitState:
    movers: Movers
    views: Sequence[Viewpoint]
    gains: Float[Tensor, "camera 3"]

    def with_bodies(self, *bodies: Body) -> "FitState":
        return replace(self, movers=replace(self.movers, bodies=bodies))

    def with_last(self, body: Body) -> "FitState":
        return self.with_bodies(*self.movers.bodies[:-1], body)

    def with_blur(self, blur: Blur) -> "FitState":
        return replace(self, movers=replace(self.movers, blur=blur))

    def to(self, device: torch.device) -> "FitState":
        """A copy that can be trained without changing this one."""
        return FitState(self.movers.to(device), self.views, self.gains.to(device, copy=True))

    def frames_at(
        self, context: FitContext, time: float, most: int | None = None
    ) -> list[tuple[int, int]]:
        """Each camera that was recording, or `most` of them at random, with its nearest frame."""
        pairs = zip(context.footages, self.movers.delays.tolist(), strict=True)
        frames = (footage.nearest(time + delay) for footage, delay in pairs)
        found = [(camera, frame) for camera, frame in enumerate(frames) if frame is not None]
        return (
            [found[i] for i in sorted(context.rng.permutation(len(found))[:most])]
            if most
            else found
        )

    def pixel_at(self, points: Float[np.ndarray, "n 3"]) -> float:
        """The usual length of a pixel at these points."""
        return float(np.median([np.abs(v.project(points)[1]) / v.camera.fx for v in self.views]))
