import numpy as np
import pytest
import torch

from blur3d import Motion
from blur3d.errors import Blur3dError
from blur3d.robustness import Blur, evaluate, evaluate_pairs
from blur3d.robustness.datasets import open_dataset
from blur3d.robustness.datasets.survey import survey
from blur3d.robustness.testsets import BlurredSets

COLOURS = np.array([[120, 170, 240], [90, 90, 90], [200, 40, 40], [40, 160, 60]])
PRIOR = Blur(depth="prior", near=30)
ALL = ("sharp", "L1", "L2", "L3", "kernel-L3", "handheld-L3")


def scores_by_colour(image):
    return -np.linalg.norm(image - COLOURS[:, None, None], axis=-1)


def by_colour(image):
    return scores_by_colour(image).argmax(axis=0)


def mious(scores):
    return {name: score.summary()["mIoU"] for name, score in scores.items()}


def test_a_perfect_model_suffers_more_at_each_level(streets, gopro):
    miou = mious(evaluate(by_colour, streets, blur=PRIOR, pairs=gopro))
    assert 100 == miou["sharp"] >= miou["L1"] > miou["L2"] > miou["L3"] > 50
    assert 50 < miou["real"] < 100
    assert evaluate_pairs(by_colour, gopro, "segmentation", 4).summary()["mIoU"] == miou["real"]


def test_a_motion_is_a_test_set_whose_labels_follow_its_shutter(streets, tmp_path):
    skew = Motion(exposure=1e-5, turn=4, readout=0.05)
    skew.save(file := tmp_path / "motion.json")
    sets = {"value": skew, "file": str(file), "drone": "drone", "long": Motion(0.05, 4)}
    first, again = (
        mious(evaluate(by_colour, streets, test_sets=sets, cache=tmp_path / "sets")) for _ in "ab"
    )
    assert first == again
    assert first["value"] == first["file"] > 93 > first["long"]
    frames = survey(open_dataset(streets), "test", None, False)
    truth = frames.dataset.truth(frame := frames.frames[0])
    assert (
        BlurredSets(frames, sets, PRIOR, 0, None).examples(frame, truth)["value"][1] != truth
    ).mean() > 0.03


@pytest.mark.parametrize(
    "model",
    [
        scores_by_colour,
        lambda image: torch.tensor(scores_by_colour(image)[None], requires_grad=True).bfloat16(),
        lambda image: by_colour(image).repeat(2, 0).repeat(2, 1).astype(float),
    ],
)
def test_models_may_return_scores_tensors_and_other_sizes(streets, model):
    assert mious(evaluate(model, streets, test_sets=["sharp"])) == {"sharp": 100}


@pytest.mark.parametrize(
    "output", [np.full((9, 9), 4), np.full((9, 9), 0.5), np.zeros((9, 9, 4)), None]
)
def test_an_output_that_is_no_segmentation_is_refused(streets, output):
    with pytest.raises(Blur3dError, match="class indices from 0 to 3"):
        evaluate(lambda image: output, streets, test_sets=["sharp"])


def test_depth_is_scored_in_any_unit(kitti, gopro):
    floor = np.tile(7 / np.maximum(np.arange(96.0) - 39, 0.1)[:, None], 160)
    scores = evaluate(lambda image: floor, kitti, test_sets=["sharp"], pairs=gopro)
    assert scores["sharp"].summary()["abs_rel"] < 0.04
    assert scores["real"].summary() == pytest.approx(
        {"abs_rel": 0, "rmse": 0, "delta1": 1}, abs=1e-5
    )
    with pytest.raises(Blur3dError, match="depths above 0"):
        evaluate(lambda image: -floor, kitti, test_sets=["sharp"])


def test_test_sets_are_fixed_whatever_else_is_asked_for(streets, tmp_path):
    data = survey(open_dataset(streets), "test")
    frame = data.frames[1]
    made = BlurredSets(data, ALL, PRIOR, 0, tmp_path / "sets").images(frame)
    assert len({image.tobytes() for image in made.values()}) == len(ALL)
    assert len(list((tmp_path / "sets").rglob("*.png"))) == len(ALL) - 1
    for name in ALL:
        for folder in (None, tmp_path / "sets"):
            assert (
                BlurredSets(data, [name], PRIOR, 0, folder).images(frame)[name] == made[name]
            ).all()
    assert (BlurredSets(data, ["L3"], PRIOR, 1, None).images(frame)["L3"] != made["L3"]).any()
    with pytest.raises(Blur3dError, match="another seed"):
        BlurredSets(data, ALL, PRIOR, 1, tmp_path / "sets")
    with pytest.raises(Blur3dError, match="not 'L4'"):
        BlurredSets(data, ["L4"], PRIOR, 0, None)


def test_dmba_leaves_the_sky_sharp_and_the_independent_blur_does_not(streets):
    data = survey(open_dataset(streets), "test")
    images = BlurredSets(data, ALL, Blur(depth="labels"), 0, None).images(data.frames[0])
    change = {
        name: abs(image[:5] - images["sharp"][:5].astype(int)).mean()
        for name, image in images.items()
    }
    assert change["L3"] < 0.5
    assert min(change["kernel-L3"], change["handheld-L3"]) > 1
