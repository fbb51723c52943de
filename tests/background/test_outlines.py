from dataclasses import replace

import numpy as np
import pytest

from blur3d.background import outlines
from blur3d.background.outlines import NoModels, find_outlines, merged, outline_at

PICTURE = np.random.default_rng(0).integers(0, 255, (48, 64, 3), np.uint8)


def columns(start, stop):
    return np.tile((np.arange(20) >= start) & (np.arange(20) < stop), (4, 1))


def test_a_second_outline_of_one_subject_joins_it_and_one_of_two_is_dropped():
    one, other = columns(0, 8), columns(7, 16)
    found = merged([columns(0, 7), columns(0, 0), other, columns(3, 8), columns(0, 20)])
    np.testing.assert_array_equal(found, [one, other])


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """Both architectures with a few random weights. Every box is a person in the middle."""
    transformers, torch = pytest.importorskip("transformers"), pytest.importorskip("torch")
    torch.manual_seed(0)
    backbone = transformers.ResNetConfig(
        embedding_size=4, hidden_sizes=[4, 8], depths=[1, 1], out_indices=[2]
    )
    layers = {
        f"{side}coder_{n}": v for side in ("en", "de") for n, v in (("layers", 1), ("ffn_dim", 8))
    }
    detector = transformers.DetrForObjectDetection(
        transformers.DetrConfig(
            backbone_config=backbone,
            d_model=32,
            num_queries=2,
            id2label={0: "chair", 1: "person"},
            **layers,
        )
    )
    detector.class_labels_classifier.bias.data[1] = 50
    detector.bbox_predictor.layers[-1].weight.data *= 0
    hiera = transformers.Sam2HieraDetConfig(
        hidden_size=4,
        blocks_per_stage=[1, 2, 2, 2],
        embed_dim_per_stage=[4, 8, 16, 32],
        global_attention_blocks=[4],
    )
    vision = {
        "backbone_config": hiera,
        "backbone_channel_list": [32, 16, 8, 4],
        "fpn_hidden_size": 32,
    }
    segmenter = transformers.Sam2Model(
        transformers.Sam2Config(
            vision_config=transformers.Sam2VisionConfig(**vision),
            prompt_encoder_config={"hidden_size": 32},
            mask_decoder_config={"hidden_size": 32, "mlp_dim": 8, "iou_head_hidden_dim": 8},
        )
    )
    folders = {name: str(tmp_path_factory.mktemp(name)) for name in ("detector", "segmenter")}
    detector.save_pretrained(folders["detector"])
    segmenter.save_pretrained(folders["segmenter"])
    return replace(outlines.CONFIG, **folders, side_px=128)


@pytest.mark.slow
def test_the_networks_load_once_and_outline_only_boxes_that_move(tiny, monkeypatch, caplog):
    monkeypatch.setattr(outlines, "CONFIG", tiny)
    moving = np.zeros((48, 64), bool)
    moving[:8] = True
    assert find_outlines(PICTURE, moving) == []
    found = np.any(find_outlines(PICTURE, ~moving), axis=0)
    assert found[8:40, 12:52].sum() == found.sum() > 0, "SAM sees the box and its margin"
    assert outline_at(PICTURE, np.array([30.0, 20])).shape == (48, 64)
    assert caplog.text.count("download once") == 1


@pytest.mark.slow
def test_a_checkpoint_of_another_network_is_refused(tiny, monkeypatch):
    monkeypatch.setattr(outlines, "CONFIG", replace(tiny, segmenter=tiny.detector))
    with pytest.raises(NoModels, match="cannot load"):
        outline_at(PICTURE, np.zeros(2))
