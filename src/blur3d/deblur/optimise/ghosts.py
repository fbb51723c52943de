"""Mending the plates where they show the subject, by the frames in which no body covers them."""

import warnings

import cv2
import numpy as np

from blur3d.background.pixels import dilate, gaussian, max_difference, resize
from blur3d.deblur.optimise.context import FitContext, FitState
from blur3d.deblur.optimise.coverage import glance
from blur3d.deblur.optimise.footage import Box, Image, to_codes, to_tones

_FRAMES = 20
_WRONG_TONE = 0.05


def mended_plate(context: FitContext, estimate: FitState, camera: int) -> Image:
    """What is never uncovered is painted in, so that a body cannot leave it to the plate."""
    footage = context.footages[camera]
    if not footage.doubtful.any():
        return footage.plate
    doubtful = dilate(footage.doubtful, 4).astype(np.uint8)
    small = Box(*cv2.boundingRect(doubtful))
    box, count = Box(*(side * footage.small_scale for side in small)), len(footage.instants)
    samples, hidden, shape = [], np.ones(small[:1:-1], bool), box[:1:-1]
    for number in range(0, count, -(-count // _FRAMES)):
        seen = glance(context, estimate, camera, number)
        covered = resize(small.of(seen.near(1).astype(np.float32)), shape) > 0
        tones = footage.picture(number, box, 1) / footage.light(number, box, 1)
        samples.append(np.where(covered[..., None], np.nan, tones).astype(np.float16))
        hidden &= small.of(np.ascontiguousarray(seen.cover)) > 0.5
    with warnings.catch_warnings(action="ignore"):
        uncovered = np.nanmedian(samples, axis=0).astype(np.float32)
    old = to_tones(box.of(footage.plate))
    uncovered = np.where(np.isnan(uncovered), old, uncovered)
    wrong = gaussian(max_difference(uncovered, old), footage.small_scale) > _WRONG_TONE
    part = to_codes(np.where(wrong[..., None], uncovered, old))
    never = resize((hidden & (small.of(doubtful) > 0)).astype(np.uint8), shape)
    plate = footage.plate.copy()
    plate[box.top : box.top + box.height, box.left : box.left + box.width] = cv2.inpaint(
        part, never, 3, cv2.INPAINT_TELEA
    )
    return plate
