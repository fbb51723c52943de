"""How a layer moves: eight 2D controls a node, and the paths that they give.

Time counts in frame intervals from the middle of the frame's own exposure. A *course*,
velocity·t + bend·t², takes each node to where the neighbouring frames show it. Real motion is
jerkier, so each exposure may also depart from the course, as far as its own streak shows.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Float32
from scipy.ndimage import binary_dilation

from blur3d.background.pixels import Plane, gaussian, magnitude
from blur3d.restore.layers.smear import Paths
from blur3d.restore.layers.streaks import StreakTrack

Basis = Float32[np.ndarray, "16 8"]
"""`Motion.controls @ basis` are the `Paths` of one exposure."""

VELOCITY, BEND, OWN_VELOCITY, OWN_BEND, OTHER_VELOCITIES = 0, 1, 2, 3, 4
"""The controls' order. The last three kinds are departures; there is one for each neighbour."""
_BEND_UNIT = 4
"""OWN_BEND is scaled up, so that a step of the optimiser moves pixels as far as any other."""


@dataclass(frozen=True)
class MotionGrid:
    controls: Float32[np.ndarray, "rows columns 16"]
    """In the pixels of a picture that is shrunk by `scale`."""
    cell: int
    scale: int

    @classmethod
    def through(
        cls, moves: dict[float, np.ndarray], mass: Plane, cell: int, scale: int
    ) -> "MotionGrid":
        """The course that makes these moves at these times. Nodes without mass follow others."""
        powers = np.array([[time, time**2][: len(moves)] for time in moves])
        course = np.einsum("pt,tyxc->yxpc", np.linalg.inv(powers), list(moves.values()))
        controls = np.zeros((*mass.shape, 8, 2), np.float32)
        for index in range(len(moves)):
            controls[..., index, :] = _filled(course[..., index, :], mass**2)
        velocity, bend = controls[..., VELOCITY, :], controls[..., BEND, :]
        after, before = magnitude(velocity + bend), magnitude(velocity - bend)
        # What starts or stops between two frames is slower in this one than the mean of its moves.
        controls[..., OWN_VELOCITY, :] = (
            -0.7 * velocity * ((after - before) / (after + before + 0.5)) ** 2
        )
        return cls(controls.reshape(*mass.shape, 16), cell, scale)

    def along(self, track: StreakTrack, shutter: float, offsets: Sequence[float]) -> "MotionGrid":
        """Sets the departures that lay the exposures at these offsets along a track's streaks."""
        own, motion = track[0], MotionGrid(self.controls.copy(), self.cell, self.scale)
        near = binary_dilation(own.nodes, iterations=2)
        velocity, bend = (np.median(self[kind][own.nodes], axis=0) for kind in (VELOCITY, BEND))
        motion[OWN_BEND][near] = (own.bend / shutter**2 - bend) / _BEND_UNIT
        for kind, offset in zip([OWN_VELOCITY, *range(OTHER_VELOCITIES, 8)], offsets, strict=False):
            if offset in track:
                motion[kind][near] = track[offset].travel / shutter - velocity - 2 * offset * bend
        return motion

    def __getitem__(self, control: int) -> Float32[np.ndarray, "rows columns 2"]:
        return self.controls[..., 2 * control : 2 * control + 2]

    def on(self, shape: tuple[int, ...], cell: int, scale: int) -> "MotionGrid":
        """The same motion on the nodes of another picture."""
        along = (np.arange((side - 1) // cell + 2) * cell for side in shape[1::-1])
        places = [((pixels + 0.5) * scale / self.scale - 0.5) / self.cell for pixels in along]
        controls = np.dstack([_sampled(self[control], *places) for control in range(8)])
        return MotionGrid(controls * np.float32(self.scale / scale), cell, scale)

    def velocity(self, shape: tuple[int, ...]) -> Float32[np.ndarray, "height width 2"]:
        """Of each pixel in mid-exposure, in its picture's pixels an interval."""
        return self.per_pixel(self[VELOCITY] + self[OWN_VELOCITY], shape)

    def per_pixel(self, nodes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        return _sampled(nodes, *(np.arange(side) / self.cell for side in shape[1::-1]))

    def at(self, time: float) -> Paths:
        """The instant `time` after mid-exposure. Departures fade on the way to the next frame."""
        own = max(1 - abs(time), 0) ** 2
        rows = np.zeros((4, 8))
        rows[0, :4] = time, time**2, own * time, own * time**2 * _BEND_UNIT
        return self.controls @ _as_basis(rows)


def basis(offset: float, shutter: float, neighbour: int | None = None, part: float = 1) -> Basis:
    """The exposure of the own frame or of a `neighbour`, or the middle `part` of it.

    OWN_BEND leaves the streak's centre in place, so that the layer need not shift with it.
    """
    span, rows = shutter * part, np.zeros((4, 8))
    rows[:3, :2] = [offset, offset**2], [span, 2 * offset * span], [0, span**2]
    if neighbour is None:
        rows[1, OWN_VELOCITY] = span
        rows[[0, 2], OWN_BEND] = -_BEND_UNIT * shutter**2 / 12, _BEND_UNIT * span**2
    else:
        rows[1, OTHER_VELOCITIES + neighbour] = span
    return _as_basis(rows)


def _as_basis(rows: np.ndarray) -> Basis:
    return np.kron(rows.T, np.eye(2)).astype(np.float32)


def _sampled(nodes: np.ndarray, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
    x, y = np.meshgrid(xs.astype(np.float32), ys.astype(np.float32))
    nodes = np.ascontiguousarray(nodes)
    return cv2.remap(nodes, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _filled(values: np.ndarray, weights: Plane) -> np.ndarray:
    weighted = np.dstack([values * weights[..., None], weights])
    sums = gaussian(weighted, 0.6) + 1e-2 * gaussian(weighted, 2) + 1e-4 * gaussian(weighted, 6)
    return sums[..., :2] / (sums[..., 2:] + 1e-20)
