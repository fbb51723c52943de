"""Bringing a body onto one frame, by Gauss-Newton on its nodes from coarse to fine.

The picture's gradients say how each splat should move, as in Lucas and Kanade's method. The
stiffness between nodes is in the same normal equations, so a whole limb moves in one step.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from scipy.spatial.transform import Rotation

from blur3d.background.pixels import FLOOR
from blur3d.deblur.initialise import nodes
from blur3d.deblur.model.animation import POSITION, TURN, rotation_matrix
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.splats import CENTRE
from blur3d.deblur.optimise.context import FitState
from blur3d.deblur.optimise.footage import to_tones
from blur3d.deblur.optimise.shots import Shot, drawings
from blur3d.deblur.optimise.twists import Pulls, solve
from blur3d.deblur.render.compare import LIGHT
from blur3d.deblur.render.splatting import Drawing

_SAMPLES, _LEAST_AREA = 2500, 0.03
_OUTLIER_TONE = 0.06
_GIVE = 0.1
"""The stretch of an edge, as a share of its length, past which it begins to yield."""
_SET = 0.7
"""How much of the last frame's deformation counts as the rest shape."""
_DAMPING = 0.01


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

    def __init__(self, estimate: FitState):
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

    def step(
        self, shots: Sequence[Shot], time: int, side: int, halvings: int, stiffness: float
    ) -> None:
        """On pictures that are halved so many times. `side` is the way that time is going.

        `stiffness` is that between nodes, over the pictures' own hold on the usual node.
        """
        state = self.body.animation.controls[time - self.body.animation.first + 1].numpy()
        origin = state[:, POSITION].mean(axis=0)
        seen = self._seen(shots, time, halvings, origin)
        if not (usual := np.trace(seen.stiffness.sum(axis=0)) / 3 / len(state)) > 0:
            return
        pulls = [seen, self._dampers(state[:, POSITION] - origin, _DAMPING * usual)]
        if len(self._spans):
            springs = self._springs(time, side, origin, stiffness * usual)
            pulls += [springs, self._torsion(state, springs)]
        shifts, turns = np.split(solve(pulls, len(state)), 2, axis=1)
        state[:, POSITION] += shifts + np.cross(turns, state[:, POSITION] - origin)
        state[:, TURN] = (
            Rotation.from_rotvec(turns) * Rotation.from_quat(state[:, TURN])
        ).as_quat()
        coast(self.body, time, side)

    def _seen(self, shots: Sequence[Shot], time: int, halvings: int, origin: np.ndarray) -> Pulls:
        """At some of the splats that show, from all shots."""
        body, (projections, drawn) = self.body, self.draw(shots, time)
        seen = np.array([drawing.seen[: len(body.splats)] for drawing in drawn])
        shown = np.flatnonzero(seen.sum(axis=0) > _LEAST_AREA)
        shown = shown[:: len(shown) // _SAMPLES + 1]
        firm, force = np.zeros((len(shown), 3, 3)), np.zeros((len(shown), 3))
        for shot, drawing, projection, areas in zip(shots, drawn, projections, seen, strict=True):
            if not (own := areas[shown] > 0).any():
                continue
            tensor, push = self._felt(shot, drawing, chosen := shown[own], halvings)
            pixels, depths = drawing.paths[chosen].mean(axis=1), drawing.depths[chosen, None, None]
            slope = (projection[:2, :3] - pixels[..., None] * projection[2, :3]) / depths
            weighted = slope.mT.astype(float) * areas[chosen, None, None]
            firm[own] += weighted @ tensor @ slope
            force[own] += (weighted @ push[..., None])[..., 0]
        points = body.posed(time, torch.from_numpy(shown))[CENTRE].numpy() - origin
        return Pulls(body.links.numpy()[shown], body.weights.numpy()[shown], points, firm, force)

    def _dampers(self, places: np.ndarray, stiffness: float) -> Pulls:
        """Six around each node, which hold what nothing else does."""
        radius = (
            np.linalg.norm(self._spans, axis=1).mean() if len(self._spans) else self.body.reach / 2
        )
        held = (places[:, None] + radius * np.r_[np.eye(3), -np.eye(3)]).reshape(-1, 3)
        own, firm = np.arange(len(places)).repeat(6)[:, None], np.eye(3) * stiffness / 6
        return Pulls(own, np.ones(own.shape), held, np.tile(firm, (len(own), 1, 1)), 0 * held)

    def _errors(self, shot: Shot, layer: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The error in tone, the tone, and the background's light over the camera's gain."""
        gain, behind = self.estimate.gains[shot.camera].numpy(), cv2.LUT(shot.target.behind, LIGHT)
        light = layer[..., :3] * gain + (1 - layer[..., 3:]) * behind
        tones = np.sqrt(np.maximum(light + np.float32(FLOOR), 1e-4))
        return tones - to_tones(shot.target.recorded[..., :3]), tones / gain, behind / gain

    def _felt(
        self, shot: Shot, drawing: Drawing, shown: np.ndarray, halvings: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Along each splat's streak: the structure tensor, and the gradient times the error."""
        error, tones, behind = self._errors(shot, drawing.layer)
        layer, valid = drawing.layer, shot.target.recorded[..., 3] / np.float32(255)
        for _ in range(halvings):
            layer, error, tones, behind, valid = map(
                cv2.pyrDown, (layer, error, tones, behind, valid)
            )
        step = 2**halvings
        slopes = []
        for order in (1, 0), (0, 1):
            change = cv2.Sobel(layer, cv2.CV_32F, *order, scale=1 / (8 * step))
            slopes.append((change[..., :3] - change[..., 3:] * behind) / (2 * tones))
        x, y = slopes
        error = cv2.GaussianBlur(error, (3, 3), 0.6)
        ones = np.ones((1, 3), np.float32)
        weight = valid / np.sqrt(1 + cv2.transform(error * error, ones) / (3 * _OUTLIER_TONE**2))
        sums = [
            cv2.transform(a * b, ones) * weight
            for a, b in ((x, x), (x, y), (y, y), (x, error), (y, error))
        ]
        paths = drawing.paths[shown] / np.float32(step)
        paths += 0.3 * (paths.mean(axis=1, keepdims=True) - paths)
        felt = [
            cv2.remap(cv2.blur(s, (3, 3)), paths, None, cv2.INTER_LINEAR).mean(axis=1) for s in sums
        ]
        return np.stack([felt[0], felt[1], felt[1], felt[2]], axis=1).reshape(-1, 2, 2), np.stack(
            felt[3:], axis=1
        )

    def _springs(self, time: int, side: int, origin: np.ndarray, stiffness: float) -> Pulls:
        """At each node, from its neighbours."""
        (own, other), row = self._edges, time - self.body.animation.first + 1
        controls = self.body.animation.controls[[row, row - side]]
        turns, places = (
            rotation_matrix(controls[..., TURN]).numpy()[:, own],
            controls[..., POSITION].numpy(),
        )
        spans = ((places[:, other] - places[:, own])[..., None, :] @ turns)[..., 0, :]
        stretch = spans[0] - (_SET * spans[1] + (1 - _SET) * self._spans)
        strain = np.linalg.norm(spans[0] - self._spans, axis=1) / np.linalg.norm(
            self._spans, axis=1
        )
        firm = stiffness * len(places[0]) / len(own) / (1 + (strain / _GIVE) ** 2)
        force = firm[:, None] * (turns[0] @ stretch[..., None])[..., 0]
        signs = np.tile([1.0, -1.0], (len(own), 1))
        return Pulls(
            self._edges.T, signs, places[0, other] - origin, firm[:, None, None] * np.eye(3), force
        )

    def _torsion(self, state: np.ndarray, springs: Pulls) -> Pulls:
        """A limb hardly twists about its own length, and its pictures hardly show it if it does."""
        own, other = (Rotation.from_quat(state[ends][:, TURN]) for ends in self._edges)
        along = own.apply(self._spans)
        aside = np.cross(along, np.eye(3)[np.abs(along).argmin(axis=1)])
        around = np.cross(along, aside)
        around /= np.linalg.norm(around, axis=1, keepdims=True)
        firm = springs.stiffness @ (around[:, :, None] * around[:, None])
        force = firm @ np.cross((other * own.inv()).as_rotvec(), aside)[..., None]
        return replace(springs, points=springs.points + aside, stiffness=firm, force=force[..., 0])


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
