import json

import numpy as np
import pytest
import torch
from faster_coco_eval import COCO, COCOeval_faster
from PIL import Image
from torchmetrics.functional.classification import multiclass_jaccard_index

from blur3d import Blur3dError

pytestmark = pytest.mark.usefixtures("no_report")

STEPS = ["1/2000", "1/30"]


def coco_of(squares):
    """Each image also has an object that nothing finds."""
    boxes = [(n, box) for n, own in enumerate(squares.values()) for box in [*own, (0, 60, 9, 90)]]
    return {
        "images": [{"id": n, "file_name": f"val/{name}"} for n, name in enumerate(squares)],
        "categories": [{"id": 7, "name": "Bright Square"}, {"id": 8, "name": "yak"}],
        "annotations": [
            {"id": k, "image_id": n, "category_id": 7, "bbox": [a, b, c - a + n, d - b], "area": 99}
            for k, (n, (a, b, c, d)) in enumerate(boxes, 1)
        ],
    }


def test_coco_and_yolo_give_the_standard_map(measure, detector, squares, table, tmp_path):
    coco = coco_of(squares)
    (tmp_path / "coco.json").write_text(json.dumps(coco), encoding="utf-8-sig")
    (tmp_path / "labels").mkdir()
    (tmp_path / "data.yaml").write_text("names: [yak, bright_square]")
    (tmp_path / "mine.txt").write_text("bright square\n")
    for thing in coco["annotations"]:
        x, y, w, h = np.divide(thing["bbox"], (160, 96, 160, 96))
        box, polygon = (x + w / 2, y + h / 2, w, h), (x, y, x + w, y, x, y + h)
        with (tmp_path / f"labels/{thing['image_id']}.txt").open("a") as file:
            print(1, *(box if thing["id"] % 2 else polygon), file=file, end="\r\n")

    found = [
        {"image_id": n, "category_id": 7, "bbox": [a, b, c - a, d - b], "score": 0.9}
        for n, own in enumerate(squares.values())
        for a, b, c, d in own
    ]
    judge = COCOeval_faster(truth := COCO(coco), truth.loadRes(found), "bbox")
    judge.run()
    for labels in "coco.json", "labels":
        answer = measure(
            detector, labels=tmp_path / labels, classes=tmp_path / "mine.txt", steps=STEPS
        )
        sharp = [curve[0].value for curve in answer.curves.values()]
        assert sharp == pytest.approx(judge.stats[:2], abs=0.01)
        assert 0.2 < sharp[0] < sharp[1] < 0.7
        assert "keep 80% of its mAP" in answer.sentence
        assert [(row["exposure"], row["metric"]) for row in table()[::3]] == [
            ("0", "mAP"),
            ("0", "mAP50"),
        ]

    (tmp_path / "mine.txt").write_text("cat\n")
    with pytest.raises(Blur3dError, match="no class of"):
        measure(detector, labels=tmp_path / "coco.json", classes=tmp_path / "mine.txt")
    with pytest.raises(Blur3dError, match="nothing right even on the sharp"):
        measure(detector, labels=tmp_path / "coco.json", steps=STEPS)
    (tmp_path / "labels/5.txt").write_text("\n1 30 12 38 20\n")
    with pytest.raises(Blur3dError, match=r"5.txt, line 2: .* shares of the picture"):
        measure(detector, labels=tmp_path / "labels")


@pytest.mark.parametrize("answer", ["dog", 1, np.array([[0.2, 0.8]]), torch.tensor([0, 3.0])])
def test_class_folders(measure, squares, tmp_path, answer):
    for n, name in enumerate(squares):
        (folder := tmp_path / "images" / ("dog" if n else "cat")).mkdir(exist_ok=True)
        (tmp_path / "images" / name).rename(folder / name)

    def model(image):
        return answer if len(np.unique(image)) == 2 else "cat"

    found = measure(model, labels=tmp_path / "images", steps=STEPS[:1])
    assert found.curves["accuracy"][0].value == 5 / 6
    assert [(part.name, part.shares[0]) for part in found.by_class] == [("dog", 1), ("cat", 0)]


def test_masks_give_torchmetrics_miou(measure, squares, tmp_path):
    (masks := tmp_path / "images/masks").mkdir()
    predicted = np.array([Image.open(tmp_path / "images" / n) for n in squares])[..., 0] > 150
    true = np.roll(predicted, 3, axis=2).astype(np.uint8)
    true[:, 70:] = 255
    for name, mask in zip(squares, true, strict=True):
        Image.fromarray(mask).save(masks / name)
    expected = multiclass_jaccard_index(
        torch.tensor(predicted).long(), torch.tensor(true).long(), 2, ignore_index=255
    )

    def scores(image):
        return np.stack([np.full(image.shape[:2], 150), image[..., 0]])

    answer = measure(scores, labels=masks, steps=STEPS)
    assert answer.curves["mIoU"][0].value == pytest.approx(float(expected))
    for name, mask in zip(squares, predicted, strict=True):
        Image.fromarray(mask * np.uint8(255)).save(masks / name)
    with pytest.raises(Blur3dError, match="save masks as 0 and 1"):
        measure(scores, labels=masks)


@pytest.mark.parametrize("inverse", [False, True])
def test_depth_is_scored_in_any_unit(measure, squares, tmp_path, inverse):
    def depth(image):
        return 10 - np.asarray(image)[..., 0] / 40

    (tmp_path / "depths").mkdir()
    for name in squares:
        true = depth(Image.open(tmp_path / "images" / name)) * (np.arange(160) % 2)
        np.save(tmp_path / f"depths/{name[0]}.npy", true)
    model = (lambda image: 3 / depth(image) - 0.3) if inverse else (lambda image: 7 * depth(image))
    curves = measure(model, labels=tmp_path / "depths", inverse_depth=inverse, steps=STEPS).curves
    assert (curves["delta1"][0].value, curves["abs_rel"][0].value) == pytest.approx(
        (1, 0), abs=1e-5
    )
    assert curves["delta1"][2].value < 0.99
