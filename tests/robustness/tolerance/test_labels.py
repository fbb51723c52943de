import json

import numpy as np
import pytest
import torch
import transformers
from faster_coco_eval import COCO, COCOeval_faster
from PIL import Image
from torchmetrics.functional.classification import multiclass_jaccard_index

from blur3d import Blur3dError
from blur3d.robustness.tolerance import trials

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
        assert "keeps 80% of its mAP" in answer.sentence
        assert [(row["exposure"], row["metric"]) for row in table()[::3]] == [
            ("0", "mAP"),
            ("0", "mAP50"),
        ]

    (tmp_path / "mine.txt").write_text("cat\n")
    with pytest.raises(Blur3dError, match="no class of"):
        measure(detector, labels=tmp_path / "coco.json", classes=tmp_path / "mine.txt")
    with pytest.raises(Blur3dError, match=r"near chance.*--classes"):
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
        return "cat" if image[15, 31, 0] > 150 else answer  # The first two.

    found = measure(model, labels=tmp_path / "images", steps=STEPS[:1])
    assert found.curves["accuracy"][0].value == 5 / 6
    assert [(part.name, part.shares[0]) for part in found.by_class] == [("dog", 0.8), ("cat", 1)]
    with pytest.raises(Blur3dError, match=r"near chance.*says 'dog' where the labels say 'cat'"):
        measure(lambda _: answer, labels=tmp_path / "images", steps=STEPS[:1])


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
    options = {"labels": tmp_path / "depths", "depth_kind": "depth", "steps": STEPS}
    curves = measure(model, inverse_depth=inverse, task="depth", **options).curves
    assert (curves["delta1"][0].value, curves["abs_rel"][0].value) == pytest.approx(
        (1, 0), abs=1e-5
    )
    assert curves["delta1"][2].value < 0.99


@pytest.mark.parametrize("said_inverse", [False, True])
def test_depth_the_wrong_way_round_gets_no_verdict(measure, tmp_path, said_inverse):
    for folder in "ramps", "depths":
        (tmp_path / folder).mkdir()
    depth = np.linspace(12, 2, 96)[:, None] + np.zeros(160)
    Image.fromarray(np.uint8(20 * depth)).save(tmp_path / "ramps/a.png")
    np.save(tmp_path / "depths/a.npy", depth)

    def model(image):
        return (image[..., 0] / 7) ** (1 if said_inverse else -1)

    options = {"images": tmp_path / "ramps", "labels": tmp_path / "depths", "task": "depth"}
    with pytest.raises(Blur3dError, match=r"near what the labels have far.*--inverse-depth"):
        measure(model, inverse_depth=said_inverse, steps=STEPS, **options)
    answer = measure(model, inverse_depth=not said_inverse, steps=STEPS, **options)
    assert answer.curves["delta1"][0].value == 1


def test_yaml_names_stay_as_typed(measure, detector, squares, tmp_path):
    names = ["no", "010", "off", "1e3", "null", "1.10"]
    (tmp_path / "data.yaml").write_text(f"names: [{', '.join(names)}]")
    (tmp_path / "labels").mkdir()
    for n in range(6):
        row = f"{n} {(95 / 160)} {(65 + n) / 96} {30 / 160} {30 / 96}"
        (tmp_path / f"labels/{n}.txt").write_text(row)

    def model(image):
        found = detector(image)
        return found | {"labels": [int(found["boxes"][-1, 1]) - 50] * len(found["boxes"])}

    answer = measure(model, labels=tmp_path / "labels", steps=STEPS[:1], limit=6)
    assert {part.name: part.shares[0] for part in answer.by_class} == dict.fromkeys(names, 1)


class TestMasks:
    """Three stripes, of which the class is the strongest colour."""

    CLASSES = np.repeat(np.arange(3), 32)[None].repeat(64, 0)

    @pytest.fixture
    def miou(self, measure, tmp_path):
        for folder in "stripes", "masks":
            (tmp_path / folder).mkdir()

        def save(picture, folder):
            for name, step in ("a", 1), ("b", -1):
                Image.fromarray(np.uint8(picture)[:, ::step]).save(
                    tmp_path / folder / f"{name}.png"
                )

        def sharp(model, mask, **options):
            save(200 * np.eye(3)[self.CLASSES], "stripes")
            save(mask, "masks")
            folders = {"images": tmp_path / "stripes", "labels": tmp_path / "masks"}
            answer = measure(model, steps=STEPS[1:], device="cpu", **folders, **options)
            return answer.curves["mIoU"][0].value

        return sharp

    @pytest.mark.parametrize("key", ["do_reduce_labels", "reduce_labels"])
    def test_the_processor_says_that_0_is_unlabelled(self, miou, tmp_path, monkeypatch, key):
        kind, model = transformers.SegformerForSemanticSegmentation, tmp_path / "model"
        small = {"depths": [1] * 4, "hidden_sizes": [4] * 4, "num_attention_heads": [1] * 4}
        names = dict(enumerate(["wall", "house", "sky"]))
        kind(transformers.SegformerConfig(**small, id2label=names)).save_pretrained(model)
        stated = {"feature_extractor_type": "SegformerFeatureExtractor", "size": 96, key: True}
        (model / "preprocessor_config.json").write_text(json.dumps(stated))
        output = transformers.modeling_outputs.SemanticSegmenterOutput
        monkeypatch.setattr(kind, "forward", lambda _, pixel_values: output(logits=pixel_values))

        from_one = (self.CLASSES + 1) * (np.arange(64) > 4)[:, None]
        assert miou(model, from_one) == 1
        with pytest.raises(Blur3dError, match=r"near chance.*--reduce-labels"):
            miou(model, self.CLASSES)
        assert miou(model, self.CLASSES, reduce_labels=False) == 1
        (tmp_path / "masks/classes.txt").write_text("sky\nhouse\nwall\n")
        assert miou(model, 2 - self.CLASSES) == 1

    def test_numbers_that_are_one_off_get_no_verdict(self, miou):
        with pytest.raises(Blur3dError, match=r"near chance.*says '0' where the labels say '1'"):
            miou(lambda image: image.argmax(axis=2), self.CLASSES + 1)
        assert miou(lambda image: image.argmax(axis=2), self.CLASSES + 1, reduce_labels=True) == 1

    def test_a_class_that_the_labels_do_not_list_is_not_averaged(self, miou, tmp_path):
        (tmp_path / "mine.txt").write_text("wall\nhouse\nsky\n")
        (tmp_path / "masks/classes.txt").write_text("wall\nhouse\n")
        mask, names = self.CLASSES.clip(max=1), tmp_path / "mine.txt"
        assert miou(lambda image: image.argmax(axis=2), mask, classes=names) == (1 + 0.5) / 2

    @pytest.mark.parametrize("method", [Image.BILINEAR, Image.BICUBIC, Image.LANCZOS])
    @pytest.mark.parametrize("top", [7, 255])
    def test_smoothed_masks_are_refused(self, miou, method, top):
        disc = np.hypot(*np.ogrid[-20:20, -30:30]) < 12
        mask = Image.fromarray(np.uint8(top * disc)).resize((96, 64), method)
        with pytest.raises(Blur3dError, match=r"a\.png has smoothed edges"):
            miou(lambda image: image.argmax(axis=2), mask)


def test_a_misread_stops_a_long_run_early(measure, detector, scattered, tmp_path, monkeypatch):
    monkeypatch.setattr(trials, "_FIRST_LOOK", 15)
    (tmp_path / "labels").mkdir()
    for image in scattered.iterdir():
        (tmp_path / f"labels/{image.stem}.txt").write_text("1 0.5 0.5 0.2 0.2")
    with pytest.raises(Blur3dError, match="no verdict"):
        measure(detector, images=scattered, labels=tmp_path / "labels", steps=STEPS[:1])
    assert len(list((tmp_path / "out").rglob("*.npz"))) == 15
