"""Pictures are read as viewers show them. COLMAP and the tools built on it pose them as stored."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from blur3d.deblur.capture.clips import Clip, ImageClip, VideoClip
from blur3d.deblur.capture.rig import PosedClip
from blur3d.errors import Blur3dError
from blur3d.geometry.camera import upright_from_stored
from blur3d.io import exif
from blur3d.io.images import read_orientation

_BLACK = 32
"""Compression leaves a black bar below this level."""


def stored_size(clip: Clip) -> tuple[int, int]:
    width, height = clip.size
    return (height, width) if _orientation(clip) > 4 else (width, height)


def upright(posed: PosedClip) -> PosedClip:
    """The same camera, turned or stretched as its pictures are when they are read."""
    if isinstance(posed.clip, VideoClip):
        return _stretched(posed, posed.clip)
    return _turned(posed, _orientation(posed.clip))


def turned_by_tag(posed: PosedClip) -> PosedClip:
    """Turns a calibration of a video's stored pixels as a player turns them by their tag."""
    if not isinstance(posed.clip, VideoClip):
        return posed
    stored = np.arange(6, dtype=np.uint8).reshape(2, 3)
    display = replace(posed.clip.info.display, stored_size=(3, 2), pixel_aspect=Fraction(1))
    shown = display.to_shown(stored)
    orientation = next(n for n in range(1, 9) if np.array_equal(exif.upright(stored, n), shown))
    return _turned(posed, orientation)


def _turned(posed: PosedClip, orientation: int) -> PosedClip:
    """Turns a camera by one of EXIF's eight orientations."""
    lens = posed.lens
    if orientation == 1:
        return posed
    width, height = posed.clip.size
    if orientation > 4 and (lens.width - lens.height) * (width - height) > 0:
        return posed  # Its shape shows that it was calibrated upright.
    turn = np.eye(4)
    turn[:2, :2] = upright_from_stored(orientation)
    if np.linalg.det(turn) < 0:
        raise Blur3dError(
            f"{posed.clip.path} is mirrored by its orientation tag, but was posed as it is "
            "stored; remove that tag"
        )
    for mask in posed.valid_masks:
        if orientation < 5 and read_orientation(mask) != orientation:
            raise Blur3dError(
                f"{posed.clip.path} is upside down by its EXIF orientation and its mask {mask} is "
                "not, so the mask may lie either way; give both the same tag, or none"
            )
    pose = posed.world_from_camera @ turn.T
    return replace(posed, lens=lens.upright(orientation), world_from_camera=pose)


def _stretched(posed: PosedClip, video: VideoClip) -> PosedClip:
    """Stretches a lens whose shape shows that it was calibrated on pixels that are not square."""
    display, lens = video.info.display, posed.lens
    width, height = replace(display, pixel_aspect=Fraction(1)).shown_size
    if display.pixel_aspect == 1 or abs(lens.width * height / (lens.height * width) - 1) > 0.01:
        return posed
    return replace(posed, lens=lens.resized(*display.shown_size))


def reframed(posed: PosedClip, notes: list[str]) -> PosedClip:
    """Pads or crops a lens whose shape is under 1% off its clip's, as 1088 is off 1080."""
    lens, (width, height) = posed.lens, posed.clip.size
    if not lens.nearly_fits(width, height):
        return posed
    frame = next(iter(posed.clip.read(range(1))))
    lines = frame.swapaxes(0, 1) if width * lens.height > height * lens.width else frame
    padded = bool(lines[[0, -1]].max() < _BLACK)
    notes.append(
        f"{posed.name} is {width}×{height} but was calibrated at {lens.width}×{lens.height}; it is "
        f"taken as {'padded' if padded else 'cut'} evenly, and the fit refines its lens"
    )
    return replace(posed, lens=lens.reframed(width, height, padded=padded))


def _orientation(clip: Clip) -> int:
    return read_orientation(clip.path) if isinstance(clip, ImageClip) else 1
