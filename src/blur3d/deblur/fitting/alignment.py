"""Bringing a body onto one frame, by Gauss-Newton on its nodes from coarse to fine.

The picture's gradients say how each splat should move, as in Lucas and Kanade's method. The
stiffness between nodes is in the same normal equations, so a whole limb moves in one step.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from jaxtyping import Float, Int
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse import coo_array
from scipy.spatial.transform import Rotation

from blur3d.deblur.fitting.context import Estimate
from blur3d.deblur.fitting.footage import to_tones
from blur3d.deblur.fitting.priors import P
from blur3d.deblur.fitting.shots import Shot, drawings
from blur3d.deblur.kernels.compare import LIGHT
from blur3d.deblur.kernels.splatting import Drawing
from blur3d.deblur.model.animation import POSITION, TURN, rotation_matrix
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.splats import CENTRE
from blur3d.deblur.start import nodes
from blur3d.restore.pixels import FLOOR

_SAMPLES = 2500
_OUTLIER_TONE = P("OUT", 0.06)
_GIVE = P("GIVE", 0.1)
"""The stretch of an edge, as a share of its length, past which it begins to yield."""
_SET = P("SET", 0.7)
"""How much of the last frame's deformation counts as the rest shape."""
_DAMPING = P("DAMP", 0.01)
_CROSS = np.cross(np.eye(3)[:, None], np.eye(3)).astype(np.float32)


@dataclass(frozen=True)
class Pulls:
    """Each row asks that the sum of its nodes' moves at a point be stiffness⁻¹ · force."""

    nodes: Int[np.ndarray, "row link"]
    weights: Float[np.ndarray, "row link"]
    points: Float[np.ndarray, "row 3"]
    stiffness: Float[np.ndarray, "row 3 3"]
    force: Float[np.ndarray, "row 3"]

    def normal_equations(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """For each node's twist about the origin: a move, then a turn."""
        rows, width = self.nodes.shape
        basis = np.concatenate([np.tile(np.eye(3), (rows, 1, 1)), np.einsum("ijk,nj->nki", _CROSS, self.points)], axis=2)
        blocks = basis.transpose(0, 2, 1) @ self.stiffness @ basis
        pairs = count * self.nodes[:, :, None] + self.nodes[:, None]
        products = self.weights[:, :, None] * self.weights[:, None]
        places = pairs.ravel(), np.arange(rows).repeat(width**2)
        matrix = coo_array((products.ravel(), places), (count**2, rows)) @ blocks.reshape(rows, 36)
        places = self.nodes.ravel(), np.arange(rows).repeat(width)
        vector = coo_array((self.weights.ravel(), places), (count, rows)) @ (self.force[:, None] @ basis)[:, 0]
        return matrix.reshape(count, count, 6, 6).swapaxes(1, 2).reshape(6 * count, -1), vector.ravel()


@dataclass(frozen=True)
class Agreement:
    left: float
    """The robust error with the body."""
    without: float

    @property
    def misfit(self) -> float:
        return self.left / self.without if self.left < self.without else 1.0


class Aligner:
    """Moves the controls of an estimate's last body, in place."""

    def __init__(self, estimate: Estimate):
        self.estimate, self.body = estimate, estimate.movers.bodies[-1]
        self._edges = nodes.edges(self.body).numpy()
        rest = self.body.rest.numpy()
        self._spans = rest[self._edges[1]] - rest[self._edges[0]]

    def draw(self, shots: Sequence[Shot], time: int) -> tuple[np.ndarray, list[Drawing]]:
        others = [body for body in self.estimate.movers.bodies[:-1] if time in body.frames]
        takes, drawn = drawings(shots, self.estimate, [self.body, *others], 3)
        return (takes.lenses @ takes.cameras).detach().numpy(), drawn

    def agreement(self, shots: Sequence[Shot], time: int) -> Agreement:
        """Where the body shows. Without it, the other bodies are still there."""
        others = [body for body in self.estimate.movers.bodies[:-1] if time in body.frames]
        left = without = 0.0
        for shot, drawing in zip(shots, self.draw(shots, time)[1] if shots else (), strict=True):
            cover, error = drawing.layer[..., 3], self._errors(shot, drawing.layer)[0]
            rest = 0 * drawing.layer
            if others:
                own = np.arange(len(drawing.seen)) < len(self.body.splats)
                cover = drawing.painted(own[:, None])[..., 0]
                rest = drawings([shot], self.estimate, others, 3)[1][0].layer
            weight = np.minimum(4 * cover, 1) * shot.target.recorded[..., 3] / 255
            left += float((weight * _soft(error)).sum())
            without += float((weight * _soft(self._errors(shot, rest)[0])).sum())
        return Agreement(left, without)

    def step(self, shots: Sequence[Shot], time: int, side: int, halvings: int, stiffness: float) -> None:
        """One step, on pictures that are halved so many times. `side` is the way that time goes."""
        body, (projections, drawn) = self.body, self.draw(shots, time)
        count = len(body.splats)
        seen = np.array([drawing.seen[:count] for drawing in drawn])
        shown = np.flatnonzero(seen.sum(axis=0) > 0.03)
        if not len(shown):
            return
        shown = shown[:: len(shown) // _SAMPLES + 1]
        state = body.animation.controls[time - body.animation.first + 1].numpy()
        origin = state[:, POSITION].mean(axis=0)
        points = body.posed(time, torch.from_numpy(shown))[CENTRE].numpy()
        firm, force = np.zeros((len(shown), 3, 3)), np.zeros((len(shown), 3))
        for shot, drawing, projection, areas in zip(shots, drawn, projections, seen, strict=True):
            tensor, push = self._felt(shot, drawing, shown, halvings)
            pixels, depths = drawing.paths[shown].mean(axis=1), drawing.depths[shown].clip(min=1e-3)
            slope = (projection[:2, :3] - pixels[..., None] * projection[2, :3]) / depths[:, None, None]
            slope = np.nan_to_num(slope) * (areas[shown] > 0)[:, None, None]
            weighted = slope.transpose(0, 2, 1) * areas[shown, None, None]
            firm += weighted @ tensor @ slope
            force += (weighted @ push[..., None])[..., 0]
        data = Pulls(body.links.numpy()[shown], body.weights.numpy()[shown], points - origin, firm, force)
        matrix, vector = data.normal_equations(len(state))
        usual = np.trace(firm.sum(axis=0)) / 3 / len(state) + 1e-12
        radius = np.linalg.norm(self._spans, axis=1).mean() if len(self._spans) else body.reach / 2
        arms = radius * np.r_[np.eye(3), -np.eye(3)]
        own = np.arange(len(state)).repeat(6)[:, None]
        held = (state[:, None, POSITION] + arms - origin).reshape(-1, 3)
        damping = np.tile(np.eye(3) * usual * _DAMPING / 6, (len(own), 1, 1))
        pulls = [Pulls(own, np.ones(own.shape), held, damping, 0 * held)]
        if len(self._spans):
            pulls.append(self._springs(time, side, origin, stiffness * usual))
        for each in pulls:
            more, further = each.normal_equations(len(state))
            matrix, vector = matrix + more, vector + further
        factor = cho_factor(matrix, overwrite_a=True, check_finite=False)
        twists = cho_solve(factor, vector, check_finite=False).reshape(-1, 6)
        state[:, POSITION] += twists[:, :3] + np.cross(twists[:, 3:], state[:, POSITION] - origin)
        state[:, TURN] = (Rotation.from_rotvec(twists[:, 3:]) * Rotation.from_quat(state[:, TURN])).as_quat()
        coast(body, time, side)

    def _errors(self, shot: Shot, layer: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The error in tone, the tone, and the background's light over the camera's gain."""
        gain, behind = self.estimate.gains[shot.camera].numpy(), cv2.LUT(shot.target.behind, LIGHT)
        light = layer[..., :3] * gain + (1 - layer[..., 3:]) * behind
        tones = np.sqrt(np.maximum(light + np.float32(FLOOR), 1e-4))
        return tones - to_tones(shot.target.recorded[..., :3]), tones / gain, behind / gain

    def _felt(self, shot: Shot, drawing: Drawing, shown: np.ndarray, halvings: int) -> tuple[np.ndarray, np.ndarray]:
        """Along each splat's streak: the picture's structure tensor, and its gradient times the error."""
        error, tones, behind = self._errors(shot, drawing.layer)
        layer, valid = drawing.layer, shot.target.recorded[..., 3] / np.float32(255)
        for _ in range(halvings):
            layer, error, tones, behind, valid = map(cv2.pyrDown, (layer, error, tones, behind, valid))
        step = 2**halvings
        slopes = []
        for order in (1, 0), (0, 1):
            change = cv2.Sobel(layer, cv2.CV_32F, *order, scale=1 / (8 * step))
            slopes.append((change[..., :3] - change[..., 3:] * behind) / (2 * tones))
        x, y = slopes
        error = cv2.GaussianBlur(error, (3, 3), 0.6)
        ones = np.ones((1, 3), np.float32)
        weight = valid / np.sqrt(1 + cv2.transform(error * error, ones) / (3 * _OUTLIER_TONE**2))
        sums = [cv2.transform(a * b, ones) * weight for a, b in ((x, x), (x, y), (y, y), (x, error), (y, error))]
        paths = np.nan_to_num(drawing.paths[shown] / step).astype(np.float32)
        paths = np.ascontiguousarray(paths * np.float32(0.7) + np.float32(0.3) * paths.mean(axis=1, keepdims=True))
        felt = [cv2.remap(cv2.blur(s, (3, 3)), paths, None, cv2.INTER_LINEAR).mean(axis=1) for s in sums]
        return np.stack([felt[0], felt[1], felt[1], felt[2]], axis=1).reshape(-1, 2, 2), np.stack(felt[3:], axis=1)

    def _springs(self, time: int, side: int, origin: np.ndarray, stiffness: float) -> Pulls:
        """At each node, from its neighbours."""
        (own, other), row = self._edges, time - self.body.animation.first + 1
        controls = self.body.animation.controls[[row, row - side]]
        turns, places = rotation_matrix(controls[..., TURN]).numpy()[:, own], controls[..., POSITION].numpy()
        spans = ((places[:, other] - places[:, own])[..., None, :] @ turns)[..., 0, :]
        stretch = spans[0] - (_SET * spans[1] + (1 - _SET) * self._spans)
        strain = np.linalg.norm(spans[0] - self._spans, axis=1) / np.linalg.norm(self._spans, axis=1)
        firm = stiffness * len(places[0]) / len(own) / np.sqrt(1 + (strain / _GIVE) ** 2)
        force = firm[:, None] * (turns[0] @ stretch[..., None])[..., 0]
        signs = np.tile([1.0, -1.0], (len(own), 1))
        return Pulls(self._edges.T, signs, places[0, other] - origin, firm[:, None, None] * np.eye(3), force)


def _soft(errors: np.ndarray) -> np.ndarray:
    squares = cv2.transform(errors * errors, np.ones((1, 3), np.float32))
    return squares / np.sqrt(squares + 0.1**2)


def coast(body: Body, time: int, side: int, share: float = 1.0) -> None:
    """Sets the control beyond a frame so that each node keeps a share of its velocity and spin."""
    controls, row = body.animation.controls.numpy(), time - body.animation.first + 1
    before, own, after = controls[row - side], controls[row], controls[row + side]
    after[:] = own
    after[:, POSITION] += share * (own[:, POSITION] - before[:, POSITION])
    turn = Rotation.from_quat(own[:, TURN])
    spin = (turn * Rotation.from_quat(before[:, TURN]).inv()).as_rotvec()
    after[:, TURN] = (Rotation.from_rotvec(share * spin) * turn).as_quat()
