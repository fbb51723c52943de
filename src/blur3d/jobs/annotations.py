"""Moving the boxes, polygons and keypoints of annotation files with their pictures."""

from collections.abc import Callable
from itertools import groupby
from typing import Any
from xml.etree import ElementTree

import numpy as np

from blur3d.synth.warp import Warp

_VOC_SIDES = "xmin", "ymin", "xmax", "ymax"


def moved_yolo(text: str, warp: Warp, keypoint_shape: tuple[int, int] | None) -> str:
    """Rows of a class and then, in shares of the picture, a box with any keypoints or a polygon."""
    size, lines = np.array(warp.size[::-1]), []
    for label, *cells in filter(None, map(str.split, text.splitlines())):
        values = np.array(cells, float)
        if len(values) < 4 or not label.isdigit() or np.abs(values[:4] - 0.5).max() > 1:
            raise ValueError("it is not in YOLO's form")
        if len(values) == 4 or keypoint_shape:
            centre, half = values[:2] * size, values[2:4] * size / 2
            low, high = warp.boxes([*(centre - half), *(centre + half)]).reshape(2, 2) / size
            values[:4] = *(low + high) / 2, *(high - low)
            _move_keypoints(values[4:].reshape(keypoint_shape or (0, 2)), warp, size)
        else:
            values = (_inside(values.reshape(-1, 2) * size, warp) / size).ravel()
        lines.append(" ".join([label, *(f"{value:.6g}" for value in values)]) + "\n")
    return "".join(lines)


def moved_voc(text: str, warp: Warp) -> str:
    root = ElementTree.fromstring(text)
    if root.tag != "annotation":
        raise ValueError("it is not in Pascal VOC's form")
    for box in root.iter("bndbox"):
        sides = [next(box.iter(name)) for name in _VOC_SIDES]
        corners = np.array([float(side.text or "") for side in sides]) - (1, 1, 0, 0)
        for side, value in zip(sides, warp.boxes(corners)[0] + (1, 1, 0, 0), strict=True):
            side.text = str(round(value))
    return ElementTree.tostring(root, "unicode") + "\n"


def move_outlines(content: dict[str, Any], warp: Warp) -> None:
    """Cityscapes' or LabelMe's file for one picture."""
    things, key = ("objects", "polygon") if "objects" in content else ("shapes", "points")
    for thing in content[things]:
        if thing.get("shape_type") == "rectangle":
            thing[key] = warp.boxes(np.sort(thing[key], axis=0)).reshape(2, 2).round(2).tolist()
        else:
            thing[key] = _inside(np.array(thing[key], float), warp).round(2).tolist()


def is_coco(content: Any) -> bool:
    return isinstance(content, dict) and {"images", "annotations"} <= content.keys()


def move_coco(content: dict[str, Any], warp_of: Callable[[str], Warp | None]) -> None:
    """`warp_of` takes a picture's file name, and gives None if that one stays."""
    names = {image["id"]: image["file_name"] for image in content["images"]}
    things = sorted(content["annotations"], key=lambda thing: str(thing["image_id"]))
    for image, own in groupby(things, key=lambda thing: thing["image_id"]):
        if warp := warp_of(names[image]):
            for thing in own:
                for part in thing, *thing.get("segments_info", ()):
                    _move_coco_object(part, warp)


def _move_coco_object(thing: dict[str, Any], warp: Warp) -> None:
    if box := thing.get("bbox"):
        low, high = warp.boxes([*box[:2], box[0] + box[2], box[1] + box[3]]).reshape(2, 2)
        if (
            thing.get("area") and min(box[2:]) > 0
        ):  # A skew keeps areas; a stretch of rows does not.
            thing["area"] = round(thing["area"] * _stretch(box, warp), 2)
        thing["bbox"] = np.r_[low, high - low].round(2).tolist()
    if thing.get("keypoints"):
        _move_keypoints(points := np.array(thing["keypoints"], float).reshape(-1, 3), warp, 1)
        thing["keypoints"] = [
            v for x, y, seen in points.round(2).tolist() for v in (x, y, int(seen))
        ]
    if isinstance(outline := thing.get("segmentation"), list):
        polygons = (_inside(np.reshape(polygon, (-1, 2)), warp) for polygon in outline)
        thing["segmentation"] = [polygon.ravel().round(2).tolist() for polygon in polygons]
    elif outline:
        if isinstance(runs := outline["counts"], str):
            raise ValueError("its masks are compressed; store them as polygons or lists of runs")
        mask = np.repeat(np.arange(len(runs)) % 2, runs).reshape(outline["size"][::-1]).T
        changes = np.flatnonzero(np.diff(warp.mask(mask).T.ravel(), prepend=0, append=2))
        outline["counts"] = np.diff(changes, prepend=0).tolist()


def _stretch(box: list[float], warp: Warp) -> float:
    """By how much the middle of a box grows in area."""
    left, top, width, height = box
    middle, steps = np.array([left + width / 2, top + height / 2]), np.diag([width, height]) / 4
    sides = warp.points(middle + steps) - warp.points(middle - steps)
    return float(abs(np.linalg.det(sides)) / (width * height / 4))


def _move_keypoints(points: np.ndarray, warp: Warp, unit: Any) -> None:
    """In place. Those at (0, 0) are not labelled, and those that leave the picture become so."""
    known = points.any(axis=1)
    moved = warp.points(points[:, :2] * unit)
    points[:, :2] = moved / unit
    points[~known | ((moved < 0) | (moved > warp.size[::-1])).any(axis=1)] = 0


def _inside(polygon: np.ndarray, warp: Warp) -> np.ndarray:
    return warp.points(polygon).clip(0, warp.size[::-1])
