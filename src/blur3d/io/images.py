"""Reading and writing pictures, upright, with their bit depth, alpha and colour profile."""

import io
import logging
import math
from dataclasses import dataclass
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms, ImageFile, UnidentifiedImageError

from blur3d.errors import Blur3dError
from blur3d.io.files import atomic
from blur3d.io.png import colour_chunks, encode_png
from blur3d.io.tiff import read_tiff, write_tiff

pillow_heif.register_heif_opener()
for _library in "imagecodecs", "tifffile":  # They log harmless quirks, and faults that we report.
    logging.getLogger(_library).addHandler(logging.NullHandler())

MAX_PIXELS = 150_000_000

_FORMATS = {
    "PNG": ".png",
    "JPEG": ".jpg .jpeg .jfif",
    "TIFF": ".tif .tiff",
    "WEBP": ".webp",
    "AVIF": ".avif",
    "HEIF": ".heic .heif",
    "BMP": ".bmp",
    "GIF": ".gif",
    "PPM": ".ppm .pgm .pnm .pfm",
}
_FORMAT_OF = {suffix: name for name, suffixes in _FORMATS.items() for suffix in suffixes.split()}
IMAGE_SUFFIXES = frozenset(_FORMAT_OF)

_SAVE_OPTIONS: dict[str, dict] = {
    "JPEG": {"quality": 97, "subsampling": 0},
    "WEBP": {"lossless": True, "exact": True},
    "AVIF": {"quality": 95, "subsampling": "4:4:4", "max_threads": 1},
}
_FILM_DIAGONAL_MM = math.hypot(36, 24)


@dataclass(frozen=True)
class Picture:
    """An image file's content."""

    pixels: np.ndarray
    """H×W grey, or H×W×C: grey and alpha, RGB or RGBA. uint8, uint16 or float32."""
    icc_profile: bytes | None = None
    focal_px: float | None = None
    """From EXIF's 35 mm equivalent focal length."""
    png_chunks: bytes = b""
    """A PNG's gamma and primaries."""


def read_image(path: Path | str) -> Picture:
    """The picture as a viewer shows it. Palettes and CMYK become RGB."""
    try:
        return _read(Path(path))
    except Blur3dError:
        raise
    except Image.DecompressionBombError:
        raise Blur3dError(f"{path} has more than the limit of {MAX_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        raise Blur3dError(f"{path} is not an image in a known format, or is truncated") from None
    except (OSError, ValueError, SyntaxError, RuntimeError, EOFError) as error:
        cause = getattr(error, "strerror", None) or f"it is truncated or damaged ({error})"
        raise Blur3dError(f"cannot read {path}: {cause}") from None


def read_mask(path: Path | str) -> np.ndarray:
    """True where a picture is brighter than half its brightest, so that 0/1 and 0/255 both work."""
    pixels = np.atleast_3d(read_image(path).pixels)
    shade = pixels[..., : 1 if pixels.shape[2] < 3 else 3].max(axis=2).astype(np.float32)
    if pixels.shape[2] in (2, 4):  # On a layer that is partly clear, any paint counts.
        cover = pixels[..., -1]
        shade = cover if np.ptp(cover) else shade
    return shade > shade.max() / 2


def write_image(
    path: Path | str, pixels: np.ndarray, icc_profile: bytes | None = None, png_chunks: bytes = b""
) -> None:
    """Writes the format that the suffix names, at the deepest bit depth it shares with `pixels`."""
    path = Path(path)
    kind = format_of(path)
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    has_alpha = pixels.ndim == 3 and pixels.shape[2] in (2, 4)
    if has_alpha and kind in ("JPEG", "PPM", "BMP"):
        raise Blur3dError(f"{path} cannot hold the image's alpha channel; write a .png")
    if (pixels.dtype.kind == "f") != (path.suffix.lower() == ".pfm") and kind != "TIFF":
        raise Blur3dError(f"{path} cannot hold {pixels.dtype} pixels; write a .tif")
    deep = pixels.dtype != np.uint8
    with atomic(path) as partial:
        if kind == "PNG":
            partial.write_bytes(encode_png(pixels, icc_profile, png_chunks))
        elif kind == "TIFF":
            write_tiff(partial, pixels, icc_profile)
        elif kind == "HEIF":
            mode = Image.fromarray(to_uint8(pixels[:1, :1])).mode + (";16" if deep else "")
            heif = pillow_heif.from_bytes(mode, pixels.shape[1::-1], pixels.tobytes())
            heif.info["icc_profile"] = icc_profile
            heif.save(partial, quality=95, chroma=444)
        elif kind == "PPM" and deep:
            partial.write_bytes(cv2.imencode(".pfm" if pixels.dtype.kind == "f" else ".pnm",
                                             _swap_red_and_blue(pixels))[1].tobytes())  # fmt: skip
        else:
            options = _SAVE_OPTIONS.get(kind, {})
            Image.fromarray(to_uint8(pixels)).save(
                partial, kind, icc_profile=icc_profile, **options
            )


def format_of(path: Path) -> str:
    """Pillow's name for the format that a file of this name is written in."""
    if path.suffix.lower() not in _FORMAT_OF:
        raise Blur3dError(f"{path} needs an image suffix: {' '.join(_FORMAT_OF)}")
    return _FORMAT_OF[path.suffix.lower()]


def to_uint8(pixels: np.ndarray) -> np.ndarray:
    """uint8, uint16 or 0..1 values as 8 bits."""
    if pixels.dtype == np.uint8:
        return pixels
    white = 1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
    return np.rint(pixels * np.float32(255 / white)).clip(0, 255).astype(np.uint8)


def to_rgb8(pixels: np.ndarray) -> np.ndarray:
    """H×W×3 uint8, for networks and previews. Alpha is dropped."""
    return np.asarray(Image.fromarray(to_uint8(pixels)).convert("RGB"))


def _read(path: Path) -> Picture:
    if _FORMAT_OF.get(path.suffix.lower()) == "TIFF" and (tiff := read_tiff(path, MAX_PIXELS)):
        stored, tags = tiff
        focal_px = _focal_px(tags.get("ExifTag", {}).get("FocalLengthIn35mmFilm"), stored)
        profile = tags.get("InterColorProfile")
        return Picture(_upright(stored, tags.get("Orientation", 1)), profile, focal_px)
    with path.open("rb") as file, Image.open(file) as image:  # Given a name, it mis-turns TIFFs.
        _check(image, path)
        pixels = _deep_pixels(image, path)  # First: reading EXIF may discard the header.
        exif = image.getexif()
        focal_mm = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.FocalLengthIn35mmFilm)
        profile = image.info.get("icc_profile") or None
        if pixels is None:
            pixels, profile = _pixels(image, profile)
        if image.format != "TIFF":  # Pillow turns those itself.
            pixels = _upright(pixels, exif.get(ExifTags.Base.Orientation, 1))
        chunks = colour_chunks(path) if image.format == "PNG" else b""
        return Picture(pixels, profile, _focal_px(focal_mm, pixels), chunks)


def _focal_px(film_focal_mm: float | None, pixels: np.ndarray) -> float | None:
    diagonal = math.hypot(*pixels.shape[:2])
    return film_focal_mm / _FILM_DIAGONAL_MM * diagonal if film_focal_mm else None


def _check(image: Image.Image, path: Path | str) -> None:
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    if image.format in ("GIF", "PNG", "WEBP", "AVIF") and getattr(image, "is_animated", False):
        raise Blur3dError(f"{path} is an animation; save its frames as separate images")


def _pixels(image: Image.Image, profile: bytes | None) -> tuple[np.ndarray, bytes | None]:
    if image.mode == "CMYK" and profile:
        srgb = ImageCms.createProfile("sRGB")
        rgb = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB")
        return np.asarray(rgb), None
    if image.mode == "F":
        return np.asarray(image), profile
    if image.mode.startswith("I"):
        values = np.asarray(image)
        if values.min() < 0 or values.max() > 65535:
            raise ValueError("its integers do not fit 16 bits")
        return values.astype(np.uint16), profile
    colour = "L" if image.mode in ("1", "L", "LA") else "RGB"
    return np.asarray(image.convert(colour + "A" * image.has_transparency_data)), profile


def _deep_pixels(image: ImageFile.ImageFile, path: Path) -> np.ndarray | None:
    """The pixels of a file that Pillow would cut to 8 bits; None for any other."""
    if image.format == "PNG" and str(image.tile[0].args).endswith("16B"):
        return imagecodecs.png_decode(path.read_bytes())
    if image.format == "HEIF" and image.info["bit_depth"] > 8:
        return np.array(pillow_heif.open_heif(path, convert_hdr_to_8bit=False))
    if image.format == "PPM" and image.mode == "RGB":
        codec, *_, arguments = image.tile[0]
        if codec == "ppm" and (white := np.asarray(arguments)[-1].astype(int)) > 255:
            image.load()  # Reports truncation, which OpenCV does not.
            stored = np.asarray(cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED))
            return np.rint(_swap_red_and_blue(stored) * (65535 / white)).astype(np.uint16)
    return None


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Undoes one of EXIF's eight orientations."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return np.ascontiguousarray(pixels)


def _swap_red_and_blue(pixels: np.ndarray) -> np.ndarray:
    return pixels[..., ::-1] if pixels.ndim == 3 else pixels
