"""Depth files: PNG, TIFF, PFM, EXR and npy; of depth, inverse depth or disparity."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from jaxtyping import Float32

from blur3d.errors import Blur3dError
from blur3d.io.calibration import Calibration
from blur3d.io.exr import read_exr
from blur3d.io.files import atomic
from blur3d.io.images import MAX_PIXELS, read_image

DEPTH_SUFFIXES = (".png", ".npy", ".exr", ".pfm", ".tif", ".tiff", ".pgm")

Kind = Literal["depth", "inverse", "disparity"]

_SATURATED = 65535  # Some sensors mark unknown depth so.
_SKY = 1e9  # Renderers write 1e10, or the like, where a ray meets nothing.


@dataclass(frozen=True)
class DepthMap:
    """z-depth, with 0 where it is unknown and infinity for the sky."""

    values: Float32[np.ndarray, "rows columns"]
    needs_for_metres: str | None = None
    """None if the values are metres, else the option that would give them their scale."""


def read_depth(
    path: Path | str,
    scale: float | None = None,
    kind: Kind | None = None,
    calibration: Calibration | None = None,
) -> DepthMap:
    """Reads a depth file, and converts it to metres where the unit can be known.

    Args:
        scale: the file's units per metre, per inverse metre or per pixel of disparity. Without it,
            floats are metres or pixels, and integers have no unit.
        kind: what the file holds. A name with "disp" in it, or a calibration with a stereo
            baseline beside a PFM, means disparity. Other PFM and 8-bit files must be told.
        calibration: turns disparity into metres.
    """
    path = Path(path)
    if scale is not None and not 0 < scale < np.inf:
        raise Blur3dError(f"the depth scale is a number above 0, not {scale}")
    stored = _read_plane(path)
    kind = kind or _kind(path, stored, calibration)
    whole = stored.dtype.kind != "f"
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        values = stored.astype(np.float32)
        if (
            kind == "disparity"
            and whole
            and path.stem.endswith("_disparity")
            and scale in (None, 256)
        ):
            values, scale = np.where(stored == 1, 1e-9, values - 1), 256  # Cityscapes.
        values = values / np.float32(scale or 1)
        needs = "--depth-scale" if scale is None and (whole or kind == "inverse") else None
        if kind == "depth":
            depth = np.where(stored == _SATURATED, 0, values) if whole else values
        elif kind == "inverse":
            depth = 1 / np.abs(values) * (values >= 0)
        elif calibration and calibration.baseline and not needs:
            pixels = calibration.for_image(*stored.shape[::-1]) if calibration.size else calibration
            depth = pixels.camera.fx * calibration.baseline / (values + pixels.disparity_offset)
            depth *= values > 0
        else:
            depth, needs = 1 / values * (values > 0), needs or "--camera with a stereo baseline"
        depth = np.where(depth > _SKY, np.inf, np.where(depth > 0, depth, 0))
    if not depth.any():
        raise Blur3dError(f"{path} has no valid depth: every pixel is 0, negative or NaN")
    return DepthMap(depth.astype(np.float32), needs)


def write_depth(path: Path, metres: np.ndarray) -> None:
    """As an npy file."""
    with atomic(path) as partial, partial.open("wb") as file:
        np.save(file, metres)


def _kind(path: Path, stored: np.ndarray, calibration: Calibration | None) -> Kind:
    words = re.findall("[a-z]+", f"{path.absolute().parent.name} {path.stem}".lower())
    if {"disp", "disps", "disparity", "disparities"} & set(words):
        if "depth" not in re.findall("[a-z]+", path.stem.lower()):
            return "disparity"
    elif (
        path.suffix.lower() == ".pfm"
        and calibration
        and calibration.baseline
        and "depth" not in words
    ):
        return "disparity"
    if stored.dtype == np.uint8 or (path.suffix.lower() == ".pfm" and "depth" not in words):
        raise Blur3dError(
            f"{path} could hold depth, inverse depth (bright is near) or disparity; say which with "
            "--depth-kind depth|inverse|disparity"
        )
    return "depth"


def _read_plane(path: Path) -> np.ndarray:
    if path.suffix.lower() in (".npy", ".exr"):
        try:
            values = read_exr(path) if path.suffix.lower() == ".exr" else np.load(path, "r")
        except Blur3dError:
            raise
        except (OSError, ValueError, RuntimeError, EOFError) as error:
            cause = (
                getattr(error, "strerror", None) or "it is truncated, or not an array of numbers"
            )
            raise Blur3dError(f"cannot read {path}: {cause}") from None
    else:
        values = read_image(path).pixels
    while values.ndim > 2 and values.shape[0] == 1:
        values = values[0]
    if values.ndim == 3 and values.shape[2] <= 4:
        colours = values[..., : 1 if values.shape[2] < 3 else 3]
        if not np.array_equal(colours.min(axis=2), colours.max(axis=2), equal_nan=True):
            raise Blur3dError(f"{path} is a colour picture; give the depth map's own numbers")
        values = values[..., 0]
    if values.ndim != 2 or not 0 < values.size <= MAX_PIXELS or values.dtype.kind not in "uif":
        raise Blur3dError(
            f"{path} holds {values.dtype} of shape {values.shape}; a depth map is H×W numbers, "
            f"at most {MAX_PIXELS:,}"
        )
    return np.asarray(values)
