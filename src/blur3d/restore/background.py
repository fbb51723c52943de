"""The user's own picture or clip of the empty scene."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from blur3d.background.pixels import Rgb, resize, to_tone
from blur3d.colour import SRGB
from blur3d.errors import Blur3dError
from blur3d.io.images import read_image
from blur3d.io.video import is_video
from blur3d.restore.plate import clean_plate
from blur3d.restore.reader import VideoReader
from blur3d.values import to_unit

_SAME_SHAPE = 0.01


def read_background(path: Path, reader: VideoReader) -> Rgb:
    """Its tones, at the size of the footage and turned like it."""
    tones = _of_clip(path, reader) if is_video(path) else _of_picture(path, reader)
    info, (height, width, _) = reader.info, tones.shape
    if abs(width / height * info.height / info.width - 1) > _SAME_SHAPE:
        raise Blur3dError(
            f"{path} is {width}×{height}, another shape than the {info.width}×{info.height} of "
            f"{info.path}; take the background with the camera set as for the video"
        )
    tones = resize(tones, (info.height, info.width))
    return tones if reader.upright else info.display.to_stored(tones)


def _of_clip(path: Path, reader: VideoReader) -> Rgb:
    clip = replace(VideoReader.open(path, upright=True), white=reader.white)
    plate = clean_plate(clip, range(clip.info.frame_count))
    if plate is None:
        raise Blur3dError(f"the camera moves in {path}; film the background from the tripod")
    return plate


def _of_picture(path: Path, reader: VideoReader) -> Rgb:
    pixels = np.atleast_3d(read_image(path).pixels)
    colours = pixels[..., :3] if pixels.shape[2] > 2 else pixels[..., [0, 0, 0]]
    light = colours.clip(min=0) if pixels.dtype.kind == "f" else SRGB.to_linear(to_unit(colours))
    return to_tone(light.astype(np.float32) / np.float32(reader.white))
