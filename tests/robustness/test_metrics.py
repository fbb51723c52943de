from copy import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from blur3d.robustness import difference, evaluate
from blur3d.robustness.datasets.cityscapes import CLASSES
from blur3d.robustness.metrics import Scores, depth_errors, eigen_region, overlaps, resized_depth


def test_miou_is_that_of_cityscapesscripts(cityscapes, tmp_path):
    from cityscapesscripts.evaluation import evalPixelLevelSemanticLabeling as official

    rng, ids = np.random.default_rng(1), np.array(list(CLASSES), np.uint8)
    truths = sorted((cityscapes / "gtFine" / "val").rglob("*labelIds.png"))
    predictions, files = [], []
    for number, path in enumerate(truths):
        true = np.array(Image.open(path))
        true[true == 27] = 0  # A class that is nowhere, and one that is only predicted.
        true[true == 28] = 0
        Image.fromarray(true).save(path)
        wrong = rng.choice(ids[ids != 27], true.shape)
        chosen = np.where(np.isin(true, ids) & (rng.random(true.shape) < 0.3 * number), true, wrong)
        predictions.append(np.searchsorted(ids, chosen))
        files.append(str(tmp_path / f"{number}.png"))
        Image.fromarray(chosen).save(files[-1])

    settings = copy(official.args)
    settings.quiet, settings.evalInstLevelScore = True, False
    settings.exportFile = str(tmp_path / "official.json")
    expected = official.evaluateImgLists(files, list(map(str, truths)), settings)
    scores = evaluate(
        lambda image: predictions[image[0, 0, 0] - 1], cityscapes, test_sets=["sharp"]
    )
    assert 10 < scores["sharp"].summary()["mIoU"] < 40
    assert scores["sharp"].summary()["mIoU"] == pytest.approx(100 * expected["averageScoreClasses"])


def test_depth_errors_by_hand():
    errors = depth_errors(np.array([0.5, 2, 40]), np.array([4.0, 20, 70]))  # Scaled: 5, 20, 80.
    assert errors == pytest.approx([(1 / 4 + 10 / 70) / 3, (101 / 3) ** 0.5, 2 / 3])


@given(st.floats(1e-3, 1e3), st.integers(0, 100))
def test_depth_errors_do_not_depend_on_the_unit(unit, seed):
    predicted, true = np.random.default_rng(seed).uniform(1, 70, (2, 50))
    assert depth_errors(unit * predicted, true) == pytest.approx(depth_errors(predicted, true))


def test_the_eigen_region_is_gargs_crop_within_80_m():
    true = np.full((375, 1242), 10.0)
    true[200, 200:203] = 0, 80, 79
    region = eigen_region(true)
    rows, columns = np.nonzero(region)
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == (153, 370, 44, 1196)
    assert region[200, 200:203].tolist() == [False, False, True]


def test_depth_is_resized_in_inverse_depth():
    assert resized_depth(np.array([[1, np.inf]]), 1, 1) == pytest.approx(2)


def test_the_interval_is_paired_and_matches_the_normal_one():
    rng = np.random.default_rng(0)
    hard, gaps = rng.uniform(0, 5, (200, 3)), rng.normal(0.1, 0.2, (200, 3))
    gap = difference(Scores("depth", hard + gaps), Scores("depth", hard), "abs_rel")
    mean, margin = gaps[:, 0].mean(), 1.96 * gaps[:, 0].std() / 200**0.5
    assert (gap.low, gap.value, gap.high) == pytest.approx(
        (mean - margin, mean, mean + margin), abs=0.1 * margin
    )
    assert gap.clear


def test_a_model_does_not_differ_from_itself():
    maps = np.random.default_rng(0).integers(3, size=(6, 2, 30))
    scores = Scores("segmentation", np.array([overlaps(*pair, 4) for pair in maps]))
    gap = difference(scores, scores, "mIoU")
    assert (gap.low, gap.value, gap.high, gap.clear) == (0, 0, 0, False)
