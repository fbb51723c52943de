"""Blur in an Ultralytics data set, on each photograph before the mosaic.

It imports nothing of Ultralytics, and works through the data set's own methods.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from blur3d.augment.transform import Transform
from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera
from blur3d.synth.warp import Warp

_LABEL_MAPS = "semantic_mask", "depth"


def blur_before_mosaic(
    dataset: Any,
    transform: Transform,
    depth: Callable[[Path], np.ndarray] | None = None,
    camera: Camera | None = None,
) -> Any:
    """Makes `dataset` blur each photograph as it loads it, and returns it.

    Args:
        dataset: a detection, segmentation, pose or oriented-box data set.
        transform: a streak in pixels is measured at the size that the photograph is loaded at.
        depth: from a photograph's path to its depth in metres.
        camera: the intrinsics at the photographs' own size.
    """
    if not hasattr(dataset, "get_image_and_label"):
        raise Blur3dError(f"a {type(dataset).__name__} has no mosaic; blur in its transforms")
    if transform.needs_depth and depth is None:
        raise Blur3dError("the depth is missing; give a function from an image's path to its depth")
    dataset.get_image_and_label = _Loader(dataset, transform, depth, camera)
    return dataset


class _Loader:
    """Not a closure, so that spawned workers can unpickle it."""

    def __init__(
        self,
        dataset: Any,
        transform: Transform,
        depth: Callable[[Path], np.ndarray] | None,
        camera: Camera | None,
    ) -> None:
        self.dataset, self.transform, self.depth, self.camera = dataset, transform, depth, camera

    def __call__(self, index: int) -> dict[str, Any]:
        sample = type(self.dataset).get_image_and_label(self.dataset, index)
        if (draw := self.transform.draw()) is None:
            return sample
        image, things = sample["img"], sample["instances"]
        (height, width), (rows, columns) = image.shape[:2], sample["ori_shape"]
        unit = np.array([width, height] if things.normalized else [1, 1])
        things.convert_bbox("xyxy")
        boxes = np.column_stack([things.bboxes * np.tile(unit, 2), sample["cls"].reshape(-1)])
        arguments = (
            self.depth and self.depth(Path(sample["im_file"])),
            self.camera and self.camera.scaled(width / columns, height / rows),
            sample.get("semantic_mask"),
        )
        sample["img"], warp = self.transform.apply_and_warp(draw, image, *arguments, boxes=boxes)
        if warp:
            _move(things, boxes[:, :4], unit, warp)
            for name in filter(lambda name: sample.get(name) is not None, _LABEL_MAPS):
                sample[name] = (warp.depth if name == "depth" else warp.mask)(sample[name])
        return sample


def _move(things: Any, boxes: np.ndarray, unit: np.ndarray, warp: Warp) -> None:
    things.bboxes[:] = warp.boxes(boxes) / np.tile(unit, 2)
    if things.segments is not None and len(things.segments):
        things.segments[:] = warp.points(things.segments * unit).clip(0, warp.size[::-1]) / unit
    if things.keypoints is not None and len(things.keypoints):
        points = warp.points(things.keypoints[..., :2] * unit)
        things.keypoints[..., :2] = points / unit
        things.keypoints[((points < 0) | (points > warp.size[::-1])).any(axis=-1), 2:] = 0
