"""Where the static grid's cells lie in the world.

A chart is a projective map from the world to a box of cells, so rays stay straight in it, cells
grow with distance as pixels do, and infinity is in reach. Cameras that look one way need one chart,
(x/z, y/z, 1/z). Any other rig gets a cube around the cameras, and such a chart on each face.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from blur3d.deblur.rendering.voxels.grid import Shape
from blur3d.deblur.viewpoint import Viewpoint

_WIDEST_TANGENT = 2.5
_LEAST_ALIGNMENT = 0.75
"""The cosine with the mean direction below which a camera does not look the same way."""
_MARGIN_CELLS = 4


@dataclass(frozen=True, eq=False)
class Atlas:
    charts: Float[np.ndarray, "chart 4 4"]
    """From homogeneous world points to homogeneous cells."""
    boxes: Float[np.ndarray, "chart 2 3"]
    """The lowest and highest corner of each chart's cells."""

    @classmethod
    def around(
        cls, points: Float[np.ndarray, "n 3"], views: Sequence[Viewpoint], angle: float
    ) -> "Atlas":
        """Charts that hold these points, in cells that the cameras see under about this angle."""
        ahead = np.abs(points[:, :2]).max(axis=1) < _WIDEST_TANGENT * points[:, 2]
        if ahead.mean() > 0.99 and min(view.rotation[2, 2] for view in views) > _LEAST_ALIGNMENT:
            nearest = np.quantile(points[ahead, 2], 0.001) * 0.8
            regions = [_frustum(np.eye(3), nearest, _WIDEST_TANGENT, angle, angle)]
        else:
            regions = _cube(points, views, angle)
        return cls._packed(regions, points)

    @classmethod
    def _packed(cls, regions: list[tuple[np.ndarray, np.ndarray]], points: np.ndarray) -> "Atlas":
        """Crops each chart to its points, and lays them behind one another along z."""
        charts, boxes, start = [], [], 0.0
        for chart, box in regions:
            cells = _inside(chart, box, points)
            if not len(cells):
                continue
            low = np.maximum(box[0], cells.min(axis=0) - _MARGIN_CELLS)
            high = np.minimum(box[1], cells.max(axis=0) + _MARGIN_CELLS)
            shift = np.eye(4)
            shift[:3, 3] = np.array([0, 0, start]) - low
            charts.append(shift @ chart)
            boxes.append(np.stack([low, high]) + shift[:3, 3])
            start = np.ceil(boxes[-1][1, 2]) + 1
        return cls(np.array(charts), np.array(boxes))

    @property
    def shape(self) -> Shape:
        x, y, z = np.ceil(self.boxes[:, 1].max(axis=0)).astype(int).tolist()
        return x, y, z

    def subdivided(self, factor: int) -> "Atlas":
        return Atlas(np.diag([factor, factor, factor, 1]) @ self.charts, self.boxes * factor)

    def cells(self, points: Float[np.ndarray, "n 3"]) -> Int[np.ndarray, "m 3"]:
        """The cells of those points that lie in a chart."""
        found = [_inside(*region, points) for region in zip(self.charts, self.boxes, strict=True)]
        return np.concatenate(found).astype(int)

    @property
    def table(self) -> Float[np.ndarray, "chart 6 4"]:
        """For the kernels: each chart's four columns, then the two corners of its box.

        Their fourth coordinates, 0 and 2, lie around 1, and so bound nothing.
        """
        table = np.zeros((len(self.charts), 6, 4), np.float32)
        table[:, :4], table[:, 4:, :3], table[:, 5, 3] = self.charts.mT, self.boxes, 2
        return table


def _frustum(
    axes: np.ndarray, nearest: float, tangent: float, angle: float, disparity: float
) -> tuple[np.ndarray, np.ndarray]:
    chart = np.zeros((4, 4))
    chart[:2, :3], chart[2, 3], chart[3, :3] = axes[:2] / angle, 1 / disparity, axes[2]
    side = tangent / angle
    return chart, np.array([[-side, -side, 0], [side, side, 1 / nearest / disparity]])


def _cube(
    points: np.ndarray, views: Sequence[Viewpoint], angle: float
) -> list[tuple[np.ndarray, np.ndarray]]:
    eyes = np.array([view.position for view in views])
    distance = np.sqrt(np.median(np.square(points).sum(axis=1)) + 1)
    half, cell = max(np.abs(eyes).max(), 0.6 * distance), distance * angle
    regions = [(np.diag([1 / cell] * 3 + [1]), np.outer([-1, 1], [half / cell] * 3))]
    for axis in range(3):
        for sign in (-1, 1):
            axes = sign * np.roll(np.eye(3), axis, axis=0)
            regions.append(_frustum(axes, half, 1, cell / half, 2 * cell / half**2))
    return regions


def _inside(chart: np.ndarray, box: np.ndarray, points: np.ndarray) -> np.ndarray:
    mapped = points @ chart[:, :3].T + chart[:, 3]
    mapped = mapped[mapped[:, 3] > 0]
    cells = mapped[:, :3] / mapped[:, 3:]
    return cells[((cells >= box[0]) & (cells < box[1])).all(axis=1)]
