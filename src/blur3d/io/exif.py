"""EXIF: turning pictures upright, the focal length, and what of it an output may carry."""

import math
import struct
from contextlib import suppress

import numpy as np
from PIL import Image
from PIL.ExifTags import IFD, Base

from blur3d.geometry.camera import Camera, upright_from_stored

_FILM_DIAGONAL_MM = math.hypot(36, 24)
_KEPT_AT_TOP = (
    *(Base.Make, Base.Model, Base.Software, Base.DateTime, Base.Artist, Base.Copyright),
    *(Base.ImageDescription, Base.XResolution, Base.YResolution, Base.ResolutionUnit),
    *(Base.WhitePoint, Base.PrimaryChromaticities, Base.Rating),
)
"""The rest lay out the old file's pixels, or are GPS, XMP and IPTC, which all hold places."""
_DROPPED = (
    *(Base.MakerNote, IFD.Interop, 0x9214, Base.SubjectLocation),  # 0x9214 is the subject's area.
    *(Base.ExifImageWidth, Base.ExifImageHeight),
)
"""A maker's note may hold the place and a sharp preview; the others describe the stored pixels."""
_MAX_BYTES = 65_533  # One JPEG segment.


def tags_of(image: Image.Image) -> Image.Exif:
    """A block that cannot be read counts as empty, as it does in a viewer."""
    with suppress(SyntaxError, struct.error):
        return image.getexif()
    return Image.Exif()


def orientation_of(exif: Image.Exif) -> int:
    orientation = exif.get(Base.Orientation, 1)
    return int(orientation) if orientation in range(1, 9) else 1


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Undoes one of EXIF's eight orientations."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return np.ascontiguousarray(pixels)


def upright_camera(camera: Camera, width: float, height: float, orientation: int) -> Camera:
    """The camera of the upright picture, given that of the stored one and its size."""
    turn, middle = upright_from_stored(orientation), (np.array([width, height]) - 1) / 2
    centre = turn @ ((camera.cx, camera.cy) - middle) + abs(turn) @ middle
    return Camera(*abs(turn) @ (camera.fx, camera.fy), *centre)


def focal_px(film_focal_mm: object, pixels: np.ndarray) -> float | None:
    """From the 35 mm equivalent focal length."""
    if not (isinstance(film_focal_mm, int | float) and film_focal_mm > 0):
        return None
    return film_focal_mm / _FILM_DIAGONAL_MM * math.hypot(*pixels.shape[:2])


def shareable(exif: Image.Exif) -> bytes:
    """For the upright picture: with no location and no thumbnail. Empty if nothing is left."""
    kept = Image.Exif()
    kept.update({tag: exif[tag] for tag in _KEPT_AT_TOP if _fits(tag, exif.get(tag))})
    shot = exif.get_ifd(IFD.Exif).items()
    if details := {t: v for t, v in shot if t not in _DROPPED and _fits(IFD.Exif, {t: v})}:
        kept[IFD.Exif] = details
    if not kept:
        return b""
    kept[Base.Orientation] = 1
    data = kept.tobytes()
    return data if len(data) <= _MAX_BYTES else b""


def _fits(tag: int, value: object) -> bool:
    """Editors leave values of the wrong type, which cannot be written again."""
    alone = Image.Exif()
    alone[tag] = value
    with suppress(TypeError, ValueError, AttributeError, ArithmeticError, struct.error):
        return value is not None and len(alone.tobytes()) <= _MAX_BYTES
    return False
