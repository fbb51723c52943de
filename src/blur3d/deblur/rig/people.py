"""The rigs that people's silhouettes suggest, each adjusted to their outlines."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, product

import numpy as np

from blur3d.deblur.rig.adjust.bundle import Bundle
from blur3d.deblur.rig.adjust.outlines import OutlineFit, adjust_to_outlines
from blur3d.deblur.rig.cameras import START
from blur3d.deblur.rig.detect.detections import Detections
from blur3d.deblur.rig.detect.silhouettes import Silhouettes
from blur3d.deblur.rig.initialise.correlation import likely_starts
from blur3d.deblur.rig.initialise.people import place_around, synchronise
from blur3d.deblur.rig.initialise.room import RoomView, turn_to_room
from blur3d.deblur.rig.observations import Observations


def fits_to_people(
    detections: Detections,
    views: list[Silhouettes],
    rooms: dict[int, RoomView],
    bundle: Bundle,
    still: Observations,
) -> Iterator[OutlineFit]:
    """Tries the likeliest starts in every way, and four other sets in the likeliest way.

    The ways are with the room's edges and without, and with the figures whole and parted.
    """
    if bundle.posed:
        bundle = replace(bundle, placed=(*range(len(views)),))
    square = len(rooms) == len(views) and any(room.is_square for room in rooms.values())
    turned = turn_to_room(bundle, views, rooms) if square and not bundle.placed else None
    parted = [replace(view, figures=view.parted) for view in views]
    readings = [own for own in (views, parted) if all(view.figures for view in own)]
    ways = list(product(filter(None, [turned, bundle]), readings))
    for number, starts in enumerate(islice(_starts_to_try(detections, views), 5)):
        for first, own in ways[:1] if number else ways:
            rig = first.with_values(np.s_[:, START], starts)
            placed = rig if rig.placed else place_around(rig, own, square=first is turned)
            if placed and (fit := _fit_outlines(synchronise(placed, own), own, still)):
                yield fit


def _starts_to_try(detections: Detections, views: list[Silhouettes]) -> Iterator[np.ndarray]:
    if detections.in_step:
        yield np.zeros(len(views))
    windows = [next(detections.windows(0, camera)) for camera in range(len(views))]
    if np.isfinite(windows[1:]).all():
        yield np.r_[0, np.mean(windows[1:], axis=1)]
    if np.isfinite(windows[1:]).any():
        yield from likely_starts(views, windows)[:2]
    yield from likely_starts(views, [(-np.inf, np.inf)] * len(views))


def _fit_outlines(
    bundle: Bundle, views: list[Silhouettes], still: Observations
) -> OutlineFit | None:
    for _ in range(3):  # Each round reaches only a few frames from its starts.
        starts = bundle.cameras[:, START] - bundle.cameras[bundle.placed[0], START]
        fit = adjust_to_outlines(bundle.with_values(np.s_[:, START], starts), views, still)
        if fit is None or fit.agreement < 0.1:
            break
        bundle = fit.adjustment.bundle
        if np.ptp(bundle.cameras[:, START] - starts) < views[0].stream.interval:
            break
    return fit
