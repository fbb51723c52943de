"""Where the static grid's cells lie in the world.

A chart is a projective map from the world to a box of cells, so rays stay straight in it, cells
grow with distance as pixels do, and infinity is in reach. Cameras that look one way need one chart,
(x/z, y/z, 1/z). Any other rig gets a cube around the cameras, and such a chart on each face.
"""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from blur3d.deblur.scene.voxels.grid import Shape


@dataclass(frozen=True, eq=False)
class Atlas:
    charts: Float[np.ndarray, "chart 4 4"]
    """From homogeneous world points to homogeneous cells."""
    boxes: Float[np.ndarray, "chart 2 3"]
    """The lowest and highest corner of each chart's cells."""

    @property
    def shape(self) -> Shape:
        x, y, z = np.ceil(self.boxes[:, 1].max(axis=0)).astype(int).tolist()
        return x, y, z

    @property
    def table(self) -> Float[np.ndarray, "chart 6 4"]:
        """For the kernels: each chart's four columns, then the two corners of its box.

        Their fourth coordinates, 0 and 2, lie around 1, and so bound nothing.
        """
        table = np.zeros((len(self.charts), 6, 4), np.float32)
        table[:, :4], table[:, 4:, :3], table[:, 5, 3] = self.charts.mT, self.boxes, 2
        return table
