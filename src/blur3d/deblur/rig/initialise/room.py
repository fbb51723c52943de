"""First rotations and lenses from the straight edges of a square room, camera by camera."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from blur3d.deblur.rig.adjust.bundle import Adjustment, Bundle, adjust
from blur3d.deblur.rig.adjust.edges import EdgeEvidence, find_edges
from blur3d.deblur.rig.adjust.uncertainty import LOG_FOCALS
from blur3d.deblur.rig.cameras import LOG_FOCAL, ROTATION
from blur3d.deblur.rig.detect.silhouettes import Silhouettes

_FOCAL_SIGMA = 0.3
"""Of the log focal length. Without a firm prior, a few parallel edges ask for an endless lens."""


@dataclass(frozen=True)
class RoomView:
    """One camera's edges, and the lens and the Manhattan frame that they give alone."""

    edges: EdgeEvidence
    adjustment: Adjustment

    @classmethod
    def of(cls, view: Silhouettes, free: np.ndarray) -> "RoomView | None":
        """A wrong lens fits some of the edges well, so it starts from several."""
        alone = Bundle(np.zeros((1, len(free))), free[None], (0,), focal_sigma=_FOCAL_SIGMA)
        alone = alone.holding(np.s_[:, LOG_FOCAL + 1 :])
        trials = []
        for log_focal in np.linspace(LOG_FOCALS[0], LOG_FOCALS[-2], 7) if free[LOG_FOCAL] else (0,):
            bundle = alone.with_values((0, LOG_FOCAL), log_focal)
            if not (edges := find_edges([view], bundle.cameras)):
                return None
            for radians in np.geomspace(edges.radians, edges.radians / 8, 6):
                adjusted = adjust(bundle, [edges := replace(edges, radians=radians)], (1, 2))
                bundle, axes = adjusted.bundle, adjusted.problem.named["axes"].values[0]
                edges = replace(edges, axes=axes)
            trials.append(cls(edges, adjusted))
        return max(trials, key=lambda trial: trial.log_odds)

    @property
    def log_focal(self) -> float:
        return float(self.adjustment.bundle.cameras[0, LOG_FOCAL])

    @property
    def log_odds(self) -> float:
        evidence = self.edges.evidence(self.adjustment.bundle.cameras, self.edges.axes[None])[0]
        return evidence * len(self.edges.camera) - (self.log_focal / _FOCAL_SIGMA) ** 2 / 2

    @property
    def is_square(self) -> bool:
        """Whether the edges run in square directions, and in enough of them to fix the lens."""
        sure = self.adjustment.errors[0, LOG_FOCAL] < _FOCAL_SIGMA / 4
        return sure and self.edges.is_square(self.adjustment.bundle.cameras)

    def denies(self, log_focal: float) -> bool:
        """Whether a rig's lens is far from this one. Lenses are not quite the model, hence 5%."""
        slack = 0.05 + 3 * self.adjustment.errors[0, LOG_FOCAL]
        return self.is_square and abs(log_focal - self.log_focal) > slack


def turn_to_room(
    bundle: Bundle, views: Sequence[Silhouettes], rooms: dict[int, RoomView]
) -> Bundle:
    """Sets each rotation but for quarter turns about z, which points against the figures' down."""
    cameras = bundle.cameras.copy()
    for values, view, room in zip(cameras, views, rooms.values(), strict=True):
        turns = Rotation.create_group("O") * Rotation.from_rotvec(room.edges.axes).inv()
        heights = turns.apply([*(view.figures or view.parted)[0].downwards, 0])[:, 2]
        values[ROTATION], values[LOG_FOCAL] = turns[heights.argmin()].as_rotvec(), room.log_focal
    return replace(bundle, cameras=cameras)
