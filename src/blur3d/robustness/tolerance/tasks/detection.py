"""Boxes. mAP is COCO's, from faster-coco-eval."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster
from jaxtyping import Float

from blur3d.robustness.tolerance.outputs import Boxes, Size, boxes_of
from blur3d.robustness.tolerance.tasks.base import Tally, VisionTask, joined, things
from blur3d.synth.warp import Warp

MATCH_IOU = 0.5

_IN_VIEW = 0.5
"""An object of which a rolling shutter leaves less in the picture is neither kept nor lost."""
_MOST_FOR_MAP = 300


class Detection(VisionTask):
    things = "objects"
    agreeing = "detections"
    agreement = (
        f"the share of detections that are found again, with their class and an IoU of {MATCH_IOU}"
    )
    metrics: ClassVar = {"mAP": "mAP", "mAP50": "mAP at an IoU of 0.5"}
    benchmark = metrics["mAP50"]
    near_chance = 0.05  # Small objects seen from the air leave a sound detector about 0.1.
    misreadings = (
        "classes that are numbered otherwise (name the model's with --classes), boxes that are "
        "not left, top, right and bottom in the image's pixels, or the wrong preprocessing"
    )

    def read(self, output: Any, size: Size) -> Boxes:
        return boxes_of(output, self.names, size)

    def reference(self, sharp: Boxes) -> Boxes:
        return sharp[(sharp.scores >= self.confidence) & (sharp.areas > 0)]

    def tally(self, predicted: Boxes, reference: Boxes, warp: Warp | None) -> Tally:
        areas = reference.areas
        if warp and len(areas):
            reference = replace(reference, corners=warp.boxes(reference.corners))
            reference = replace(
                reference, crowd=reference.crowd | (reference.areas < _IN_VIEW * areas)
            )
        due, sure = reference[~reference.crowd], self.reference(predicted)
        kept, matched = _matches(due, sure)
        tally = things(due.classes, np.sqrt(areas[~reference.crowd]), kept) | {
            "shown_due": due.corners,
            "shown_own_boxes": np.column_stack([sure.corners, sure.scores]),
            "shown_matched": matched,
            "shown_own_classes": sure.classes,
        }
        if self.labelled:
            found = predicted[:_MOST_FOR_MAP]
            tally |= {
                "true": np.column_stack([reference.corners, reference.crowd]),
                "true_classes": reference.classes,
                "found": np.column_stack([found.corners, found.scores]),
                "found_classes": found.classes,
            }
        return tally

    def scores(self, tallies: Sequence[Tally]) -> list[float]:
        numbers = {name: n for n, name in enumerate(np.unique(joined(tallies, "true_classes")), 1)}
        if not joined(tallies, "total").size:
            return [np.nan, np.nan]
        true, found = (
            _coco(tallies, "true", "iscrowd", numbers),
            _coco(tallies, "found", "score", numbers),
        )
        judge = COCOeval_faster(true, found, "bbox", print_function=lambda *_: None)
        judge.params.areaRng, judge.params.areaRngLbl = judge.params.areaRng[:1], ["all"]
        judge.params.maxDets = [100]
        judge.evaluate()
        judge.accumulate()
        precision = np.ma.masked_less(judge.eval["precision"], 0)  # By IoU first.
        return [float(precision.mean()), float(precision[0].mean())]

    def against_chance(self, tallies: Sequence[Tally]) -> tuple[float, float]:
        return self.scores(tallies)[1], 0.0

    def weight(self, tally: Tally) -> float:
        return len(tally["total"])


def _matches(due: Boxes, found: Boxes) -> tuple[np.ndarray, np.ndarray]:
    """Which of each have a partner. As in COCO, the surest detection chooses first."""
    kept, matched = np.zeros(len(due.scores), bool), np.zeros(len(found.scores), bool)
    for index in range(len(matched) if len(kept) else 0):
        free = ~kept & (due.classes == found.classes[index])
        overlaps = _iou(due, found[index : index + 1]) * free
        if overlaps.max() >= MATCH_IOU:
            kept[overlaps.argmax()] = matched[index] = True
    return kept, matched


def _iou(many: Boxes, one: Boxes) -> Float[np.ndarray, " n"]:
    low = np.maximum(many.corners[:, :2], one.corners[:, :2])
    high = np.minimum(many.corners[:, 2:], one.corners[:, 2:])
    both = (high - low).clip(min=0).prod(axis=1)
    return both / (many.areas + one.areas - both)


def _coco(tallies: Sequence[Tally], key: str, fifth: str, numbers: dict[str, int]) -> COCO:
    objects: list[dict[str, Any]] = []
    for image, tally in enumerate(tallies, 1):
        for row, name in zip(tally[key].tolist(), tally[f"{key}_classes"].tolist(), strict=True):
            if name in numbers:
                left, top, right, bottom, last = row
                objects.append(
                    {
                        "id": len(objects) + 1,
                        "image_id": image,
                        "category_id": numbers[name],
                        "bbox": [left, top, right - left, bottom - top],
                        "area": (right - left) * (bottom - top),
                        fifth: int(last) if fifth == "iscrowd" else last,
                    }
                )
    return COCO(
        {
            "images": [{"id": image + 1} for image in range(len(tallies))],
            "categories": [{"id": n, "name": name} for name, n in numbers.items()],
            "annotations": objects,
        }
    )
