"""Taking the subjects out of the plates: first by their outlines, and then by their bodies."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import cv2
import numpy as np

from blur3d.background.foreground import noise_threshold, residual
from blur3d.background.pixels import Mask, dilate, gaussian, max_difference, resize, srgb_to_tone
from blur3d.deblur.initialise.hull import Points
from blur3d.deblur.model.picture import SLACK
from blur3d.deblur.model.splats import CENTRE
from blur3d.deblur.optimise.context import FitContext, FitState
from blur3d.deblur.optimise.frames import FrameStore, Image, Rectangle, to_srgb8
from blur3d.deblur.optimise.thumbnails import Thumbnail

_FRAMES = 20
_WRONG_TONE = 0.05
"""The plate is replaced where the uncovered frames' median differs from it by more."""
_STATIC_SHARE = 0.02
"""Of a body: about a foot."""
_ALIKE = 2
"""In thresholds of change. Even a planted foot sways a little."""
_NO_CHANCE = 0.5
"""If so much of an outline looks like the plate, the subject came straight at that camera."""
_RIM_PX = 2
"""Around an outline, in a thumbnail, a pixel may still hold some of the subject."""


def cleared_plates(
    seen: Sequence[Thumbnail], outlines: Mapping[int, Mask], cells: Points, cell: float
) -> list[Image]:
    """Inpaints the parts of a subject that look like the plates in most cameras.

    A small part that does so in fewer has the colour of what is behind it, and the plate is right.

    Args:
        seen: One frame in each camera.
        outlines: The subject in some of them, by their number in `seen`.
        cells: Its hull, which stands in for the other outlines.
        cell: The size of one.
    """
    holes, votes = [], np.zeros(len(cells))
    for number, each in enumerate(seen):
        outline = outlines[number] if number in outlines else _projected(each, cells, cell)
        apart = residual(each.frame(), each.lit_plate())
        alike = outline & (apart < _ALIKE * noise_threshold(apart))
        solid = ~dilate(~alike, 1)  # Where colours merely cross, they are alike along thin lines.
        hole = dilate(solid, 1 + 2 * _RIM_PX) & dilate(outline, _RIM_PX)
        holes.append((hole, number in outlines and alike.sum() > _NO_CHANCE * outline.sum()))
        if number in outlines:  # A hull is wider than its subject, and takes in true background.
            where, _, inside = each.view.look_up(cells)
            votes += inside * np.where(dilate(solid, 1 + _RIM_PX)[where], 1, -1)
    plates = list(seen[0].state.plates)
    for each, (hole, is_sure) in zip(seen, holes, strict=True):
        hole &= is_sure | dilate(_projected(each, cells[votes > 0], cell), 2 * _RIM_PX)
        large = resize(hole.astype(np.uint8), each.store.thumbnail_box[:1:-1])
        large = Rectangle(0, 0, *each.store.shape[::-1]).of(large)
        plates[each.camera] = cv2.inpaint(plates[each.camera], large, 3, cv2.INPAINT_TELEA)
    return plates


def _projected(seen: Thumbnail, cells: Points, cell: float) -> Mask:
    where, depths, inside = seen.view.look_up(cells)
    mask = np.zeros(seen.labels.shape, bool)
    mask[where[0][inside], where[1][inside]] = True
    cell_px = cell * seen.view.camera.fx / np.median(depths[inside]) if inside.any() else 0
    return dilate(mask, round(cell_px / 2))


def replaced(store: FrameStore, plate: Image) -> Mask:
    """Where a plate is no longer the one that was read, at its own size."""
    return (plate != store.plate).any(axis=2)


def unoccluded(context: FitContext, state: FitState) -> FitContext:
    """Where a subject was taken out of a plate, the static depth may be that subject's own."""
    parts = zip(context.occluders, context.stores, state.plates, strict=True)
    occluders = [own if p is store.plate else own * ~replaced(store, p) for own, store, p in parts]
    return replace(context, occluders=occluders)


def is_in_static_field(context: FitContext, state: FitState) -> bool:
    """Whether a body lies on the static surface where most plates were cleared of it."""
    for body in state.bodies:
        points, shares = body.posed(body.frames[len(body.frames) // 2])[CENTRE].numpy(), []
        for camera, view in enumerate(state.views):
            where, depths, inside = view.look_up(points)
            cleared = (state.plates[camera][where] != context.stores[camera].plate[where]).any(
                axis=1
            )
            on_it = np.abs(depths * context.occluders[camera][where] - 1) < SLACK - 1
            shares.append(np.mean(inside & cleared & on_it))
        if np.median(shares) > _STATIC_SHARE:
            return True
    return False


def mended_plate(context: FitContext, state: FitState, camera: int) -> Image:
    """What is never uncovered is inpainted, so that a body cannot leave it to the plate."""
    store, plate = context.stores[camera], state.plates[camera]
    cleared = store.thumbnail_box.of(replaced(store, plate) * np.uint8(255))
    cleared = resize(cleared, store.thumbnail_shape) > 0
    doubtful = (dilate(store.ghosted, 4) | cleared).astype(np.uint8)
    if not doubtful.any():
        return plate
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
