"""Each pixel's curved path through its frame and the two beside it."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float32

from blur3d.background.pixels import Plane, gaussian, resize
from blur3d.shutter.matching import Match, resize_flow


@dataclass(frozen=True)
class PathConfig:
    """Errors are in a match's levels."""

    error: float = 10
    """At this error a flow is trusted by half."""
    sigma_px: float = 2.5
    """Errors are pooled over about this many pixels of the working picture."""
    front: float = 3
    """How much more a thing that moves by itself weighs than what moves with the camera."""


CONFIG = PathConfig()


class Paths(NamedTuple):
    """A pixel is at t·velocity + t²·bend from its place, t frame intervals later."""

    curves: Float32[np.ndarray, "height width 4"]
    """The velocity's x and y, then the bend's."""
    weights: tuple[Plane, Plane]
    """Before and after the frame: where pixels meet, the heavier one is in front."""


def fit_paths(
    before: Match | None, after: Match | None, gaps: tuple[float, float], shape: tuple[int, ...]
) -> Paths:
    """The parabola through a pixel's places in three frames, which are `gaps` apart.

    A pixel that one neighbour hides has no flow to it, and so keeps the pace that it has towards
    the other. For the same reason it is behind what hides it.
    """
    if not (either := before or after):
        ones = np.ones(shape[:2], np.float32)
        return Paths(np.zeros((*shape[:2], 4), np.float32), (ones, ones))
    matches = before or either, after or either
    early = before.flow / -gaps[0] if before else either.flow / gaps[1]
    late = after.flow / gaps[1] if after else early
    trusts = [_trust(match.error) for match in matches]
    lean = ((trusts[1] ** 2 - trusts[0] ** 2) / (trusts[1] ** 2 + trusts[0] ** 2))[..., None]
    change = late - early
    bend = change * (1 - np.abs(lean)) / sum(gaps)
    velocity = early + change * lean.clip(min=0) + bend * gaps[0]
    first, second = (
        resize(trust * (1 + CONFIG.front * (1 - _trust(match.camera_error)) * trust), shape)
        for match, trust in zip(matches, trusts, strict=True)
    )
    return Paths(cv2.merge([resize_flow(f, shape) for f in (velocity, bend)]), (first, second))


def _trust(error: Plane) -> Plane:
    return 1 / (1 + (gaussian(error, CONFIG.sigma_px) / CONFIG.error) ** 2)
