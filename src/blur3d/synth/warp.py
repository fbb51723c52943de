"""Where a rolling shutter leaves things, so that labels can follow the picture."""

from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np
import PIL.Image
from jaxtyping import Float, Float32, Int
from numpy.typing import ArrayLike

from blur3d.depth.maps import dense_depth
from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera
from blur3d.geometry.distortion import DistortedCamera
from blur3d.geometry.trajectory import Trajectory
from blur3d.synth.apply import checked_depth
from blur3d.synth.cpu import forward, labels, movers
from blur3d.synth.exposure import NODES, CameraExposure
from blur3d.synth.layout import MOST_COLOURS
from blur3d.synth.matrices import between, turned
from blur3d.synth.variant import LATEST, Variant
from blur3d.values import Array, beside, is_tensor, library, to_numpy, type_name

_OUTLINE = np.array([(x, y) for x in (0, 1) for y in np.linspace(0, 1, 5)] + [(0.5, 0), (0.5, 1)])


class Warp:
    """From the sharp picture to the middle of each streak in the blurred one.

    Args:
        path, camera, depth, flow, keep, variant: as `blur3d.blur` had them.
        size: the image's height and width.

    >>> path = Trajectory([[0, 0, 0]] * 2, [[0, -0.02, 0], [0, 0.02, 0]], readout=0.5)
    >>> Warp(path, Camera(1000, 1000, 50, 50), (101, 101)).points([[50, 0], [50, 100]]).round()
    array([[ 60.,  -0.],
           [ 40., 100.]])
    """

    def __new__(cls, path: Any = None, camera: Any = None, *_: Any, **__: Any) -> "Warp":
        if cls is Warp and isinstance(camera, DistortedCamera):
            from blur3d.synth.traced import TracedWarp

            return super().__new__(TracedWarp)
        return super().__new__(cls)

    def __init__(
        self,
        path: Trajectory,
        camera: Camera,
        size: tuple[int, int],
        depth: Array | None = None,
        flow: np.ndarray | None = None,
        keep: Array | None = None,
        *,
        variant: Variant = LATEST,
    ) -> None:
        self.size, self._exposure = size, CameraExposure(camera, path, True, None, variant=variant)
        self._flow = None if flow is None else to_numpy(flow).astype(np.float32, copy=False)
        self._keep = None if keep is None else to_numpy(keep) != 0
        self._depth: Array = None
        if path.travels or (depth is not None and flow is not None):
            self._depth = dense_depth(to_numpy(checked_depth(depth, 1)[0]), *size)

    @classmethod
    def of(
        cls,
        exposure: CameraExposure,
        size: tuple[int, int],
        depth: Array | None,
        flow: np.ndarray | None,
        keep: Array | None,
    ) -> "Warp":
        """For a picture that has been blurred with these, whose work it uses."""
        warp = cls(exposure.path, exposure.camera, size, depth, flow, keep)
        if flow is None and keep is None:
            warp._exposure.found.update(exposure.found)
        return warp

    def points(self, xy: ArrayLike) -> Float[np.ndarray, "*batch 2"]:
        """Pixels (x, y), each with the depth that it has. They may leave the picture."""
        points = self._numbers(xy)
        return self._moved(points, self._surface(points))

    def boxes(self, xyxy: ArrayLike) -> Float[np.ndarray, "n 4"]:
        """Left, top, right and bottom, clipped to the picture. Each moves as its middle does."""
        xp, boxes, shares = self._library, self._numbers(xyxy).reshape(-1, 4), self._here(_OUTLINE)
        start, extent = boxes[:, None, :2] - 0.5, boxes[:, None, 2:] - boxes[:, None, :2]
        inner = xp.sort(self._surface(start + extent * (0.3 + 0.4 * shares)), 1)
        inner = getattr(inner, "values", inner)
        median = (inner[:, None, len(shares) // 2 - 1] + inner[:, None, len(shares) // 2]) / 2
        outline = self._moved(start + extent * shares, median) + 0.5
        corners = xp.hstack([xp.amin(outline, 1), xp.amax(outline, 1)]).clip(min=0)
        return xp.minimum(corners, self._here(np.array(self.size[::-1] * 2, float)))

    def mask(self, values: Array) -> Array:
        """A (…, H, W) or H×W×C map or a PIL image, at any resolution, with no value changed."""
        if isinstance(values, PIL.Image.Image):
            moved = values.copy()
            moved.frombytes(PIL.Image.fromarray(self.mask(np.asarray(values))).tobytes())
            return moved
        if self._has_channels_last(values):
            move = library(values).moveaxis
            return move(self.mask(move(values, -1, -3)), -3, -1)
        return _picked(values, self._sources_at(*values.shape[-2:]))

    def depth(self, values: Array, power: float = 1) -> Array:
        """A map of z-depth, as the moved camera has it. Disparity has the power −1."""
        if self._has_channels_last(values):
            move = library(values).moveaxis
            return move(self.depth(move(values, -1, -3), power), -3, -1)
        ratios = self._ratios(*self._pixels_of(*values.shape[-2:]), float(power))
        return self.mask(values) * beside(ratios, values)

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
        across, down = turned(middle.transpose(2, 3, 0, 1), x, y)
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

    @property
    def _library(self) -> ModuleType:
        return np

    def _here(self, values: np.ndarray) -> Array:
        """Beside its own maps."""
        return values

    def _numbers(self, values: ArrayLike) -> Array:
        return np.asarray(values, float)

    def _whole(self, values: Array) -> Array:
        return values.astype(np.int64)

    def _ratios(self, rows: np.ndarray, columns: np.ndarray, power: float) -> Array:
        """The moved camera's depth over the sharp one's at these pixels, to a power."""
        shown, shape = np.empty((0, 0), np.float32), (len(rows), len(columns))
        if self._depth is not None:
            sources = self._sources if shape == self.size else self._sources[rows, columns]
            shown = _picked(self._depth, sources)
        ratios, y = np.empty(shape, np.float32), rows.ravel()
        labels.find_depth_ratios(self._matrices(y), y, columns, shown, power, ratios)
        if self._keep is not None:
            ratios[self._keep[rows, columns]] = 1
        return ratios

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

    def _matrices(self, rows: np.ndarray) -> Float[np.ndarray, "*rows 3 4"]:
        places = rows / max(self.size[0] - 1, 1) * (NODES - 1.001)
        return between(self._exposure.mean_matrices(self.size[0]), places)

    def _moments(self, rows: np.ndarray) -> np.ndarray:
        return self._exposure.moments(self._exposure.path.instants(0.5, rows, self.size[0]))

    def _surface(self, points: Array) -> Float[Array, "*batch 4"]:
        """The inverse depth and the flow there, and 1 if it is kept."""
        xp = self._library
        surface = xp.zeros_like(xp.concatenate([points, points], -1))
        if self._depth is None and self._flow is None and self._keep is None:
            return surface
        whole, (height, width) = xp.nan_to_num(points).round(), self.size
        at = (
            self._whole(whole[..., 1].clip(0, height - 1)),
            self._whole(whole[..., 0].clip(0, width - 1)),
        )
        if self._depth is not None:
            surface[..., 0] = 1 / self._depth[at]
        if self._flow is not None:
            surface[..., 1:3] = self._flow[at]
        if self._keep is not None:
            surface[..., 3] = self._keep[at]
        return surface

    def _moved(self, points: np.ndarray, surface: np.ndarray) -> np.ndarray:
        rows, height = np.empty((*points.shape[:-1], 5)), self.size[0]
        rows[..., :2], rows[..., 2:] = points, surface[..., :3]
        first, last = self._moments(np.array([0, height - 1])).tolist()
        table, landed = self._exposure.mean_matrices(height), np.empty(points.shape)
        labels.land(rows.reshape(-1, 5), table, (first, last), height, landed.reshape(-1, 2))
        return np.where(surface[..., 3:] > 0.5, points, landed)

    @cached_property
    def _sources(self) -> Int[np.ndarray, "height width"]:
        """The flat index of the sharp pixel that each one shows."""
        (height, width), rows, exposure = self.size, np.arange(self.size[0]), self._exposure
        if self._depth is None and self._flow is None:
            sources = np.empty(self.size, np.int32)
            matrices, lines = (
                self._matrices(rows).astype(np.float32),
                np.empty((2, width), np.float32),
            )
            labels.find_sources(matrices, exposure.mirrors, lines, sources)
        elif "sources" in exposure.found:
            sources = exposure.found["sources"]
        elif exposure.splats:
            sources = forward.skewed(None, self._depth, self._flow, self.size, exposure, threads=1)[
                1
            ]
        else:
            flow = np.zeros((*self.size, 2), np.float32) if self._flow is None else self._flow
            surfaces = movers.surfaces_of(self._depth, flow, np.s_[0:height, 0:width])
            sight = movers.empty_sight(height, width)
            movers.see(surfaces, self._matrices(rows), self._moments(rows), sight)
            sources = sight.owners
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
        y, x = map(self._here, self._pixels_of(rows, columns))
        down, across = (self._here(np.arange(n, dtype=float)) for n in (rows, columns))
        seen, (height, width) = self._sources[y, x], self.size
        y = down[:, None] + (seen // width - y) * rows / height
        x = across + (seen % width - x) * columns / width
        return self._whole(y.round().clip(0, rows - 1) * columns + x.round().clip(0, columns - 1))


def _picked(values: Array, sources: Int[Array, "rows columns"]) -> Array:
    """From each of the (…, H, W) maps, the values at these flat indices."""
    leading, pixels = values.shape[:-2], values.shape[-2] * values.shape[-1]
    if is_tensor(sources):
        if is_tensor(values) and values.device == sources.device:
            return values.reshape(*leading, pixels)[..., sources]
        sources = to_numpy(sources)
    if is_tensor(values):
        if values.is_cpu and not values.requires_grad and type_name(values) != "bfloat16":
            return library(values).from_numpy(_picked(values.numpy(), sources))
        return values.reshape(*leading, pixels)[..., beside(sources, values)]
    if values.dtype.kind not in "biuf" or values.itemsize > 8:
        return values.reshape(*leading, pixels)[..., sources]
    return labels.picked(values, sources)
