"""A scene's layers, painted once and then seen at any instant."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional

from blur3d.restore.network.training.scenes.exposure import spaced
from blur3d.restore.network.training.scenes.motion import SIDE, Times
from blur3d.restore.network.training.scenes.outlines import CANVAS
from blur3d.restore.network.training.scenes.scene import SceneLayer, TrainingScene
from blur3d.restore.network.training.scenes.textures import Photograph

Seen = Float[Tensor, "4 size size"]
"""Light in three colours, and the length of the middle frame's streak in rendered pixels."""
Points = Float[Tensor, "layers points 2"]

FLOW_STRIDE = 4

_ITERATIONS = 12
_CPU_SAMPLES, _GPU_SAMPLES = 2**19, 2**24
"""How many are taken at once: a CPU wants them in its cache, and a GPU wants few calls."""


class Compositor:
    def __init__(self, scene: TrainingScene, photographs: Sequence[Photograph], size: int) -> None:
        self.scene, self.size, self.device = scene, size, photographs[0].device
        self._canvases = torch.stack([self._painted(each, photographs) for each in scene.layers])
        bends = [layer.motion.bend for layer in scene.layers]
        self._wave_vectors = self._tensor([bend.wave_vectors for bend in bends])
        self._phases = self._tensor([bend.phases for bend in bends])[:, None]

    def instants(self, frame: int, exposure: float) -> int:
        """How many it takes for their copies of the fastest layer to lie a pixel apart."""
        return 1 + math.ceil(max(self._streak(each, frame, exposure) for each in self.scene.layers))

    def mean(self, frame: int, offsets: Times) -> Seen:
        """Of what is seen at these instants, which are given from the middle of a frame."""
        samples = len(offsets) * len(self.scene.layers) * self.size**2
        at_once = _CPU_SAMPLES if self.device.type == "cpu" else _GPU_SAMPLES
        parts = np.array_split(offsets, min(len(offsets), math.ceil(samples / at_once)))
        total = torch.zeros(4, self.size**2, device=self.device)
        for part in parts:
            backdrop, *cut_outs = self._sampled(frame, part, self.size)
            seen = backdrop[:-1]
            for cut_out in cut_outs:
                seen = cut_out[:-1].addcmul(seen, 1 - cut_out[-1])
            total += seen.sum(1)
        return total.view(4, self.size, self.size) / len(offsets)

    def flows(self, instants: Sequence[tuple[int, float]]) -> Float[Tensor, "instants 2 side side"]:
        """Where what is seen at time 0 has gone by each (frame, offset), even if it is hidden then.

        It is given for cells of `FLOW_STRIDE` pixels, and in cells.
        """
        side, layers = self.size // FLOW_STRIDE, self.scene.layers
        weights = self._tensor(
            [[each.motion.weights(f, np.array([t]))[0] for f, t in instants] for each in layers]
        )
        # A point x goes to the y for which y − D(y) = x. The affine part of D is undone exactly.
        starts = self._points(side).expand(len(layers), len(instants), -1, -1)
        unmoved = torch.linalg.inv(torch.eye(2, device=self.device) - weights[:, :, :2])
        ends = straight = (starts + weights[:, :, 2:3]) @ unmoved
        bends = weights[:, :, 3:] @ unmoved
        for _ in range(_ITERATIONS):
            ends = straight + self._waves(ends.flatten(1, 2)).view(ends.shape) @ bends
        flows = (ends - starts) * (side / SIDE)
        seen = flows[0]
        for flow, cut_out in zip(flows[1:], self._sampled(0, np.zeros(1), side)[1:], strict=True):
            seen = torch.where(cut_out[-1, :, :, None] > 0.5, flow, seen)
        return seen.mT.unflatten(2, (side, side))

    def _painted(
        self, layer: SceneLayer, photographs: Sequence[Photograph]
    ) -> Float[Tensor, "5 side side"]:
        """What `Seen` holds, times the opacity, and the opacity."""
        side = self.size * CANVAS // SIDE
        light = self.scene.response.light(layer.texture.paint(photographs, side))
        streak = self._streak(layer, 0, self.scene.shutter.exposures[0])
        canvas = torch.cat([light, torch.full_like(light[:1], streak), torch.ones_like(light[:1])])
        if layer.outline:
            points = self._points(side).view(side, side, 2) * (CANVAS / SIDE)
            canvas *= layer.opacity * layer.outline.alpha(points)
        return canvas

    def _sampled(self, frame: int, offsets: Times, side: int) -> Float[Tensor, "layers 5 n points"]:
        """Each layer's canvas, as a picture of side × side points sees it at n instants."""
        points = self._points(side).expand(len(self.scene.layers), -1, -1)
        terms = torch.cat([points, torch.ones_like(points[..., :1]), self._waves(points)], -1)
        weights = self._tensor([_on_canvas(each, frame, offsets) for each in self.scene.layers])
        grid = (weights.mT.flatten(1, 2) @ terms.mT).unflatten(1, (len(offsets), 2)).mT
        return functional.grid_sample(self._canvases, grid, "bilinear", "reflection", False)

    def _streak(self, layer: SceneLayer, frame: int, exposure: float) -> float:
        return layer.motion.streak(frame, exposure) * self.size / SIDE

    def _waves(self, points: Points) -> Float[Tensor, "layers points waves"]:
        return (points @ self._wave_vectors + self._phases).sin()

    def _points(self, side: int) -> Float[Tensor, "points 2"]:
        """The centres of side × side cells that cover the scene, row by row."""
        line = self._tensor(spaced(side) * SIDE)
        return torch.stack(torch.meshgrid(line, line, indexing="xy"), -1).flatten(0, 1)

    def _tensor(self, values: Sequence | np.ndarray) -> Tensor:
        return torch.tensor(np.array(values), dtype=torch.float32, device=self.device)


def _on_canvas(
    layer: SceneLayer, frame: int, offsets: Times
) -> Float[np.ndarray, "instants terms 2"]:
    """The weights of the motion's terms that give a point's place on the canvas, from −1 to 1."""
    unmoved = np.vstack([np.eye(2), -layer.centre, np.zeros((2, 2))])
    cos, sin = math.cos(layer.angle), math.sin(layer.angle)
    turn = np.array([[cos, sin], [-sin, cos]])
    return (unmoved - layer.motion.weights(frame, offsets)) @ turn / (CANVAS / 2)
