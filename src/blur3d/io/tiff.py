"""Grey and RGB TIFFs through tifffile, which keeps the 16-bit and float ones that Pillow cannot."""

from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from blur3d.errors import Blur3dError
from blur3d.values import from_unit, to_unit

_COLOURS: dict[int, int] = {PHOTOMETRIC.MINISBLACK: 1, PHOTOMETRIC.RGB: 3}


def read_tiff(path: Path, max_pixels: int) -> tuple[np.ndarray, dict[str, Any]] | None:
    """The pixels as stored, with straight alpha, and the tags. None for palettes, CMYK and such."""
    with tifffile.TiffFile(path) as tiff:
        if not tiff.pages:
            raise EOFError("it has no page")
        page = tiff.pages.first
        if any(not other.aspage().is_reduced for other in tiff.pages[1:]):
            raise Blur3dError(f"{path} has several pages; save them as separate images")
        if page.imagewidth * page.imagelength > max_pixels:
            raise Blur3dError(f"{path} has more than the limit of {max_pixels:,} pixels")
        if max(np.add(page.dataoffsets, page.databytecounts)) > tiff.filehandle.size:
            raise EOFError("its data ends early")
        plain = page.dtype is not None and page.bitspersample == 8 * page.dtype.itemsize
        if page.photometric not in _COLOURS or not plain or page.dtype.kind not in "uf":  # type: ignore[union-attr]
            return None
        pixels, tags = page.asarray(), {tag.name: tag.value for tag in page.tags}

    if "S" in page.axes:
        colours, extra = _COLOURS[page.photometric], page.extrasamples
        if len(extra) > 1:
            raise Blur3dError(f"{path} has {colours + len(extra)} channels; save grey or RGB")
        pixels = np.moveaxis(pixels, page.axes.index("S"), 2)
        if EXTRASAMPLE.ASSOCALPHA in extra:
            pixels = _straight(pixels)
    if pixels.dtype.kind == "u" and pixels.itemsize > 2:
        return None
    return (pixels.astype(np.float32) if pixels.dtype.kind == "f" else pixels), tags


def write_tiff(path: Path, pixels: np.ndarray, icc_profile: bytes | None) -> None:
    channels = np.atleast_3d(pixels).shape[2]
    tifffile.imwrite(
        path,
        pixels,
        photometric="rgb" if channels > 2 else "minisblack",
        planarconfig="contig",
        extrasamples=["unassalpha"] if channels in (2, 4) else None,
        compression="zlib",
        iccprofile=icc_profile,
        metadata=None,
    )


def _straight(premultiplied: np.ndarray) -> np.ndarray:
    values = to_unit(premultiplied)
    values[..., :-1] /= np.maximum(values[..., -1:], 1e-6)
    return from_unit(values, premultiplied)
