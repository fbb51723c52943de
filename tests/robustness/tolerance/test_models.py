import json
import os
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np
import onnx
import pytest
import timm
import torch
import transformers
from onnx import helper, numpy_helper

from blur3d import Blur3dError
from blur3d.robustness.tolerance.models import open_model, yolo
from blur3d.robustness.tolerance.settings import Loading
from blur3d.robustness.tolerance.tasks import TASKS

IMAGE = np.random.default_rng(0).integers(256, size=(48, 64, 3), dtype=np.uint8)
PATCHES = np.zeros((48, 64, 3), np.uint8)
PATCHES[4:20, :10] = PATCHES[24:40, 30:50] = 255


def predict(source, image=IMAGE, **loading):
    model = open_model(source, Loading(device="cpu", **loading))
    task = TASKS[model.task](False, model.classes, 0.5, model.inverse_depth)
    return model, task.read(model(image), image.shape[:2])


def save_onnx(path, nodes, notes=(), name="x"):
    x = helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, 3, 32, 32])
    y = helper.make_tensor_value_info(nodes[-1].output[0], onnx.TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "g", [x], [y])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    helper.set_model_props(model, dict(notes))
    onnx.save(model, path)
    return path


def test_onnx_gets_the_stated_preprocessing(tmp_path):
    file = save_onnx(tmp_path / "m.onnx", [helper.make_node("GlobalAveragePool", ["x"], ["y"])])
    with pytest.raises(Blur3dError, match=r"write m\.json beside it"):
        predict(file)
    steps = {"mean": [0, 0.5, 0], "std": 0.5, "bgr": True, "classes": list("bgr"), "resize": "crop"}
    (tmp_path / "m.json").write_text(json.dumps(steps))
    _, choice = predict(file, np.full((48, 64, 3), (204, 255, 0), np.uint8), task="classification")
    assert (choice.name, choice.score) == ("r", pytest.approx(1.6, abs=1e-4))
    (tmp_path / "m.json").write_text('{"means": 1}')
    with pytest.raises(Blur3dError, match="unknown field `means`"):
        predict(file)


def test_a_letterboxed_map_comes_back_to_its_pixels(tmp_path):
    file = save_onnx(tmp_path / "m.onnx", [helper.make_node("Identity", ["x"], ["y"])])
    (tmp_path / "m.json").write_text('{"resize": "letterbox", "task": "segmentation"}')
    labels = np.zeros((48, 64), int)
    labels[4:20, :30], labels[30:, 40:] = 1, 2
    assert (predict(file, 255 * np.eye(3, dtype=np.uint8)[labels])[1] == labels).mean() > 0.998


def test_ultralytics_onnx_needs_no_other_file(tmp_path):
    candidates = np.zeros((1, 6, 20), np.float32)
    candidates[0, :, :2] = np.transpose([(16, 16, 8, 4, 0, 0.9), (16.2, 16, 8, 4, 0, 0.8)])
    node = helper.make_node("Constant", [], ["y"], value=numpy_helper.from_array(candidates))
    notes = {"task": "detect", "imgsz": "[32, 32]", "names": "{0: 'cat', 1: 'dog'}"}
    _, boxes = predict(save_onnx(tmp_path / "m.onnx", [node], notes))
    assert (boxes.corners.tolist(), boxes.classes.tolist()) == ([[24, 20, 40, 28]], ["dog"])


@pytest.mark.parametrize("said", [{"end2end": "True"}, {"args": "{'batch': 1, 'nms': True}"}])
@pytest.mark.parametrize(("task", "count", "more"), [("pose", 300, 51), ("segment", 20, 32)])
def test_ultralytics_finished_rows_may_be_wider(tmp_path, said, task, count, more):
    rows = np.zeros((1, count, 6 + more), np.float32)
    rows[0, 0] = 12, 14, 20, 18, 0.9, 1, *range(more)
    node = helper.make_node("Constant", [], ["y"], value=numpy_helper.from_array(rows))
    notes = {"task": task, "imgsz": "[32, 32]", "names": "{0: 'cat', 1: 'dog'}"} | said
    _, boxes = predict(save_onnx(tmp_path / "m.onnx", [node], notes))
    sure = boxes[boxes.scores > 0]
    assert (sure.corners.tolist(), sure.classes.tolist()) == ([[24, 20, 40, 28]], ["dog"])


def test_an_export_beside_transformers_configs(tmp_path):
    pool = helper.make_node("GlobalAveragePool", ["pixel_values"], ["y"])
    nodes = [pool, helper.make_node("Flatten", ["y"], ["logits"])]
    config = transformers.ViTConfig(id2label=dict(enumerate("rgb")))
    config.architectures = ["ViTForImageClassification"]
    config.save_pretrained(tmp_path)
    transformers.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(tmp_path)
    file = save_onnx(tmp_path / "model.onnx", nodes, name="pixel_values")
    assert predict(file, IMAGE * np.uint8([0, 1, 0]))[1].name == "g"


def test_a_timm_folder(tmp_path):
    network = timm.create_model("test_resnet", num_classes=3).eval()
    network.get_classifier().bias.data[2] = 50
    labels = {"label_names": ["a", "b", "c"]}
    timm.models._hub.save_for_hf(network, tmp_path, labels, safe_serialization=True)
    assert predict(tmp_path)[1].name == "c"


def test_a_detector_of_transformers_and_no_kernel_from_the_hub(tmp_path):
    small = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.YolosConfig(
        **small, intermediate_size=8, image_size=[32, 32], num_detection_tokens=5
    )
    transformers.YolosForObjectDetection(config).save_pretrained(tmp_path)
    transformers.YolosImageProcessor(size={"height": 32, "width": 32}).save_pretrained(tmp_path)
    stored = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(stored | {"attn_implementation": "no/such"}))
    _, boxes = predict(tmp_path)
    assert boxes.corners == pytest.approx(np.tile([16, 12, 48, 36], (5, 1)), abs=1)


def test_maps_of_transformers(tmp_path, tiny_depth_model):
    config = transformers.SegformerConfig(
        depths=[1] * 4, hidden_sizes=[4] * 4, num_attention_heads=[1] * 4, decoder_hidden_size=4
    )
    network = transformers.SegformerForSemanticSegmentation(config)
    network.decode_head.classifier.bias.data[1] = 50
    network.save_pretrained(tmp_path)
    transformers.SegformerImageProcessor(size={"height": 64, "width": 64}).save_pretrained(tmp_path)
    assert np.array_equal(predict(tmp_path)[1], np.ones((48, 64)))
    for kind in "relative", "metric":
        model, depth = predict(tiny_depth_model(kind))
        assert (model.inverse_depth, depth.shape) == (kind == "relative", (48, 64))


def test_a_segmenter_whose_processor_crops_sees_the_whole_picture(tmp_path, monkeypatch):
    def bright(_, pixel_values):
        light = pixel_values.mean(dim=1, keepdim=True)
        return SimpleNamespace(logits=torch.cat([-light, light], dim=1))

    kind = transformers.MobileNetV2ForSemanticSegmentation
    config = transformers.MobileNetV2Config(depth_multiplier=0.1, architectures=[kind.__name__])
    kind(config).save_pretrained(tmp_path)
    transformers.MobileNetV2ImageProcessor().save_pretrained(tmp_path)
    monkeypatch.setattr(kind, "forward", bright)
    assert np.array_equal(predict(tmp_path, PATCHES)[1], PATCHES[..., 0] > 0)

    node = helper.make_node("Identity", ["pixel_values"], ["logits"])  # Of a fixed size.
    file = save_onnx(tmp_path / "model.onnx", [node], name="pixel_values")
    found = predict(file, np.where(PATCHES, np.uint8([0, 255, 0]), np.uint8([255, 0, 0])))[1]
    assert (found == (PATCHES[..., 0] > 0)).mean() > 0.99


@pytest.mark.parametrize("metric", [False, True])
def test_dpt_is_read_by_its_head_and_loses_its_padding(tmp_path, monkeypatch, metric):
    backbone = transformers.Dinov2Config(
        hidden_size=8, num_hidden_layers=4, num_attention_heads=1, out_indices=[1, 2, 3, 4]
    )
    config = transformers.DPTConfig(
        backbone_config=backbone,
        neck_hidden_sizes=[4] * 4,
        fusion_hidden_size=4,
        add_projection=metric,
    )
    (kind := transformers.DPTForDepthEstimation)(config).save_pretrained(tmp_path)
    transformers.DPTImageProcessor(do_resize=False, do_pad=True, size_divisor=14).save_pretrained(
        tmp_path
    )
    monkeypatch.setattr(
        kind,
        "forward",
        lambda _, pixel_values: SimpleNamespace(predicted_depth=pixel_values[:, 0] + 2),
    )
    model, depth = predict(tmp_path, PATCHES)
    assert model.inverse_depth is not metric
    assert depth == pytest.approx(np.where(PATCHES[..., 0], 3, 1), abs=1e-4)
    assert predict(tmp_path, metric_depth=True)[0].inverse_depth is False


def test_a_detectors_padding_is_taken_off_its_boxes(tmp_path, monkeypatch):
    def bright(_, pixel_values, **__):
        light = pixel_values[0, 0] > 1
        places, size = torch.nonzero(light).flip(1), torch.tensor(light.shape[::-1])
        low, high = places.amin(0) / size, (places.amax(0) + 1) / size
        box = torch.cat([(low + high) / 2, high - low])
        return SimpleNamespace(logits=torch.tensor([[[9.0, 0, 0]]]), pred_boxes=box[None, None])

    kind, small = transformers.YolosForObjectDetection, {"hidden_size": 8, "num_attention_heads": 1}
    kind(transformers.YolosConfig(**small, num_hidden_layers=1)).save_pretrained(tmp_path)
    transformers.YolosImageProcessor(
        size={"max_height": 128, "max_width": 128}, pad_size={"height": 128, "width": 128}
    ).save_pretrained(tmp_path)
    monkeypatch.setattr(kind, "forward", bright)
    assert predict(tmp_path, PATCHES)[1].corners[0] == pytest.approx([0, 4, 50, 40], abs=0.6)


def test_a_small_map_of_probabilities_is_enlarged_before_it_is_cut():
    edge = np.tile([0.0, 0.4, 1.0], (3, 1))
    labels = TASKS["segmentation"](False, {}, 0.5, False).read(edge, (36, 36))
    assert labels[0].argmax() == 20  # A sixth of the way from the second centre to the third.


def test_a_checkpoint_of_ours():
    model, labels = predict(Path(__file__).parents[1] / "format1.safetensors")
    assert (model.classes[2], labels.shape) == ("car", (48, 64))


def test_code_that_comes_with_a_model_is_not_run(tmp_path):
    (tmp_path / "own.py").write_text("raise SystemExit('it ran')")
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(Blur3dError, match="brings code of its own"):
        predict(tmp_path)


def test_ultralytics_gets_bgr_and_opens_a_pickle_only_with_its_safe_loader(tmp_path, monkeypatch):
    def found(image, **_):
        rows = torch.tensor([[1, 2, 30, 40, image[0, 0, 0] / 255, 0]])
        return [SimpleNamespace(boxes=SimpleNamespace(data=rows))]

    package, tasks = ModuleType("ultralytics"), ModuleType("ultralytics.nn.tasks")
    package.YOLO = lambda _: SimpleNamespace(task="detect", names={0: "cat"}, predict=found)
    for module in package, tasks:
        monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.setattr(yolo, "find_spec", lambda _: True)
    monkeypatch.setattr(os, "environ", dict(os.environ))
    (tmp_path / "best.pt").touch()
    with pytest.raises(Blur3dError, match="would run any code"):
        predict(tmp_path / "best.pt")
    tasks.SAFE_LOAD = True
    _, boxes = predict(tmp_path / "best.pt")
    assert (boxes.classes[0], boxes.scores[0]) == ("cat", pytest.approx(IMAGE[0, 0, 2] / 255))
