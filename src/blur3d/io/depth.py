"""Depth files of any kind, as z-depth."""

import re
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Literal

import numpy as np
from jaxtyping import Float32

from blur3d.errors import Blur3dError
from blur3d.io.calibration import Calibration
from blur3d.io.depth_clues import doubt_about, saturated_sky, shows_depth
from blur3d.io.files import write_bytes
from blur3d.io.planes import HEIF_SUFFIXES, read_plane
from blur3d.io.tree import is_output

DEPTH_SUFFIXES = (".png", ".npy", ".npz", ".exr", ".pfm", ".tif", ".tiff", ".pgm")

Kind = Literal["depth", "inverse", "disparity", "relative", "packed"]

_SKY = 1e9  # Renderers write 1e10, or the like, where a ray meets nothing.
_DISPARITY = {"disp", "disps", "disparity", "disparities"}
_INVERSE = re.compile(r"(?<![a-z])(inv(erse)?[ _-]?|i)depth|depth[ _-]?inv")
_NOT_METRIC = re.compile(
    r"(?<![a-z])(midas|marigold|depth[ _-]?anything|relative|rel[ _-]?depth|normali[sz]ed)(?![a-z])"
)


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
    *,
    span: tuple[float, float] | None = None,
    inspect: bool = True,
    strict: bool = True,
) -> DepthMap:
    """Reads a depth file, or a portrait HEIC's own map, in metres where the unit can be known.

    Args:
        scale: the file's units per metre, per inverse metre or per pixel of disparity. Without it,
            floats are metres or pixels, and integers have no unit.
        kind: what the file holds: "depth", "inverse" depth, stereo "disparity", "relative" depth
            with an unknown scale and shift, or 24-bit depth "packed" into RGB. It is needed where
            neither the file's name nor its values tell.
        calibration: turns disparity into metres.
        span: the metres of a relative map's nearest and farthest pixels.
        inspect: refuse depth that looks normalised or inverse, and find a saturated sky.
        strict: also refuse a file that leaves it open. Jobs begun in format 3 or before do not.
    """
    path = Path(path)
    if scale is not None and not 0 < scale < np.inf:
        raise Blur3dError(f"the depth scale is a number above 0, not {scale}")
    stored, label = read_plane(path, packed=kind == "packed", strict=strict)
    if path.suffix.lower() in HEIF_SUFFIXES:
        if kind not in (None, "inverse"):
            raise Blur3dError(f"{path} states what its depth map holds; leave --depth-kind out")
        kind = "inverse"
    elif kind is None:
        kind = _kind(path, label, stored, calibration, inspect)
        is_unvouched = kind == "depth" and inspect and scale is None
        if is_unvouched and (doubt := doubt_about(stored) or _doubt_about_name(path)):
            raise _ambiguous(path, f"{doubt}, so it ")
        if is_unvouched and strict and not (shows_depth(stored) or _is_ours(path)):
            raise _ambiguous(path, "does not show which way is near, so it ")
    whole = stored.dtype.kind != "f"
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        values: np.ndarray = stored.astype(np.float32)
        if (
            kind == "disparity"
            and whole
            and path.stem.endswith("_disparity")
            and scale in (None, 256)
        ):
            values, scale = np.where(stored == 1, 1e-9, values - 1), 256  # Cityscapes.
        values = values / np.float32(scale or 1)
        needs = "--depth-scale" if scale is None and (whole or kind == "inverse") else None
        if kind in ("depth", "packed"):
            depth = values
            if whole and (saturated := stored == (2**16 if kind == "depth" else 2**24) - 1).any():
                sky = saturated_sky(stored, saturated) if inspect else False
                depth = np.where(sky, np.inf, np.where(saturated, 0, values))
        elif kind == "relative":
            depth, needs = _stretched(values, span, path), None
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
    np.save(file := BytesIO(), metres)
    write_bytes(path, file.getbuffer())


def _kind(
    path: Path, label: str, stored: np.ndarray, calibration: Calibration | None, inspect: bool
) -> Kind:
    """By the names of the file, its folder and the array in it."""
    own, folder = f"{path.stem} {label}".lower(), path.absolute().parent.name.lower()
    own_words, label_words = set(re.findall("[a-z]+", own)), re.findall("[a-z]+", label.lower())
    words = own_words | set(re.findall("[a-z]+", folder))
    is_pfm = path.suffix.lower() == ".pfm" and "depth" not in words
    if inspect and _INVERSE.search(f"{folder}/{own}"):
        return "inverse"
    if _DISPARITY & words:
        if "depth" not in own_words or _DISPARITY.intersection(label_words):
            return "disparity"
    elif is_pfm and calibration and calibration.baseline:
        return "disparity"
    if stored.dtype == np.uint8 or is_pfm:
        raise _ambiguous(path, "")
    return "depth"


def _doubt_about_name(path: Path) -> str | None:
    path = path.absolute()
    name = f"{path.parent.name}/{path.stem}".lower()
    found = None if "metric" in name else _NOT_METRIC.search(name)
    return f'has "{found[0]}" in its name' if found and not _is_ours(path) else None


def _is_ours(path: Path) -> bool:
    """What blur3d wrote itself is z-depth, whatever its name and its view."""
    path = path.absolute()
    return any(map(is_output, [path, *path.parents[:-1]]))


def _ambiguous(path: Path, reason: str) -> Blur3dError:
    return Blur3dError(
        f"{path} {reason}could hold depth, inverse depth (bright is near, as from Depth Anything "
        "and MiDaS), relative depth (dark is near, as from Marigold) or disparity; say which with "
        "--depth-kind depth|inverse|relative|disparity"
    )


def _stretched(values: np.ndarray, span: tuple[float, float] | None, path: Path) -> np.ndarray:
    if span is None or not 0 < span[0] < span[1] < np.inf:
        raise Blur3dError(f"{path} is relative depth, whose range needs 0 < near < far, not {span}")
    known = np.isfinite(values)
    if not known.any():
        return np.zeros_like(values)
    share = (values - values[known].min()) / (np.ptp(values[known]) or 1)
    return span[0] + share * (span[1] - span[0])
