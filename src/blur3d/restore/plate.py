"""The plate: the empty scene, pieced together from frames that each show a part of it."""

import numpy as np

from blur3d.background.lighting import gain
from blur3d.background.pixels import Rgb, downsample, thumbnail_scale
from blur3d.background.plate import blend, plate_weights, stratified_sample
from blur3d.background.registration import displacement_px, register, same_scene, warp_affine
from blur3d.restore.reader import VideoReader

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
    numbers, scale = sorted(near | far), thumbnail_scale(reference.shape)
    first, shifts, gains, samples = downsample(reference, scale), {}, [], []
    for number, tones in zip(numbers, reader.read(numbers), strict=True):
        shift = register(reference, tones)
        small = downsample(warp_affine(tones, shift, back=True), scale)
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
