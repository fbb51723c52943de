"""The plate: the empty scene, pieced together from frames that each show a part of it."""

import cv2
import numpy as np

from blur3d.background.lighting import gain
from blur3d.background.montage import plate_weights
from blur3d.background.pixels import Picture, resize, shrink, survey_scale
from blur3d.background.registration import find_shift, same_scene, shifted, travel_px
from blur3d.restore.footage import Footage

_SAMPLES, _FAR_SAMPLES = 24, 8
"""Frames of the span, and of the rest of the clip, where the subject may have stepped aside."""
TREMOR = 0.006
"""Of the diagonal. A camera that is further from its usual place in a third of a span moves."""


def clean_plate(footage: Footage, span: range) -> Picture | None:
    """The plate as the span's middle frame would show it, or None if the camera moves."""
    near = set(scattered(span, _SAMPLES))
    far = {n for n in scattered(range(footage.info.frame_count), _FAR_SAMPLES) if n not in span}
    (reference,) = footage.read([span[len(span) // 2]])
    numbers, scale = sorted(near | far), survey_scale(reference.shape)
    first, shifts, gains, samples = shrink(reference, scale), {}, [], []
    for number, tones in zip(numbers, footage.read(numbers), strict=True):
        shift = find_shift(reference, tones)
        small = shrink(shifted(tones, shift, back=True), scale)
        if same_scene(first, small):
            shifts[number] = shift
            gains.append(gain(first, small))
            samples.append(small / gains[-1])
    own = [shift for number, shift in shifts.items() if number in near]
    if 2 * len(own) <= len(near):
        return None
    usual = np.median(own, axis=0) - np.eye(2, 3)
    travels = [travel_px(shift - usual, reference.shape) for shift in own]
    if np.quantile(travels, 2 / 3) > TREMOR * np.hypot(*reference.shape[:2]):
        return None
    plate, weights = np.zeros_like(reference), plate_weights(samples)
    frames = zip(footage.read(list(shifts)), shifts.values(), gains, weights, strict=True)
    for tones, shift, brighter, weight in frames:
        share = resize(weight[..., None] / brighter, plate.shape)
        cv2.accumulateProduct(share, shifted(tones, shift, back=True), plate)
    return plate


def scattered(frames: range, most: int) -> list[int]:
    """One frame of each of `most` runs. Even steps could catch every stride in the same pose."""
    rng = np.random.default_rng(0)
    return [int(rng.choice(run)) for run in np.array_split(frames, min(most, len(frames)))]
