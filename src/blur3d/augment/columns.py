"""Boxes and keypoints as rows of numbers, whose further columns are the user's own."""

from typing import Any

import numpy as np

from blur3d.errors import Blur3dError
from blur3d.synth.card import on_card, require
from blur3d.values import Array, beside, to_numpy


def with_columns(rows: Array, count: int, move: Any) -> Array:
    """A copy of boxes or points whose first `count` columns have gone through `move`."""
    values = as_rows(rows, count)
    values[..., :count] = to_numpy(move(values[..., :count])).reshape(values[..., :count].shape)
    given = to_numpy(rows)
    values = values.reshape(given.shape)
    return beside((values if given.dtype.kind == "f" else values.round()).astype(given.dtype), rows)


def moved_rows(rows: Array, count: int, move: Any, card: bool) -> Array:
    """`with_columns`. If the image is on a card, rows that are there too stay there."""
    if not (card and on_card(rows) and rows.ndim > 1 and rows.shape[-1] >= count):
        return with_columns(rows, count, move)
    out, corners = rows.clone(), rows[..., :count]
    moved = move(corners).view(corners.shape)
    out[..., :count] = moved if rows.is_floating_point() else moved.round()
    return out


def as_rows(rows: Array, count: int) -> np.ndarray:
    values = to_numpy(rows).astype(float)
    if not values.size:
        return values.reshape(0, max(values.shape[-1], count))
    if values.ndim < 2 or values.shape[-1] < count:
        raise Blur3dError(f"expected rows of {count} or more numbers, not shape {values.shape}")
    return values


def check_corners(boxes: Array | None) -> None:
    """Refuses boxes that show themselves to be in another form, such as COCO's or YOLO's."""
    if boxes is None:
        return
    card = on_card(boxes) and boxes.ndim > 1 and boxes.shape[-1] >= 4
    if not len(corners := (boxes if card else as_rows(boxes, 4))[..., :4]):
        return
    fault = (
        "the boxes are not left, top, right and bottom in pixels; convert them, or use an adapter"
    )
    most = corners.max()
    wrong = (corners[..., 2:] < corners[..., :2]).any() | ((most > 0) & (most <= 1))
    if getattr(getattr(boxes, "format", None), "name", "XYXY") != "XYXY" or (not card and wrong):
        raise Blur3dError(fault)
    if card:
        require(~wrong, fault)
