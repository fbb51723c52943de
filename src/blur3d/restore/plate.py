"""A video's plate: from its own frames, or from the user's picture or clip of the empty scene."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from blur3d.background.lighting import gain
from blur3d.background.pixels import Rgb, resize, thumbnail, to_tone
from blur3d.background.plate import blend, plate_weights, stratified_sample
from blur3d.background.registration import displacement_px, register, same_scene, warp_affine
from blur3d.colour import SRGB
from blur3d.errors import Blur3dError
from blur3d.io.images import read_image
from blur3d.io.video import is_video
from blur3d.restore.reader import VideoReader
from blur3d.values import to_unit

_SAME_SHAPE = 0.01
_FAR_SAMPLES = 8
"""Frames from the rest of the clip, where the subject may have stepped aside."""
TREMOR = 0.006
"""Of the diagonal. A camera that is further from its usual place in a third of a span moves."""


def clean_plate(reader: VideoReader, span: range) -> Rgb | None:
    """The plate as the span's middle frame would show it, or None if the camera moves."""
    near = set(stratified_sample(span))
    far = {
        n for n in stratified_sample(range(reader.info.frame_count), _FAR_SAMPLES) if n not in span
    }
    (reference,) = reader.read([span[len(span) // 2]])
    numbers = sorted(near | far)
    first, shifts, gains, samples = thumbnail(reference), {}, [], []
    for number, tones in zip(numbers, reader.read(numbers), strict=True):
        shift = register(reference, tones)
        small = thumbnail(warp_affine(tones, shift, back=True))
        if same_scene(first, small):
            shifts[number] = shift
            gains.append(gain(first, small))
            samples.append(small / gains[-1])
    own = [shift for number, shift in shifts.items() if number in near]
    if 2 * len(own) <= len(near):
        return None
    usual = np.median(own, axis=0) - np.eye(2, 3)
    travels = [displacement_px(shift - usual, reference.shape) for shift in own]
    if np.quantile(travels, 2 / 3) > TREMOR * np.hypot(*reference.shape[:2]):
        return None
    frames = zip(reader.read(list(shifts)), shifts.values(), gains, strict=True)
    aligned = (warp_affine(tones, shift, back=True) / brighter for tones, shift, brighter in frames)
    return blend(aligned, plate_weights(samples))


def read_background(path: Path, reader: VideoReader) -> Rgb:
    """Reads the user's plate as tones, at the size of the video and turned like it."""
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
