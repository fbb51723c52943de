"""A `Warp` that follows each pixel's ray: through a real lens, or on the device of a tensor.

It reads nothing back from a device, and its number of operations is fixed.
"""

from functools import cached_property
from typing import Any

import numpy as np

from blur3d.synth import rays
from blur3d.synth.exposure import CRACK_PX, ROW_SEARCHES, nearness
from blur3d.synth.rays import Pixels, Vectors
from blur3d.synth.warp import Warp
from blur3d.values import Array, is_tensor, library

_FINER = 4
"""Poses for each row of pixels."""
_PIXEL_SEARCHES = 5
_REACH_PX = 0.5 + CRACK_PX / 2


class TracedWarp(Warp):
    """Its maps lie beside its `_depth`, `_flow` and `_keep`, as `_here` has them."""

    @cached_property
    def flow(self) -> Array:
        """How far in x and y what each blurred pixel shows travels while its row is exposed."""
        exposure, height, inverse = self._exposure, self.size[0], self._shown(self._inverse)
        points = self._met(inverse)[0]
        steps = self._steps and tuple(map(self._shown, self._steps))
        ends = []
        for share in (0, 1):
            times = exposure.path.instants(share, np.arange(height)[:, None], height)
            poses = self._floats(rays.undone(exposure.matrices_at(times)))
            ends.append(rays.thrown(rays.advanced(points, steps, share - 0.5), poses, inverse))
        flow = self._library.stack(rays.shift(self._camera, *ends), -1)
        return flow if self._keep is None else flow * ~self._keep[..., None]

    def _ratios(self, rows: np.ndarray, columns: np.ndarray, power: float) -> Array:
        ratios = self._met(self._shown(self._inverse))[1] ** power
        ratios = ratios if self._keep is None else self._library.where(self._keep, 1, ratios)
        return ratios[self._here(rows), self._here(columns)]

    def _moved(self, points: Array, surface: Array) -> Array:
        x, y, inverse = points[..., 0], points[..., 1], surface[..., 0]
        steps = None if self._flow is None else rays.steps_of(self._camera, x, y, surface[..., 1:3])
        own = rays.rays_at(self._camera, x, y)
        landed = self._landed((x, y), own, steps, inverse, ROW_SEARCHES)
        return self._library.where(surface[..., 3:] > 0.5, points, self._library.stack(landed, -1))

    @cached_property
    def _sources(self) -> Array:
        """The nearest surface that lands on each pixel, and in a gap the farther one beside it."""
        xp, (height, width) = self._library, self.size
        own = self._whole(self._pixels[1]) * width + self._whole(self._pixels[0])
        sources = self._looked_up(own)
        if self._depth is not None or self._flow is not None:
            speed = 0 if self._flow is None else abs(self._flow).sum(-1)
            order = nearness(self._inverse, speed + 0 * self._inverse)
            # In a gap, looking again swings between the surfaces on its two sides.
            first = self._looked_up(sources)
            second = self._looked_up(first)
            behind = xp.where(order.ravel()[first] <= order.ravel()[second], first, second)

            keys = self._whole(order.view(xp.int32)) << 32 | own  # Such floats sort as their bits.
            x, y = self._landed(
                self._pixels, self._rays, self._steps, self._inverse, _PIXEL_SEARCHES
            )
            winners = self._here(np.array(-1)) + xp.zeros_like(xp.concatenate([own, own[:1]]))
            for row in xp.ceil(y - _REACH_PX), xp.floor(y + _REACH_PX):
                for column in xp.ceil(x - _REACH_PX), xp.floor(x + _REACH_PX):
                    real = (row >= 0) & (row < height) & (column >= 0) & (column < width)
                    at = self._whole(row) * width + self._whole(column)
                    _raise(
                        winners.ravel(), xp.where(real, at, height * width).ravel(), keys.ravel()
                    )
            sources = xp.where(winners[:-1] < 0, behind, winners[:-1] & 0xFFFFFFFF)
        return sources if self._keep is None else xp.where(self._keep, own, sources)

    def _looked_up(self, surfaces: Array) -> Array:
        """The sharp pixel that each one would show if it saw these sharp pixels' surfaces."""
        points = self._met(self._inverse.ravel()[surfaces])[0]
        if self._steps:
            x, y, z = (step.ravel()[surfaces] for step in self._steps)
            points = rays.advanced(points, (x, y, z), -self._table[2][::_FINER, None])
        shifts, places = rays.shift(self._camera, self._rays, points), []
        for pixel, shift, size in zip(self._pixels, shifts, self.size[::-1], strict=True):
            at = self._whole(self._library.floor(pixel + shift + 0.5))
            if self._exposure.mirrors:
                at = self._library.minimum(at % (2 * size), (-1 - at) % (2 * size))
            places.append(at.clip(0, size - 1))
        return places[1] * self.size[1] + places[0]

    def _landed(
        self, pixels: Pixels, own: Vectors, steps: Vectors | None, inverse: Array, searches: int
    ) -> Pixels:
        """The row that a point lands in decides its instant."""
        (_, poses, moments), (x, y), rest = self._table, pixels, self._camera.pixel(*own)
        for _ in range(searches if self._exposure.path.readout else 1):
            at = self._whole(self._library.nan_to_num(_FINER * y + 0.5).clip(0, len(poses) - 1))
            moved = rays.thrown(rays.advanced(own, steps, moments[at]), poses[at], inverse)
            u, v = self._camera.pixel(*moved)
            x, y = pixels[0] + (u - rest[0]), pixels[1] + (v - rest[1])
        return x, y

    def _met(self, inverse: Array) -> tuple[Vectors, Array]:
        return rays.met(self._camera, self._rays, self._table[0][::_FINER, None], inverse)

    def _shown(self, values: Array) -> Array:
        still = self._depth is None and self._flow is None
        return values if still else values.ravel()[self._sources]

    @property
    def _camera(self) -> Any:
        return self._exposure.camera if self._exposure.distorted else rays.PIXELS

    @cached_property
    def _table(self) -> tuple[Array, Array, Array]:
        """Down the picture: the mean poses, those undone, and their moments."""
        rows = np.arange(_FINER * (self.size[0] - 1) + 1) / _FINER
        poses, floats = self._matrices(rows), self._floats
        return floats(poses), floats(rays.undone(poses)), floats(self._moments(rows))

    @cached_property
    def _pixels(self) -> Pixels:
        y, x = (self._floats(np.arange(side)) for side in self.size)
        return x + 0 * y[:, None], y[:, None] + 0 * x

    @cached_property
    def _rays(self) -> Vectors:
        if is_tensor(self._pixels[0]):
            return rays.rays_at(self._camera, *self._pixels)
        return rays.picture_rays(self._camera, *self.size)

    @cached_property
    def _inverse(self) -> Array:
        return 0 * self._pixels[0] if self._depth is None else 1 / self._depth

    @cached_property
    def _steps(self) -> Vectors | None:
        return (
            None if self._flow is None else rays.steps_of(self._camera, *self._pixels, self._flow)
        )

    def _floats(self, values: np.ndarray) -> Array:
        return self._here(values.astype(np.float32))


def _raise(values: Array, places: Array, floors: Array) -> None:
    """Raises the values at these places to at least those."""
    if is_tensor(values):
        values.scatter_reduce_(0, places, floors, "amax")
    else:
        library(values).maximum.at(values, places, floors)
