"""Files of numbers that belong to an image's pixels: label maps and optical flow."""

import io
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Float32
from PIL import Image, ImageOps

from blur3d.errors import Blur3dError
from blur3d.io.files import write_bytes
from blur3d.io.images import read_image, write_image

FLOW_SUFFIXES = (".flo", ".npy", ".png")

_UNKNOWN_FLOW = 1e9  # Middlebury's mark.


def read_instances(path: Path) -> np.ndarray:
    """H×W numbers: those of an npy, the shades of a grey picture, or a palette's indices."""
    if path.suffix.lower() == ".npy":
        values = _read_array(path)
    else:
        values = (picture := read_image(path)).pixels
        if (indexed := _indexed(path)) is not None:
            values = np.asarray(indexed)
        elif picture.alpha and not np.ptp(values[..., -1]):
            values = values[..., :-1]
    if values.ndim == 3 and (values == values[..., :1]).all():
        values = values[..., 0]
    if values.ndim != 2:
        raise Blur3dError(f"{path} is in colour; save each object's number as grey or a palette")
    return values


def read_flow(path: Path) -> Float32[np.ndarray, "height width 2"]:
    """Middlebury's .flo, KITTI's 16-bit PNG, or an npy. What is unknown stands still."""
    if path.suffix.lower() == ".npy":
        return _read_array(path)
    if path.suffix.lower() == ".flo":
        if (flow := cv2.readOpticalFlow(str(path))) is None or not flow.size:
            raise Blur3dError(f"cannot read {path}: it is truncated, or no .flo file")
        return np.where(np.abs(flow) >= _UNKNOWN_FLOW, np.float32(0), flow)
    pixels = read_image(path).pixels
    if pixels.dtype != np.uint16 or pixels.shape[2:] != (3,):
        raise Blur3dError(f"{path} is a picture of a flow; give its numbers, as .flo or .npy")
    return (pixels[..., :2].astype(np.float32) - 2**15) / 64 * (pixels[..., 2:] > 0)


def rewrite_map(source: Path, target: Path, change: Callable[[np.ndarray], np.ndarray]) -> None:
    """Writes a label map in its own form, with `change` applied to its (…, H, W) numbers."""

    def changed(values: np.ndarray) -> np.ndarray:
        if values.ndim < 2:
            raise Blur3dError(f"{source} holds no map")
        if values.ndim == 3 and values.shape[2] <= 4:
            return np.ascontiguousarray(change(values.transpose(2, 0, 1)).transpose(1, 2, 0))
        return change(values)

    content = io.BytesIO()
    if source.suffix.lower() == ".npy":
        np.save(content, changed(_read_array(source)))
        return write_bytes(target, content.getbuffer())
    picture = read_image(source)
    if (indexed := _indexed(source)) is None:
        return write_image(target, changed(picture.pixels), picture)
    indexed.frombytes(changed(np.asarray(indexed)).tobytes())
    indexed.save(content, Image.registered_extensions()[source.suffix.lower()])
    return write_bytes(target, content.getbuffer())


def _indexed(path: Path) -> Image.Image | None:
    """The picture, if its pixels are a palette's indices, which `read_image` turns to colours."""
    if path.suffix.lower() not in (".png", ".gif", ".bmp"):
        return None
    with Image.open(path) as picture:
        return ImageOps.exif_transpose(picture) if picture.mode == "P" else None


def _read_array(path: Path) -> np.ndarray:
    try:
        return np.load(path)
    except (OSError, ValueError, EOFError):
        raise Blur3dError(f"cannot read {path}: it is truncated, or no array of numbers") from None
