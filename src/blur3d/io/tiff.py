"""Grey and RGB TIFFs through tifffile, which keeps the 16-bit and float ones that Pillow cannot."""

import io
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, PREDICTOR

from blur3d.errors import Blur3dError
from blur3d.extras import needs
from blur3d.io import opencv
from blur3d.values import from_unit, to_unit

_COLOURS: dict[int, int] = {PHOTOMETRIC.MINISBLACK: 1, PHOTOMETRIC.RGB: 3}
_BUILT_IN = (COMPRESSION.NONE, COMPRESSION.ADOBE_DEFLATE, COMPRESSION.DEFLATE, COMPRESSION.PACKBITS)


class Tiff(NamedTuple):
    pixels: np.ndarray
    """As stored, with straight alpha."""
    tags: dict[str, Any]
    extra_band: bool


def read_tiff(path: Path, data: bytes, max_pixels: int) -> Tiff | None:
    """None for what is Pillow's: other formats, palettes, CMYK, and 8 bits under LZW or JPEG."""
    if (tiff := _open(data)) is None:
        return None
    with tiff:
        if not tiff.pages:
            raise EOFError("it has no page")
        page = tiff.pages.first
        if any(not other.aspage().is_reduced for other in tiff.pages[1:]):
            raise Blur3dError(f"{path} has several pages; save them as separate images")
        if page.imagewidth * page.imagelength > max_pixels:
            raise Blur3dError(f"{path} has more than the limit of {max_pixels:,} pixels")
        if max(np.add(page.dataoffsets, page.databytecounts)) > len(data):
            raise EOFError("its data ends early")
        dtype, extra = page.dtype, page.extrasamples
        if page.photometric not in _COLOURS or dtype is None:
            return None
        if page.bitspersample != 8 * dtype.itemsize or not (
            dtype.kind == "f" or dtype.char in "BH"
        ):
            return None
        if page.samplesperpixel > _COLOURS[page.photometric] + 1:
            raise Blur3dError(f"{path} has {page.samplesperpixel} channels; save grey or RGB")
        tags = {tag.name: tag.value for tag in page.tags}
        extra_band = EXTRASAMPLE.UNSPECIFIED in extra
        together = page.planarconfig == PLANARCONFIG.CONTIG or page.samplesperpixel == 1
        if page.compression in _BUILT_IN and page.predictor <= PREDICTOR.HORIZONTAL:
            pixels = _samples_last(page)
        elif dtype == np.uint8 and (not extra or (together and not extra_band)):
            return None
        elif together and _opencv_reads(page, tags):
            pixels = opencv.decode(data)
        else:
            with needs("tiff"):
                import imagecodecs  # noqa: F401  (tifffile's other codecs)
            pixels = _samples_last(page)
    pixels = _straight(pixels) if EXTRASAMPLE.ASSOCALPHA in extra else pixels
    return Tiff(pixels.astype(np.float32) if dtype.kind == "f" else pixels, tags, extra_band)


def orientation_of(data: bytes) -> int | None:
    """None for other formats."""
    if (tiff := _open(data)) is None:
        return None
    with tiff:
        return int(tiff.pages.first.tags.valueof("Orientation", 1))


def encode_tiff(pixels: np.ndarray, icc_profile: bytes | None, extra_band: bool) -> bytes:
    channels, last = np.atleast_3d(pixels).shape[2], "unspecified" if extra_band else "unassalpha"
    tifffile.imwrite(
        file := io.BytesIO(),
        pixels,
        photometric="rgb" if channels > 2 else "minisblack",
        planarconfig="contig",
        extrasamples=[last] if channels in (2, 4) else None,
        compression="zlib",
        iccprofile=icc_profile,
        metadata=None,
    )
    return file.getvalue()


def _open(data: bytes) -> tifffile.TiffFile | None:
    try:
        return tifffile.TiffFile(io.BytesIO(data))
    except tifffile.TiffFileError:
        return None


def _samples_last(page: tifffile.TiffPage) -> np.ndarray:
    pixels = page.asarray()
    return np.moveaxis(pixels, page.axes.index("S"), 2) if "S" in page.axes else pixels


def _opencv_reads(page: tifffile.TiffPage, tags: dict[str, Any]) -> bool:
    """It drops the second of two bands, and turns pictures itself."""
    usual = page.compression in (*_BUILT_IN, COMPRESSION.LZW) and page.dtype != np.float16
    return usual and page.samplesperpixel != 2 and tags.get("Orientation", 1) == 1


def _straight(premultiplied: np.ndarray) -> np.ndarray:
    values = to_unit(premultiplied)
    values[..., :-1] /= np.maximum(values[..., -1:], 1e-6)
    return from_unit(values, premultiplied)
