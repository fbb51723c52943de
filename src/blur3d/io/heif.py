"""HEIC through pillow-heif. Its wheels are under the GPL, so it is the extra `heic`."""

import io
from pathlib import Path
from types import ModuleType

import numpy as np

from blur3d.errors import Blur3dError
from blur3d.extras import needs

_INVERSE_Z, _DISPARITY, _Z = 0, 1, 2


def library() -> ModuleType:
    """Also teaches Pillow the format."""
    with needs("heic"):
        import pillow_heif

    pillow_heif.register_heif_opener()
    return pillow_heif


def decode_deep(data: bytes) -> np.ndarray:
    return np.array(library().open_heif(io.BytesIO(data), convert_hdr_to_8bit=False))


def encode_heif(pixels: np.ndarray, icc_profile: bytes | None, exif: bytes) -> bytes:
    mode = ("L", "LA", "RGB", "RGBA")[np.atleast_3d(pixels).shape[2] - 1]
    mode += ";16" * (pixels.dtype != np.uint8)
    heif = library().from_bytes(mode, pixels.shape[1::-1], pixels.tobytes())
    heif.info.update(icc_profile=icc_profile, exif=exif or None)
    heif.save(file := io.BytesIO(), quality=95, chroma=444)
    return file.getvalue()


def read_inverse_depth(path: Path) -> np.ndarray | None:
    """A portrait's own map, upright; None if it has none. Phones promise no true scale."""
    with path.open("rb") as file:
        maps = library().open_heif(file, convert_hdr_to_8bit=False).info.get("depth_images")
    if not maps:
        return None
    stored, stated = np.atleast_3d(maps[0])[..., 0], maps[0].info["metadata"]
    shade = stored / np.float32(np.iinfo(stored.dtype).max)
    kind = stated.get("representation_type", _DISPARITY)
    near, far = stated.get("z_near"), stated.get("z_far")
    if kind == _DISPARITY:
        least, most = stated.get("d_min", 0), stated.get("d_max", 1)
        return np.maximum(least + shade * (most - least), 0)
    if kind == _INVERSE_Z and near and far:
        return 1 / far + shade * (1 / near - 1 / far)
    if kind == _Z and near and far:
        return 1 / (near + shade * (far - near))
    raise Blur3dError(f"{path} has a depth map of an unknown encoding; choose another --depth")
