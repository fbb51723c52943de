"""Reading and writing pictures, upright, with their bit depth, alpha, colour profile and EXIF."""

import io
import logging
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageFile, UnidentifiedImageError

from blur3d.errors import Blur3dError
from blur3d.extras import MissingExtra
from blur3d.io import exif, heif, opencv, png, tiff
from blur3d.io.files import write_bytes

# It logs harmless quirks, and faults that we report.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

MAX_PIXELS = 150_000_000
_MAX_BYTES = 24 * MAX_PIXELS  # Four floats a pixel, and the smaller copies of a pyramid.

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
_DAMAGE = (OSError, ValueError, SyntaxError, RuntimeError, EOFError, struct.error, zlib.error)

_LINEAR_GAMMA = 1.5
"""A curve below this is nearer to linear light than to sRGB's 2.2."""

MaskChannel = Literal["brightness", "alpha"]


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
    exif: bytes = b""
    """With the orientation reset, and without the location."""
    extra_band: bool = False
    """The last of two or four channels is not alpha but a measurement, such as infrared."""

    @property
    def alpha(self) -> bool:
        """Whether the last channel is opacity."""
        return np.atleast_3d(self.pixels).shape[2] in (2, 4) and not self.extra_band

    @property
    def linear(self) -> bool:
        """Whether the numbers are linear light. Floats are, unless a curve is stated up to 1."""
        gamma = _gamma_of(self.icc_profile) if self.icc_profile else png.gamma(self.png_chunks)
        if self.pixels.dtype.kind == "f" and (gamma is None or self.pixels.max() > 1):
            return True
        return gamma is not None and gamma < _LINEAR_GAMMA


def read_image(path: Path | str) -> Picture:
    """The picture as a viewer shows it, whatever its suffix. Palettes and CMYK become RGB."""
    with _reported(path):
        return _read(Path(path))


def read_orientation(path: Path) -> int:
    """The EXIF orientation that `read_image` undoes. A JPEG's pixels are not decoded for it."""
    with _reported(path):
        data = _bytes_of(path)
        return tiff.orientation_of(data) or exif.orientation_of(exif.tags_of(_open(data)))


def read_mask(path: Path | str, by: MaskChannel | None = None) -> np.ndarray:
    """True where a picture is brighter than half its brightest, so that 0/1 and 0/255 both work.

    Paint on a clear layer is a mask too. A picture that draws one shape in its brightness and
    another in its alpha is refused, unless `by` says which counts.
    """
    picture = read_image(path)
    pixels = np.atleast_3d(picture.pixels)
    shade = pixels[..., : 1 if pixels.shape[2] < 3 else 3].max(axis=2).astype(np.float32)
    if not (picture.alpha and np.ptp(pixels[..., -1])):
        return shade > shade.max() / 2
    painted = pixels[..., -1] > pixels[..., -1].max() / 2
    bright = painted & (shade > shade[painted].max() / 2)
    if by is not None:
        return painted if by == "alpha" else bright
    if painted.all() or (bright == painted).all():
        return bright
    if not bright.any() and painted.mean() <= 0.5:  # More may be a black sheet with a hole in it.
        return painted
    raise Blur3dError(
        f"{path} is partly clear, so the mask could be what is bright or all that is painted; say "
        "which with --keep-by brightness|alpha"
    )


def write_image(path: Path | str, pixels: np.ndarray, like: Picture | None = None) -> None:
    """Writes the format that the suffix names, at the deepest bit depth it shares with `pixels`.

    `like` lends its colour profile, its EXIF and the meaning of its last channel.
    """
    path, kind = Path(path), format_of(Path(path))
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    picture = replace(like, pixels=pixels) if like else Picture(pixels)
    if picture.extra_band and kind != "TIFF":
        raise Blur3dError(f"{path} cannot hold the image's extra band; write a .tif")
    if picture.alpha and kind in ("JPEG", "PPM", "BMP"):
        raise Blur3dError(f"{path} cannot hold the image's alpha channel; write a .png")
    if (pixels.dtype.kind == "f") != (path.suffix.lower() == ".pfm") and kind != "TIFF":
        raise Blur3dError(f"{path} cannot hold {pixels.dtype} pixels; write a .tif")
    write_bytes(path, _encode(picture, kind))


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


def _gamma_of(icc_profile: bytes) -> float | None:
    """That which takes mid grey to its light. None for a profile that cannot be read."""
    with suppress(OSError, ImageCms.PyCMSError):
        profile = ImageCms.ImageCmsProfile(io.BytesIO(icc_profile))
        grey = Image.new("L" if "GRAY" in profile.profile.xcolor_space else "RGB", (1, 1), "gray")
        srgb = ImageCms.profileToProfile(
            grey, profile, ImageCms.createProfile("sRGB"), outputMode="RGB"
        )
        return float(2.2 * np.log(np.asarray(srgb).mean().clip(min=1) / 255) / np.log(128 / 255))
    return None


def _encode(picture: Picture, kind: str) -> bytes:
    pixels, profile = picture.pixels, picture.icc_profile
    if kind == "PNG":
        return png.encode_png(pixels, profile, picture.png_chunks, picture.exif)
    if kind == "TIFF":
        return tiff.encode_tiff(pixels, profile, picture.extra_band)
    if kind == "HEIF":
        return heif.encode_heif(pixels, profile, picture.exif)
    if kind == "PPM" and pixels.dtype != np.uint8:
        return opencv.encode(pixels, ".pfm" if pixels.dtype.kind == "f" else ".pnm")
    file, options = io.BytesIO(), _SAVE_OPTIONS.get(kind, {})
    image = Image.fromarray(to_uint8(pixels))
    image.save(file, kind, icc_profile=profile, exif=picture.exif, **options)
    return file.getvalue()


@contextmanager
def _reported(path: Path | str) -> Iterator[None]:
    try:
        yield
    except MissingExtra as error:
        raise MissingExtra(f"cannot read {path}: {error}") from None
    except Blur3dError:
        raise
    except Image.DecompressionBombError:
        raise Blur3dError(f"{path} has more than the limit of {MAX_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        cause = f"{path} is not an image in a known format, or is truncated"
        try:
            heif.library()
        except MissingExtra as error:
            raise MissingExtra(f"{cause}; if it is HEIC, {error}") from None
        raise Blur3dError(cause) from None
    except (*_DAMAGE, TypeError, ArithmeticError, cv2.error) as error:
        cause = getattr(error, "strerror", None) or f"it is truncated or damaged ({error})"
        raise Blur3dError(f"cannot read {path}: {' '.join(cause.split())}") from None


def _bytes_of(path: Path) -> bytes:
    if path.stat().st_size > _MAX_BYTES:
        raise Image.DecompressionBombError
    return path.read_bytes()


def _open(data: bytes) -> ImageFile.ImageFile:
    with suppress(MissingExtra):
        heif.library()
    return Image.open(io.BytesIO(data))


def _read(path: Path) -> Picture:
    data = _bytes_of(path)
    if found := tiff.read_tiff(path, data, MAX_PIXELS):
        stored, tags, extra_band = found
        focal_px = exif.focal_px(tags.get("ExifTag", {}).get("FocalLengthIn35mmFilm"), stored)
        pixels = exif.upright(stored, tags.get("Orientation", 1))
        return Picture(pixels, tags.get("InterColorProfile"), focal_px, extra_band=extra_band)
    with _open(data) as image:
        _check(image, path)
        pixels, profile = _pixels(image, data), image.info.get("icc_profile") or None
        metadata = exif.tags_of(image)
        if image.format != "TIFF":  # Pillow turns those itself.
            pixels = exif.upright(pixels, exif.orientation_of(metadata))
        focal_mm = metadata.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.FocalLengthIn35mmFilm)
        return Picture(
            pixels,
            None if image.mode == "CMYK" else profile,
            exif.focal_px(focal_mm, pixels),
            png.colour_chunks(data) if image.format == "PNG" else b"",
            b"" if image.format == "TIFF" else exif.shareable(metadata),
        )


def _check(image: Image.Image, path: Path | str) -> None:
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    if image.format in ("GIF", "PNG", "WEBP", "AVIF") and getattr(image, "is_animated", False):
        raise Blur3dError(f"{path} is an animation; save its frames as separate images")


def _pixels(image: ImageFile.ImageFile, data: bytes) -> np.ndarray:
    """Pillow's, unless it would cut them to 8 bits."""
    if image.format == "HEIF" and image.info["bit_depth"] > 8:
        return heif.decode_deep(data)
    if white := _deep_white(image, data):
        _open(data).verify()  # These two report damage, which OpenCV only prints.
        image.load()
        pixels = opencv.decode(data)
        if white < 65535:
            return np.rint(pixels * (65535 / white)).astype(np.uint16)
        return pixels[..., [0, 3]] if image.format == "PNG" and png.is_grey(data) else pixels
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        srgb = ImageCms.createProfile("sRGB")
        rgb = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB")
        return np.asarray(rgb)
    if image.format == "PNG" and png.is_grey(data) and "transparency" in image.info:
        grey = np.asarray(image.convert("L") if image.mode == "1" else image)
        return png.with_clear_grey(grey, data, image.info["transparency"])
    if image.mode == "F":
        return np.asarray(image)
    if image.mode.startswith("I"):
        values = np.asarray(image)
        if values.min() < 0 or values.max() > 65535:
            raise ValueError("its integers do not fit 16 bits")
        return values.astype(np.uint16)
    colour = "L" if image.mode in ("1", "L", "LA") else "RGB"
    return np.asarray(image.convert(colour + "A" * image.has_transparency_data))


def _deep_white(image: ImageFile.ImageFile, data: bytes) -> int | None:
    """The brightest value of a PNG or PPM that has more than 8 bits of colour."""
    if image.format == "PNG" and png.is_deep_colour(data):
        return 65535
    if image.format == "PPM" and image.mode == "RGB" and image.tile[0].codec_name == "ppm":
        white = int(np.asarray(image.tile[0].args)[-1])
        return white if white > 255 else None
    return None
