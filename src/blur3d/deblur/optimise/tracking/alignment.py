"""Gauss-Newton on a body's nodes in one frame.

The picture's gradients say how each splat should move, as in Lucas and Kanade's method. Springs
between the nodes are in the same normal equations, so a whole limb moves in one step.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from blur3d.deblur.initialise import nodes
from blur3d.deblur.model.animation import POSITION, ROTATION, rotation_matrix, twist_jacobians
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.splats import CENTRE
from blur3d.deblur.optimise.context import FitState, camera_matrices
from blur3d.deblur.optimise.crops import Crop, render_crops
from blur3d.deblur.optimise.tracking.normal_equations import (
    NormalEquations,
    ResidualBlocks,
)


@dataclass(frozen=True)
class AlignmentConfig:
    splats: int = 2500
    """At most so many give residuals, which bounds the time."""
    outlier_tone: float = 0.06
    """Larger errors are weighted down, as under an L1 loss."""
    yield_strain: float = 0.1
    """Past this stretch a spring begins to yield, so that parts which only touched can separate."""
    plasticity: float = 0.7
    """How much of the last frame's deformation counts as the rest shape."""
    damping: float = 0.01
    """Levenberg's, as a share of the pictures' mean Hessian of a node."""


_CONFIG = AlignmentConfig()


class Aligner:
    """Moves the controls of one of a state's bodies, in place."""

    def __init__(self, state: FitState, body: Body):
        self._state, self._body = state, body
        self._edges, rest = nodes.edges(body).numpy(), body.rest.numpy()
        self._spans, self._spacing = (
            rest[self._edges[1]] - rest[self._edges[0]],
            nodes.spacing(body),
        )

    def step(
        self, crops: Sequence[Crop], time: int, side: int, level: int, stiffness: float
    ) -> None:
        """One step on a level of the crops' pyramids. `side` is the way that time is going.

        `stiffness` is the springs', over the pictures' mean Hessian of a node.
        """
        pose = self._pose(time)
        origin = pose[:, POSITION].mean(axis=0)
        pictures, _ = self._photometric(crops, time, level, origin)
        if equations := self._equations(pictures, time, side, origin, stiffness):
            shifts, turns = np.split(equations.solve(), 2, axis=1)
            pose[:, POSITION] += shifts + np.cross(turns, pose[:, POSITION] - origin)
            turned = Rotation.from_rotvec(turns) * Rotation.from_quat(pose[:, ROTATION])
            pose[:, ROTATION] = turned.as_quat()
            extrapolate(self._body, time, side)

    def covariances(
        self, crops: Sequence[Crop], time: int, stiffness: float
    ) -> Float[np.ndarray, "node 6 6"] | None:
        """s²·H⁻¹ for each node's position and rotation. None if the crops show nothing.

        Neighbouring pixels err together, so s² is not a pixel's variance. It is the scatter of
        the gradients of whole patches, each as wide as the gap between nodes, over their Hessians.
        """
        places = self._pose(time)[:, POSITION]
        pictures, dispersion = self._photometric(crops, time, 0, origin := places.mean(axis=0))
        if not (equations := self._equations(pictures, time, 0, origin, stiffness)):
            return None
        rotations = np.broadcast_to(np.eye(3, 6, 3), (len(places), 3, 6))
        own = np.concatenate([twist_jacobians(places - origin), rotations], axis=1)
        return dispersion * own @ equations.covariances() @ own.mT

    def _pose(self, time: int) -> Float[np.ndarray, "node 11"]:
        return self._body.animation.controls[time - self._body.animation.first + 1].numpy()

    def _equations(
        self, pictures: ResidualBlocks, time: int, side: int, origin: np.ndarray, stiffness: float
    ) -> NormalEquations | None:
        pose = self._pose(time)
        if not (usual := np.trace(pictures.hessians.sum(axis=0)) / 3 / len(pose)) > 0:
            return None
        terms = [pictures, self._damping(pose[:, POSITION] - origin, _CONFIG.damping * usual)]
        if len(self._spans):
            springs = self._springs(pose, self._pose(time - side), origin, stiffness * usual)
            terms += [springs, self._torsion(pose, springs)]
        return NormalEquations(terms, len(pose))

    def _photometric(
        self, crops: Sequence[Crop], time: int, level: int, origin: np.ndarray
    ) -> tuple[ResidualBlocks, float]:
        """A block for each of some visible splats, summed over the crops; and the dispersion s²."""
        body, state = self._body, self._state
        others = [each for each in state.bodies_at(time) if each is not body]
        raster = render_crops(crops, state, [body, *others])
        areas = raster.areas.numpy()[:, : len(body.splats)]
        shown = np.flatnonzero(areas.sum(axis=0) > 0.03)
        shown = shown[:: len(shown) // _CONFIG.splats + 1]
        hessians, gradients = np.zeros((len(shown), 3, 3)), np.zeros((len(shown), 3))
        scatter = information = 1e-12
        for view, crop in enumerate(crops):
            if not (own := areas[view, shown] > 0).any():
                continue
            paths, depths = (x[view].numpy()[shown[own]] for x in (raster.centres, raster.depths))
            sums = _structure(
                crop, raster.layers[view].numpy(), state.gains[crop.camera].numpy(), level
            )
            sums = areas[view, shown[own], None] * _along(sums, paths / np.float32(2**level))
            lens, pose = (x[0] for x in camera_matrices([state.views[crop.camera]]))
            projection, pixels = (crop.crop_from_frame @ lens @ pose).numpy(), paths.mean(axis=1)
            slopes = projection[:2, :3] - pixels[..., None] * projection[2, :3]
            slopes = slopes.astype(float) / depths[:, None, None]
            hessians[own] += slopes.mT @ sums[:, [[0, 1], [1, 2]]] @ slopes
            gradients[own] += (sums[:, None, 3:] @ slopes)[:, 0]
            cells = (pixels.clip(0, 4095) * body.pixel * crop.scale // self._spacing).astype(int)
            patches = np.ravel_multi_index(cells.T, cells.max(axis=0) + 1)
            scatter += sum(np.square(np.bincount(patches, each)).sum() for each in sums.T[3:])
            information += sums[:, [0, 2]].sum()
        points = body.posed(time, torch.from_numpy(shown))[CENTRE].numpy() - origin
        skin = body.links.numpy()[shown], body.weights.numpy()[shown]
        return ResidualBlocks(*skin, points, hessians, gradients), scatter / information

    def _damping(self, places: np.ndarray, stiffness: float) -> ResidualBlocks:
        """Holds six points around each node in place, so that H can always be inverted."""
        radius = self._spacing if len(self._spans) else self._spacing / 2
        held = (places[:, None] + radius * np.r_[np.eye(3), -np.eye(3)]).reshape(-1, 3)
        own = np.arange(len(places)).repeat(6)[:, None]
        hessians = np.broadcast_to(np.eye(3) * stiffness / 6, (len(own), 3, 3))
        return ResidualBlocks(own, np.ones(own.shape), held, hessians, 0 * held)

    def _springs(
        self, pose: np.ndarray, before: np.ndarray, origin: np.ndarray, stiffness: float
    ) -> ResidualBlocks:
        """Each node should be where each of its neighbours carries it."""
        (own, other), both = self._edges, np.stack([pose, before])
        turns = rotation_matrix(torch.from_numpy(both[..., ROTATION])).numpy()[:, own]
        places, rest = both[..., POSITION], self._spans
        spans = ((places[:, other] - places[:, own])[..., None, :] @ turns)[..., 0, :]
        stretch = spans[0] - rest - _CONFIG.plasticity * (spans[1] - rest)
        strain = np.linalg.norm(spans[0] - rest, axis=1) / np.linalg.norm(rest, axis=1)
        firm = stiffness * len(pose) / len(own) / (1 + (strain / _CONFIG.yield_strain) ** 2)
        gradients = -firm[:, None] * (turns[0] @ stretch[..., None])[..., 0]
        signs, hessians = np.tile([1.0, -1.0], (len(own), 1)), firm[:, None, None] * np.eye(3)
        return ResidualBlocks(self._edges.T, signs, places[0, other] - origin, hessians, gradients)

    def _torsion(self, pose: np.ndarray, springs: ResidualBlocks) -> ResidualBlocks:
        """A spring beside each edge resists the twist about it, which pictures hardly show."""
        turns = Rotation.from_quat(pose[:, ROTATION])
        own, other = (turns[ends] for ends in self._edges)
        along = own.apply(self._spans)
        aside = np.cross(along, np.eye(3)[np.abs(along).argmin(axis=1)])
        around = np.cross(along, aside)
        around /= np.linalg.norm(around, axis=1, keepdims=True)
        hessians = springs.hessians @ (around[:, :, None] * around[:, None])
        gradients = -hessians @ np.cross((other * own.inv()).as_rotvec(), aside)[..., None]
        points = springs.points + aside
        return replace(springs, points=points, hessians=hessians, gradients=gradients[..., 0])


def _structure(crop: Crop, layer: np.ndarray, gain: np.ndarray, level: int) -> list[np.ndarray]:
    """Images of the structure tensor (xx, xy, yy), and of the loss's gradient in a shift (x, y)."""
    pictures = [layer, *crop.residuals(layer, gain), crop.weights]
    for _ in range(level):
        pictures = [*map(cv2.pyrDown, pictures)]
    layer, error, tones, plate, valid = pictures
    colour, alpha = np.eye(3, 4) * gain[:, None], np.eye(4)[[3, 3, 3]]
    changes = (
        cv2.Sobel(layer, -1, *order, scale=2.0 ** -(4 + level)) for order in ((1, 0), (0, 1))
    )
    x, y = ((cv2.transform(d, alpha) * plate - cv2.transform(d, colour)) / tones for d in changes)
    error, ones = cv2.GaussianBlur(error, (3, 3), 0.6), np.ones((1, 3), np.float32)
    weight = valid / np.sqrt(1 + cv2.transform(error * error, ones) / (3 * _CONFIG.outlier_tone**2))
    products = (x, x), (x, y), (y, y), (x, error), (y, error)
    return [cv2.blur(cv2.transform(a * b, ones) * weight, (3, 3)) for a, b in products]


def _along(images: Sequence[np.ndarray], paths: Float[np.ndarray, "n key 2"]) -> np.ndarray:
    """Each image's mean along the inner part of each splat's streak."""
    paths = paths + 0.3 * (paths.mean(axis=1, keepdims=True) - paths)
    return np.stack([cv2.remap(each, paths, None, cv2.INTER_LINEAR) for each in images], 2).mean(1)


def extrapolate(body: Body, time: int, side: int, share: float = 1.0) -> None:
    """Sets the control beyond a frame so that each node keeps a share of its velocity and spin."""
    controls, row = body.animation.controls.numpy(), time - body.animation.first + 1
    before, own, after = controls[row - side], controls[row], controls[row + side]
    after[:] = own
    after[:, POSITION] += share * (own[:, POSITION] - before[:, POSITION])
    turn = Rotation.from_quat(own[:, ROTATION])
    spin = (turn * Rotation.from_quat(before[:, ROTATION]).inv()).as_rotvec()
    after[:, ROTATION] = (Rotation.from_rotvec(share * spin) * turn).as_quat()
