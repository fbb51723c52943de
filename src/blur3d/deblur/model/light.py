"""The shadows that bodies cast on the static scene, by shadow maps from a fitted light."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import grid_sample, normalize

from blur3d.deblur.model.body import Body
from blur3d.deblur.model.cameras import CameraBatch, open_space

_MARGIN = 1.5
"""Half a map's width, in radii of its body."""
_BLURS = 5
_WIDEST_BLUR = 0.3
"""A map is kept at `_BLURS` degrees of softness, with σ up to this share of its half-width."""
_FARTHEST = 200
"""In radii. A farther light would cost the rays their precision."""


@dataclass(frozen=True, eq=False)
class Light:
    """A light at `anchor + direction / nearness`: the sun, if its nearness is 0."""

    anchor: Float[Tensor, " 3"]
    direction: Float[Tensor, " 3"]
    nearness: float
    softness: float
    """σ of a shadow's edge for each unit of distance from the body."""
    strength: Float[Tensor, " 3"]
    """The share of light that a full shadow takes."""


class ShadowMaps:
    """A body's outline as a light sees it at some times."""

    @torch.no_grad()
    def __init__(self, body: Body, light: Light, times: Float[Tensor, " time"], size: int = 64):
        self.body, self.light, self.times = body, light, times
        self._centres = body.position(times)
        towards = light.direction + light.nearness * (light.anchor - self._centres)
        distances = towards.norm(dim=1) / max(light.nearness, 1e-9)
        self._distances = distances.clamp(3 * body.radius, _FARTHEST * body.radius)
        forward = -normalize(towards, dim=1)
        aside = torch.eye(3).to(times)[light.direction.abs().argmin()].expand_as(forward)
        right = normalize(torch.linalg.cross(aside, forward), dim=1)
        self._axes = torch.stack([right, torch.linalg.cross(forward, right), forward], dim=-1)
        self._half = _MARGIN * body.radius
        self._maps = self._softened(self._outlines(size))

    @torch.no_grad()
    def cover(
        self,
        points: Float[Tensor, "group point 3"],
        rows: Tensor,
        times: Float[Tensor, "group tap"],
    ) -> Float[Tensor, "group point"]:
        """How much of the light the body hides from static points, as the mean over `times`.

        Each group uses the map that `rows` names, moved along with the body.
        """
        axes, distances = self._axes[rows], self._distances[rows, None, None]
        x, y, z = (axes.mT @ (points - self._centres[rows, None]).mT).unbind(dim=1)
        moves = (self.body.position(times) - self._centres[rows, None]) @ axes
        scale = distances / (distances + z[:, None]).clamp(min=1e-6) / self._half
        softness = (self.light.softness / _WIDEST_BLUR * z.clamp(min=0)[:, None] * scale).sqrt()
        places = (
            x[:, None] * scale - moves[..., :1] / self._half,
            y[:, None] * scale - moves[..., 1:2] / self._half,
        )
        grid = torch.stack([*places, (2 * softness.clamp(max=1) - 1).expand_as(places[0])], dim=-1)
        hidden = grid_sample(self._maps[rows], grid[:, None], align_corners=True)[:, 0, 0].mean(
            dim=1
        )
        return hidden * (z > 0) * self.body.animation.exists(self.times[rows, None])

    @torch.no_grad()
    def reaches(self, points: Float[Tensor, "3 point"], times: Float[Tensor, " tap"]) -> Tensor:
        """The points that the first map can darken: a far cheaper test than `cover`."""
        axes, centre = self._axes[0], self._centres[0]
        x, y, z = torch.addmm(-(centre @ axes)[:, None], axes.T, points)
        half = self._half + (self.body.position(times) - centre).norm(dim=1).max()
        return (torch.maximum(x.abs_(), y.abs_()) < half + z * (half / self._distances[0])) & (
            z > 0
        )

    def _outlines(self, size: int) -> Float[Tensor, "time size size"]:
        middle, lenses = (size - 1) / 2, torch.eye(3).repeat(len(self.times), 1, 1)
        lenses[:, [0, 1], [0, 1]] = middle / self._half * self._distances[:, None]
        lenses[:, :2, 2] = middle
        eyes = self._centres - self._axes[..., 2] * self._distances[:, None]
        cameras = torch.cat([self._axes.mT, -self._axes.mT @ eyes[..., None]], dim=-1)
        batch = CameraBatch(lenses, cameras, self.times, 0 * self.times)
        layers = batch.render([self.body], [open_space(size, size)] * len(eyes)).layers
        return torch.stack([layer[..., 3] for layer in layers])

    def _softened(self, outlines: Tensor) -> Float[Tensor, "time 1 blur size size"]:
        sigmas = _WIDEST_BLUR * outlines.shape[-1] / 2 * np.linspace(0, 1, _BLURS) ** 2 + 1e-3
        stacks = [
            [cv2.GaussianBlur(image, (0, 0), s, borderType=cv2.BORDER_CONSTANT) for s in sigmas]
            for image in outlines.numpy()
        ]
        return torch.from_numpy(np.array(stacks))[:, None]


class Shadows:
    """All the shadows at some times."""

    def __init__(
        self, bodies: Sequence[Body], lights: Sequence[Light], times: Tensor, size: int = 64
    ):
        self._maps = [[ShadowMaps(body, light, times, size) for body in bodies] for light in lights]

    def covers(
        self, points: Tensor, rows: Tensor, times: Tensor
    ) -> list[Float[Tensor, "group point"]]:
        """For each light, how much of it all bodies together hide."""
        clear = [
            torch.stack([1 - m.cover(points, rows, times) for m in maps]) for maps in self._maps
        ]
        return [1 - each.prod(dim=0) for each in clear]

    def candidates(
        self, points: Float[Tensor, "3 point"], times: Float[Tensor, " tap"]
    ) -> np.ndarray:
        """The numbers of the points that the first time's shadows can fall on."""
        reached = [each.reaches(points, times).numpy() for maps in self._maps for each in maps]
        return np.flatnonzero(np.any(reached, axis=0))

    def dim(
        self, lit: Float[Tensor, "group point 3"], points: Tensor, rows: Tensor, times: Tensor
    ) -> Float[Tensor, "group point 3"]:
        """The light of static points, less what the shadows take."""
        for maps, cover in zip(self._maps, self.covers(points, rows, times), strict=True):
            lit = lit * (1 - cover[..., None] * maps[0].light.strength)
        return lit


def shadow_instants(times: Tensor, shutter: float, count: int = 5) -> Tensor:
    return times[:, None] + shutter * ((torch.arange(count).to(times) + 0.5) / count - 0.5)
