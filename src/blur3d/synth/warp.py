"""Where a rolling shutter leaves things, so that labels can follow the picture."""

from functools import cached_property

import numpy as np
import PIL.Image
from jaxtyping import Float, Float32, Int
from numpy.typing import ArrayLike

from blur3d.depth.maps import dense_depth
from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera
from blur3d.geometry.trajectory import Trajectory
from blur3d.synth.apply import checked_depth
from blur3d.synth.cpu import movers
from blur3d.synth.exposure import Exposure, turned
from blur3d.synth.layout import MOST_COLOURS
from blur3d.values import Array, beside, library, to_numpy

_NODES = 65
_SEARCHES = 50
_OUTLINE = np.array([(x, y) for x in (0, 1) for y in np.linspace(0, 1, 5)] + [(0.5, 0), (0.5, 1)])


class Warp:
    """From the sharp picture to the middle of each streak in the blurred one.

    Args:
        path, camera, depth, flow, keep: as `blur3d.blur` had them.
        size: the image's height and width.

    >>> path = Trajectory([[0, 0, 0]] * 2, [[0, -0.02, 0], [0, 0.02, 0]], readout=0.5)
    >>> Warp(path, Camera(1000, 1000, 50, 50), (101, 101)).points([[50, 0], [50, 100]]).round()
    array([[ 60.,  -0.],
           [ 40., 100.]])
    """

    def __init__(
        self,
        path: Trajectory,
        camera: Camera,
        size: tuple[int, int],
        depth: Array | None = None,
        flow: np.ndarray | None = None,
        keep: Array | None = None,
    ) -> None:
        self.size, self._exposure, self._flow = size, Exposure(camera, path, True, None), flow
        self._keep = None if keep is None else to_numpy(keep) != 0
        self._depth = None
        if path.travels or (depth is not None and flow is not None):
            self._depth = dense_depth(to_numpy(checked_depth(depth, 1)[0]), *size)

    def points(self, xy: ArrayLike) -> Float[np.ndarray, "*batch 2"]:
        """Pixels (x, y), each with the depth that it has. They may leave the picture."""
        points = np.asarray(xy, float)
        return self._moved(points, *self._surface(points))

    def boxes(self, xyxy: ArrayLike) -> Float[np.ndarray, "n 4"]:
        """Left, top, right and bottom, clipped to the picture. Each moves as its middle does."""
        boxes = np.asarray(xyxy, float).reshape(-1, 4)
        start, extent = boxes[:, None, :2] - 0.5, boxes[:, None, 2:] - boxes[:, None, :2]
        inner = self._surface(start + extent * (0.3 + 0.4 * _OUTLINE))
        inverse, flow, kept = (np.median(values, axis=1, keepdims=True) for values in inner)
        outline = self._moved(start + extent * _OUTLINE, inverse, flow, kept > 0.5) + 0.5
        return np.hstack([outline.min(axis=1), outline.max(axis=1)]).clip(0, self.size[::-1] * 2)

    def mask(self, values: Array) -> Array:
        """A (…, H, W) or H×W×C map or a PIL image, at any resolution, with no value changed."""
        if isinstance(values, PIL.Image.Image):
            moved = values.copy()
            moved.frombytes(PIL.Image.fromarray(self.mask(np.asarray(values))).tobytes())
            return moved
        if self._has_channels_last(values):
            move = library(values).moveaxis
            return move(self.mask(move(values, -1, -3)), -3, -1)
        sources = beside(self._sources_at(*values.shape[-2:]), values)
        return values.reshape(*values.shape[:-2], values.shape[-2] * values.shape[-1])[..., sources]

    def depth(self, values: Array, power: float = 1) -> Array:
        """A map of z-depth, as the moved camera has it. Disparity has the power −1."""
        if self._has_channels_last(values):
            move = library(values).moveaxis
            return move(self.depth(move(values, -1, -3), power), -3, -1)
        rows, columns = self._pixels_of(*values.shape[-2:])
        matrices = self._matrices(rows)
        ratios = 1 / (
            1 + matrices[..., 2, 0] * columns + matrices[..., 2, 1] * rows + matrices[..., 2, 2]
        )
        if self._depth is not None:
            ratios *= 1 - matrices[..., 2, 3] / self._depth.ravel()[self._sources[rows, columns]]
        if self._keep is not None:
            ratios[self._keep[rows, columns]] = 1
        return self.mask(values) * beside((ratios**power).astype(np.float32), values)

    @cached_property
    def flow(self) -> Float32[np.ndarray, "height width 2"]:
        """How far in x and y what each blurred pixel shows travels while its row is exposed."""
        (height, width), exposure = self.size, self._exposure
        rows = np.arange(height)[:, None]
        x, y = np.arange(width, dtype=np.float32), rows.astype(np.float32)
        inverse, own = np.float32(0), np.zeros((2, 1, 1), np.float32)
        if self._depth is not None:
            inverse = 1 / self._depth.ravel()[self._sources]
        if self._flow is not None:
            own = np.moveaxis(self._flow.reshape(-1, 2)[self._sources], -1, 0)

        # The point that a pixel shows in mid-exposure, in the sharp camera's homogeneous pixels.
        middle = self._matrices(rows).astype(np.float32)
        across, down = turned(middle, x, y)
        scale = 1 - inverse * middle[..., 2, 3]
        point = (
            (x + across) * scale + inverse * middle[..., 0, 3],
            (y + down) * scale + inverse * middle[..., 1, 3],
        )

        def seen(share: float) -> np.ndarray:
            matrices = exposure.matrices_at(exposure.path.instants(share, rows, height))
            forwards = np.linalg.inv(np.eye(3) + matrices[..., :3]).astype(np.float32)
            travel = matrices[..., 3].astype(np.float32)
            moved = [point[i] + (share - 0.5) * own[i] for i in range(2)]
            ray = [part - inverse * travel[..., i] for i, part in enumerate([*moved, 1])]
            u, v, w = (sum(forwards[..., i, j] * ray[j] for j in range(3)) for i in range(3))
            return np.stack([u / w, v / w], axis=-1)

        flow = (seen(1) - seen(0)).astype(np.float32, copy=False)
        if self._keep is not None:
            flow[self._keep] = 0
        return flow

    def _has_channels_last(self, values: Array) -> bool:
        """By the picture's own size, or else by an axis that is too short to be a side."""
        shape = tuple(values.shape)
        if shape[-2:] == self.size:
            return False
        if len(shape) < 2 or shape[-2:] == self.size[::-1]:
            raise Blur3dError(
                f"a label map has shape {shape} and the image is {self.size}; give it as H×W"
            )
        return len(shape) > 2 and (
            shape[-3:-1] == self.size or shape[-1] <= MOST_COLOURS < shape[-3]
        )

    @cached_property
    def _table(self) -> Float[np.ndarray, "nodes 3 4"]:
        return self._exposure.mean_matrices(np.linspace(0, self.size[0] - 1, _NODES), self.size[0])

    def _matrices(self, rows: np.ndarray) -> Float[np.ndarray, "*rows 3 4"]:
        place = np.nan_to_num(rows / max(self.size[0] - 1, 1)).clip(0, 1) * (_NODES - 1.001)
        first, second = self._table[place.astype(int)], self._table[place.astype(int) + 1]
        return first + (place % 1)[..., None, None] * (second - first)

    def _moments(self, rows: np.ndarray) -> np.ndarray:
        exposure = self._exposure
        return (exposure.path.instants(0.5, rows, self.size[0]) - 0.5) / exposure.shutter

    def _surface(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The inverse depth and the flow there, and whether it is kept."""
        whole = np.nan_to_num(points).round().clip(0, np.subtract(self.size[::-1], 1)).astype(int)
        at, nothing = (whole[..., 1], whole[..., 0]), np.zeros_like(points)
        return (
            nothing[..., 0] if self._depth is None else 1 / self._depth[at],
            nothing if self._flow is None else self._flow[at],
            nothing[..., 0] > 0 if self._keep is None else self._keep[at],
        )

    def _moved(
        self, points: np.ndarray, inverse: np.ndarray, flow: np.ndarray, kept: np.ndarray
    ) -> np.ndarray:
        landed = points
        for _ in range(_SEARCHES):  # The row that a point lands in decides its instant.
            rows = landed[..., 1]
            matrices, own = self._matrices(rows), points + self._moments(rows)[..., None] * flow
            own = np.concatenate([own, np.ones_like(own[..., :1])], axis=-1)
            own -= inverse[..., None] * matrices[..., 3]
            seen = np.linalg.solve(np.eye(3) + matrices[..., :3], own[..., None])[..., 0]
            landed = seen[..., :2] / seen[..., 2:]
            if not (np.abs(landed[..., 1] - rows) > 0.01).any():
                break
        return np.where(kept[..., None], points, landed)

    @cached_property
    def _sources(self) -> Int[np.ndarray, "height width"]:
        """The flat index of the sharp pixel that each one shows."""
        (height, width), rows = self.size, np.arange(self.size[0])
        if self._depth is None and self._flow is None:
            x, y = np.arange(width, dtype=np.float32), rows[:, None].astype(np.float32)
            across, down = turned(self._matrices(y).astype(np.float32), x, y)
            sources = (y + down + 0.5).clip(0, height - 1).astype(int) * width
            sources += (x + across + 0.5).clip(0, width - 1).astype(int)
        else:
            flow = np.zeros((*self.size, 2), np.float32) if self._flow is None else self._flow
            surfaces = movers.surfaces_of(self._depth, flow, np.s_[0:height, 0:width])
            sight = movers.empty_sight(height, width)
            movers.see(surfaces, self._matrices(rows), self._moments(rows), sight)
            sources = sight.owners.astype(int)
        if self._keep is not None:
            sources = np.where(self._keep, np.arange(sources.size).reshape(self.size), sources)
        return sources

    def _pixels_of(self, rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
        """The image's row and column under each pixel of a map."""
        y, x = (
            (np.arange(n) + 0.5) * size / n
            for n, size in zip((rows, columns), self.size, strict=True)
        )
        return y.astype(int)[:, None], x.astype(int)

    def _sources_at(self, rows: int, columns: int) -> Int[np.ndarray, "rows columns"]:
        if (rows, columns) == self.size:
            return self._sources
        y, x = self._pixels_of(rows, columns)
        seen_y, seen_x = np.divmod(self._sources[y, x], self.size[1])
        y = np.arange(rows)[:, None] + (seen_y - y) * rows / self.size[0]
        x = np.arange(columns) + (seen_x - x) * columns / self.size[1]
        return (y.round().clip(0, rows - 1) * columns + x.round().clip(0, columns - 1)).astype(int)
