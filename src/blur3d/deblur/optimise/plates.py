"""Mending the plates where they show the subject, by the frames in which no body covers them."""

import cv2
import numpy as np

from blur3d.background.pixels import dilate, gaussian, max_difference, resize, srgb_to_tone
from blur3d.deblur.optimise.context import FitContext, FitState
from blur3d.deblur.optimise.frames import Image, Rectangle, to_srgb8
from blur3d.deblur.optimise.thumbnails import Thumbnail

_FRAMES = 20
_WRONG_TONE = 0.05
"""The plate is replaced where the uncovered frames' median differs from it by more."""


def mended_plate(context: FitContext, state: FitState, camera: int) -> Image:
    """What is never uncovered is inpainted, so that a body cannot leave it to the plate."""
    store, plate = context.stores[camera], state.plates[camera]
    if not store.ghosted.any():
        return plate
    doubtful = dilate(store.ghosted, 4).astype(np.uint8)
    small = Rectangle(*cv2.boundingRect(doubtful))
    box, count = Rectangle(*(side * store.thumbnail_scale for side in small)), len(store.instants)
    samples, hidden, shape = [], np.ones(small[:1:-1], bool), box[:1:-1]
    for number in range(0, count, -(-count // _FRAMES)):
        seen = Thumbnail(context, state, camera, number)
        covered = resize(small.of(seen.near(1).astype(np.float32)), shape) > 0
        tones = store.picture(number, box, 1) / store.light(number, box, 1)
        samples.append(np.where(covered[..., None], np.nan, tones))
        hidden &= small.of(np.ascontiguousarray(seen.alpha)) > 0.5
    ranked = np.sort(samples, axis=0)  # NaN sorts last.
    middle = np.maximum(np.count_nonzero(ranked == ranked, axis=0) - 1, 0) // 2
    uncovered = np.take_along_axis(ranked, middle[None], axis=0)[0]
    old = srgb_to_tone(box.of(plate))
    uncovered = np.where(np.isnan(uncovered), old, uncovered)
    wrong = gaussian(max_difference(uncovered, old), store.thumbnail_scale) > _WRONG_TONE
    part = to_srgb8(np.where(wrong[..., None], uncovered, old))
    never = resize((hidden & (small.of(doubtful) > 0)).astype(np.uint8), shape)
    plate = plate.copy()
    plate[box.top : box.top + box.height, box.left : box.left + box.width] = cv2.inpaint(
        part, never, 3, cv2.INPAINT_TELEA
    )
    return plate
