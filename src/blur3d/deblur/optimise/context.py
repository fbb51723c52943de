"""What every stage of a fit is given, and the state that it maps to the next."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from blur3d.deblur.model.blur import BlurModel
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.movers import Movers
from blur3d.deblur.optimise.frames import FrameStore, Image
from blur3d.deblur.optimise.outliner import Outliner
from blur3d.deblur.viewpoint import Viewpoint

CPU = torch.device("cpu")


@dataclass(frozen=True, eq=False)
class FitContext:
    """Each sequence has an entry for each training camera."""

    stores: Sequence[FrameStore]
    given: Sequence[Viewpoint]
    """The cameras in the normalised world, before what moves has corrected them."""
    occluders: Sequence[Float[np.ndarray, "height width"]]
    """The static scene's disparity where it may hide what moves, and 0 elsewhere."""
    frame_count: int
    rng: np.random.Generator
    effort: float
    device: torch.device
    kernel_weights: Mapping[str, float]
    advance: Callable[[float], None]
    """Takes the share of the stage that was just done."""
    outliner: Outliner | None = None
    """Without one, only what differs from the plates gets a body."""

    @property
    def interval(self) -> float:
        """From one recorded frame to the next in the median camera, in fitted frames."""
        return float(np.median([store.interval for store in self.stores]))

    @property
    def exposures(self) -> Float[Tensor, " camera"]:
        """The stated exposures over their median. An unknown one is the median share of a frame."""
        shares = [each.exposure / each.interval for each in self.stores if each.exposure]
        usual = float(np.median(shares or 1))
        stated = torch.tensor([each.exposure or usual * each.interval for each in self.stores])
        return (stated / stated.quantile(0.5)).float()

    @cached_property
    def shares_background(self) -> bool:
        """Whether all cameras see much of a static surface whose depth is known."""
        return all((occluder > 0).mean() > 0.3 for occluder in self.occluders)

    def steps(self, usual: float) -> int:
        """Scales the steps of a body's first fit, which needs most of them at any effort."""
        return round(usual * max(self.effort, 0.1) ** 0.4)

    def part(self, share: float) -> "FitContext":
        """For work that is this share of the stage."""
        return replace(self, advance=lambda done: self.advance(share * done))


@dataclass(frozen=True, eq=False)
class FitState:
    movers: Movers
    views: Sequence[Viewpoint]
    gains: Float[Tensor, "camera 3"]
    plates: Sequence[Image]

    @property
    def bodies(self) -> tuple[Body, ...]:
        return self.movers.bodies

    def bodies_at(self, time: float) -> list[Body]:
        return [body for body in self.bodies if round(time) in body.frames]

    def with_bodies(self, *bodies: Body) -> "FitState":
        return replace(self, movers=replace(self.movers, bodies=bodies))

    def with_last(self, body: Body) -> "FitState":
        return self.with_bodies(*self.bodies[:-1], body)

    def with_blur(self, blur: BlurModel) -> "FitState":
        return replace(self, movers=replace(self.movers, blur=blur))

    def with_delays(self, delays: Float[Tensor, " camera"]) -> "FitState":
        return replace(self, movers=replace(self.movers, delays=delays))

    def copy(self, device: torch.device = CPU) -> "FitState":
        """One that can be trained in place."""
        return replace(self, movers=self.movers.to(device), gains=self.gains.to(device, copy=True))

    def frames_at(
        self, context: FitContext, time: float, most: int | None = None
    ) -> list[tuple[int, int]]:
        """Each camera that was recording, or `most` of them at random, with its nearest frame."""
        pairs = zip(context.stores, self.movers.delays.tolist(), strict=True)
        frames = (store.nearest(time + delay) for store, delay in pairs)
        found = [(camera, frame) for camera, frame in enumerate(frames) if frame is not None]
        chosen = sorted(context.rng.permutation(len(found))[:most]) if most else range(len(found))
        return [found[index] for index in chosen]

    def pixel_at(self, points: Float[np.ndarray, "n 3"]) -> float:
        """The median length of a pixel at these points."""
        return float(np.median([np.abs(v.project(points)[1]) / v.camera.fx for v in self.views]))


def camera_matrices(
    views: Sequence[Viewpoint],
) -> tuple[Float[Tensor, "camera 3 3"], Float[Tensor, "camera 3 4"]]:
    """The intrinsics, and camera from world."""
    lenses = np.array([view.camera.matrix for view in views])
    cameras = np.linalg.inv([view.world_from_camera for view in views])[:, :3]
    return torch.tensor(lenses).float(), torch.tensor(cameras).float()
