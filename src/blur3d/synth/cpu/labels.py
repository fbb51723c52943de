"""The kernels of `Warp`. Their matrices are those of `blur3d.synth.matrices`."""

import numpy as np

from blur3d.compiling import kernel
from blur3d.simd import copy, inlined
from blur3d.synth.cpu.window import held
from blur3d.synth.matrices import turned_pixel

_SEARCHES = 50
_GROUP = 8


@inlined
def write_indices(
    x: np.ndarray, y: np.ndarray, size: tuple[int, int], mirror: bool, out: np.ndarray
) -> None:
    """The flat indices of the picture's pixels that stand for these whole floats."""
    height, width, zero = np.float32(size[0]), np.float32(size[1]), np.float32(0)
    for i in range(len(out)):
        inside = (x[i] >= zero) & (x[i] < width) & (y[i] >= zero) & (y[i] < height)
        out[i] = np.int32(y[i]) * size[1] + np.int32(x[i]) if inside else -1
    for i in range(len(out)):  # Few lie outside, and the loop above is quicker without them.
        if out[i] < 0:
            out[i] = held(int(y[i]), size[0], mirror) * size[1] + held(int(x[i]), size[1], mirror)


@kernel
def find_sources(
    matrices: np.ndarray, mirror: bool, lines: np.ndarray, sources: np.ndarray
) -> None:
    """The flat index of the sharp pixel that each one shows, from a float32 matrix for each row."""
    for y in range(len(sources)):
        matrix, row, half = matrices[y], np.float32(y), np.float32(0.5)
        for x in range(sources.shape[1]):
            column = np.float32(np.int32(x))
            across, down = turned_pixel(matrix, column, row)
            lines[0, x], lines[1, x] = np.floor(column + across + half), np.floor(row + down + half)
        write_indices(lines[0], lines[1], sources.shape, mirror, sources[y])


def picked(values: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """From each of the (…, H, W) maps of plain numbers, the values at these flat indices."""
    pixels = values.shape[-2] * values.shape[-1]
    maps = np.ascontiguousarray(values).reshape(-1, pixels).view(f"u{values.itemsize}")
    maps.flags.writeable = False  # Else Numba compiles for both kinds.
    out = np.empty((len(maps), sources.size), maps.dtype)
    _pick(maps, sources.astype(np.int32, copy=False).ravel(), out)
    return out.view(values.dtype).reshape(*values.shape[:-2], *sources.shape)


@kernel
def _pick(maps: np.ndarray, sources: np.ndarray, out: np.ndarray) -> None:
    """Most neighbours come from neighbours, and with several maps it pays to copy them together."""
    whole = len(sources) // _GROUP * _GROUP if len(maps) > 2 else 0
    for start in range(0, whole, 64 * _GROUP):
        stop, runs = min(start + 64 * _GROUP, whole), 0
        for at in range(stop - _GROUP, start - 1, -_GROUP):
            strays = 0
            for i in range(_GROUP):
                strays |= sources[np.uintp(at + i)] - sources[np.uintp(at)] - i
            runs = runs << 1 | (strays == 0)
        for plane in range(len(maps)):
            own, into, groups = maps[plane], out[plane], runs
            for at in range(start, stop, _GROUP):
                if groups & 1:
                    copy(own, sources[np.uintp(at)], into, at, _GROUP)
                else:
                    for i in range(_GROUP):
                        into[np.uintp(at + i)] = own[np.uint32(sources[np.uintp(at + i)])]
                groups >>= 1
    for plane in range(len(maps)):
        own, into, places = maps[plane], out[plane, whole:], sources[whole:]
        for i in range(len(places)):
            into[i] = own[np.uint32(places[i])]


@kernel
def find_depth_ratios(
    matrices: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    depth: np.ndarray,
    power: float,
    ratios: np.ndarray,
) -> None:
    """The moved camera's z over the sharp one's at these pixels, to a power.

    `matrices` is by row, and `depth` is what each pixel shows, or empty for a camera that turns.
    """
    for i in range(len(rows)):
        ahead = matrices[i, 2]
        for j in range(len(columns)):
            ratio = 1 / (1 + ahead[0] * columns[j] + ahead[1] * rows[i] + ahead[2])
            if depth.size:
                ratio *= 1 - ahead[3] / depth[i, j]
            ratios[i, j] = ratio if power == 1 else 1 / ratio if power == -1 else ratio**power


@kernel
def land(
    points: np.ndarray,
    table: np.ndarray,
    moments: tuple[float, float],
    height: int,
    out: np.ndarray,
) -> None:
    """Where points of x, y, inverse depth and flow land. The row that they do decides the instant.

    `table` has the matrices of rows that span the picture, and `moments` its first's and last's.
    """
    for i in range(len(points)):
        out[i, 0], out[i, 1] = points[i, 0], points[i, 1]
    for _ in range(_SEARCHES):
        settled = True
        for i in range(len(points)):
            down = min(out[i, 1] / max(height - 1, 1), 1.0) if out[i, 1] > 0 else 0.0
            place, moment = (
                down * (len(table) - 1.001),
                moments[0] + down * (moments[1] - moments[0]),
            )
            w = points[i, 2]
            a, b, c = _row(table, place, 0), _row(table, place, 1), _row(table, place, 2)
            x, y = (
                points[i, 0] + moment * points[i, 3] - w * a[3],
                points[i, 1] + moment * points[i, 4] - w * b[3],
            )
            z = 1 - w * c[3]
            # (I + M)·(u, v, 1) is a multiple of (x, y, z): two equations in u and v.
            p, q, r = (a[0] + 1) * z - c[0] * x, a[1] * z - c[1] * x, (c[2] + 1) * x - a[2] * z
            s, t, k = b[0] * z - c[0] * y, (b[1] + 1) * z - c[1] * y, (c[2] + 1) * y - b[2] * z
            row = (p * k - r * s) / (p * t - q * s)
            settled &= not abs(row - out[i, 1]) > 0.01
            out[i, 0], out[i, 1] = (r * t - q * k) / (p * t - q * s), row
        if settled:
            break


@inlined
def _row(table: np.ndarray, place: float, row: int) -> tuple[float, float, float, float]:
    first, second, share = table[int(place), row], table[int(place) + 1, row], place % 1
    return (
        first[0] + share * (second[0] - first[0]),
        first[1] + share * (second[1] - first[1]),
        first[2] + share * (second[2] - first[2]),
        first[3] + share * (second[3] - first[3]),
    )
