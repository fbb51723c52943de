"""First rotations and lenses from the straight edges of a square room, camera by camera."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from blur3d.deblur.rig.adjust.bundle import Bundle, adjust
from blur3d.deblur.rig.adjust.edges import find_edges
from blur3d.deblur.rig.cameras import LOG_FOCAL, ROTATION
from blur3d.deblur.rig.detect.silhouettes import Silhouettes


def turn_to_room(bundle: Bundle, views: Sequence[Silhouettes]) -> Bundle | None:
    """Finds each rotation but for quarter turns about z, which points against the figures' down.

    None if a camera sees no edge, or none sees a square room.
    """
    cameras, square = bundle.cameras.copy(), False
    for values, free, view in zip(cameras, bundle.free, views, strict=True):
        alone = Bundle(np.zeros_like(cameras[:1]), free[None], (0,), focal_sigma=0.3)
        alone = alone.holding(np.s_[:, LOG_FOCAL + 1 :])
        if not (edges := find_edges([view], alone.cameras)):
            return None
        for radians in np.geomspace(edges.radians, edges.radians / 8, 8):
            adjusted = adjust(alone, [replace(edges, radians=radians)], (1, 2))
            alone, axes = adjusted.bundle, adjusted.problem.named["axes"].values[0]
            edges = replace(edges, axes=axes)
        square |= replace(edges, radians=radians).is_square(alone.cameras)
        turns = Rotation.create_group("O") * Rotation.from_rotvec(axes).inv()
        heights = turns.apply([*(view.figures or view.parted)[0].downwards, 0])[:, 2]
        values[ROTATION] = turns[heights.argmin()].as_rotvec()
        values[LOG_FOCAL] = alone.cameras[0, LOG_FOCAL]
    return replace(bundle, cameras=cameras) if square else None
