"""One plane of numbers out of whatever holds a depth map."""

import re
import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError

import numpy as np

from blur3d.errors import Blur3dError
from blur3d.io.exr import read_exr
from blur3d.io.heif import read_inverse_depth
from blur3d.io.images import MAX_PIXELS, read_image

HEIF_SUFFIXES = (".heic", ".heif")

_DEPTH_NAME = re.compile(r"((inv(erse)?_?)?depths?|disp(arity)?|z)(_?map|_m)?", re.IGNORECASE)
_DAMAGE = (OSError, ValueError, RuntimeError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error)


def read_plane(path: Path, packed: bool = False, strict: bool = True) -> tuple[np.ndarray, str]:
    """H×W numbers, and their name in an npz. `packed` ones are 24 bits spread over RGB.

    With `strict`, an array of two planes is refused rather than taken for depth and opacity.
    """
    try:
        values, label = _read(path)
    except Blur3dError:
        raise
    except (*_DAMAGE, SyntaxError, TokenError) as error:
        cause = getattr(error, "strerror", None) or "it is truncated, or not an array of numbers"
        raise Blur3dError(f"cannot read {path}: {cause}") from None
    while values.ndim > 2 and values.shape[0] == 1:
        values = values[0]
    has_channels = values.ndim == 3 and 0 < values.shape[2] <= 4
    pixels = values.size // values.shape[2] if has_channels else values.size
    if not ((values.ndim == 2 or has_channels) and 0 < pixels <= MAX_PIXELS) or (
        values.dtype.kind not in "uif"
    ):
        raise Blur3dError(
            f"{path} holds {values.dtype} of shape {values.shape}; a depth map is H×W numbers, "
            f"at most {MAX_PIXELS:,}"
        )
    values = np.atleast_3d(np.asarray(values))
    colours = values[..., : 1 if values.shape[2] < 3 else 3]
    if packed:
        return _unpacked(colours, path), label
    if has_channels and not np.array_equal(colours.min(2), colours.max(2), equal_nan=True):
        raise Blur3dError(
            f"{path} is a colour picture; give the depth map's own numbers, or --depth-kind packed "
            "if its RGB holds 24 bits of depth, as CARLA's does"
        )
    is_array = path.suffix.lower() in (".npy", ".npz")
    if strict and is_array and values.shape[2] == 2 and np.ptp(values[..., 1]):
        raise Blur3dError(f"{path} holds two planes; save the depth alone, as H×W")
    return values[..., 0], label


def _read(path: Path) -> tuple[np.ndarray, str]:
    suffix = path.suffix.lower()
    if suffix in HEIF_SUFFIXES:
        if (inverse := read_inverse_depth(path)) is None:
            raise Blur3dError(f"{path} holds no depth map, as portraits do; choose another --depth")
        return inverse, ""
    if suffix == ".exr":
        return read_exr(path), ""
    if suffix not in (".npy", ".npz"):
        return read_image(path).pixels, ""
    if not zipfile.is_zipfile(path):
        return np.lib.format.open_memmap(path, "r"), ""
    with np.load(path) as arrays:
        names = [name for name in arrays if len(arrays) == 1 or _DEPTH_NAME.fullmatch(name)]
        names = ["depth"] if "depth" in names else names
        if len(names) != 1:
            raise Blur3dError(
                f"{path} holds {', '.join(arrays) or 'nothing'}; name one array depth"
            )
        if max(member.file_size for member in arrays.zip.infolist()) > 8 * MAX_PIXELS:
            raise Blur3dError(f"{path} has more than the limit of {MAX_PIXELS:,} pixels")
        return np.asarray(arrays[names[0]]), names[0]


def _unpacked(colours: np.ndarray, path: Path) -> np.ndarray:
    """Tools differ on whether red or blue is the highest byte. It is the smoother of the two."""
    if colours.shape[2] != 3 or colours.dtype != np.uint8:
        raise Blur3dError(f"{path} is not 8-bit RGB, so not packed; choose another --depth-kind")
    red, _, blue = sum(
        np.abs(np.diff(colours.astype(np.int16), axis=axis)).sum(axis=(0, 1)) for axis in (0, 1)
    )  # type: ignore[misc]
    weights = np.array([1, 1 << 8, 1 << 16], np.uint32)
    return colours @ (weights[::-1] if red < blue else weights)
