"""By simulation: false claims are as rare as the intervals say, and true ones are made."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from blur3d.robustness.tolerance.intervals import Jackknife, Statistic
from blur3d.robustness.tolerance.parts import first_to_go
from blur3d.robustness.tolerance.scenes import likeness, run_length
from blur3d.robustness.tolerance.tasks import TASKS
from blur3d.robustness.tolerance.tasks.base import things
from blur3d.robustness.tolerance.verdict import Verdict

KINDS = "classes", "labelled", "crowds", "rare ruin", "video"
RUNS = 200


def sampled(kind, count, true_shares, rng, noisy=False):
    """The verdict on `count` images of a model that truly keeps those shares."""
    shares, sharp = np.array(true_shares), np.ones(count)
    luck, run = rng.random((count, len(shares))), 5 if kind == "video" else 1
    if kind == "labelled":  # Blur also mends some mistakes.
        sharp = 1.0 * (rng.random(count) < 0.6)
        kept = np.where(sharp[:, None], luck < shares - 0.1, luck < 0.15)
    elif kind == "crowds":  # A few images have most objects, and those fail together.
        sharp = np.ceil(rng.lognormal(1, 1.2, count))
        kept = rng.binomial(
            sharp.astype(int)[:, None], rng.beta(2 * shares, 2 - 2 * shares, luck.shape)
        )
    elif kind == "rare ruin":  # A steady score, but for one image in fourteen.
        kept = (luck[:, :1] > 0.07) * (shares / 0.93 + rng.normal(0, 0.01, luck.shape))
    else:
        kept = np.repeat(luck < shares, run, axis=0)[rng.integers(run) :][:count]
    jackknife, both = Jackknife.over([""] * count, run), np.column_stack([sharp, kept])
    sums = both.sum(axis=0) - [0 * both[0], *(both[b].sum(axis=0) for b in jackknife.blocks)]
    whole, *steps = sums.T
    ratios = list(steps / np.where(whole > 0, whole, np.nan))
    return Verdict(ratios, jackknife.count(sharp), 0.8, noisy, np.inf if kind == "labelled" else 1)


@pytest.mark.parametrize("count", [4, 30, 200])
@pytest.mark.parametrize("kind", KINDS)
def test_false_claims_are_rare(kind, count):
    """Every step just misses the goal, and none is better than another: the hardest case."""
    rng = np.random.default_rng(0)
    verdicts = [sampled(kind, count, [0.799] * 4, rng) for _ in range(RUNS)]
    limits = sum(bool(verdict.passing) for verdict in verdicts)
    best_is_longer = sum(0 not in verdict.contenders for verdict in verdicts)
    despair = sum(verdict.hopeless for verdict in verdicts)
    assert max(limits, best_is_longer, despair) <= 0.05 * RUNS


def test_a_clear_limit_and_a_clear_best_are_found():
    rng = np.random.default_rng(0)
    for _ in range(20):
        assert sampled("classes", 200, [0.98, 0.95, 0.7, 0.3], rng).passing == range(2)
        verdict = sampled("classes", 200, [0.5, 0.7, 0.97, 0.6], rng, noisy=True)
        assert verdict.passing == verdict.contenders == range(2, 3)


def test_the_images_that_it_asks_for_usually_settle_it():
    count = round(20 * Statistic(0.9, (0.9 * 0.1 / 20) ** 0.5, 20).growth_to_tell(0.8))
    rng = np.random.default_rng(0)
    settled = [bool(sampled("classes", count, [0.9], rng).passing) for _ in range(RUNS)]
    assert 0.7 < np.mean(settled) < 0.95


@given(st.lists(st.booleans(), min_size=10, max_size=20))
def test_a_plain_shares_interval_is_near_the_exact_one(hits):
    (replicates,) = Jackknife.over([""] * len(hits)).replicates(lambda some: [np.mean(some)], hits)
    value, low, high = Statistic.of(replicates, len(hits)).estimate
    assert value == pytest.approx(np.mean(hits))
    exact = binomtest(sum(hits), len(hits)).proportion_ci()
    assert -0.02 < exact.low - low < 0.15
    assert -0.02 < high - exact.high < 0.15


def test_small_things_go_first_only_if_they_do():
    task, rng = TASKS["detection"](False, {}, 0.5, False), np.random.default_rng(0)
    jackknife = Jackknife.over([""] * 60)

    def claim(small_share):
        """Each image has twenty things of one size and class, which fail together."""
        images = [([rng.choice(list("abcd"))] * 20, rng.choice([5, 30, 100])) for _ in range(60)]
        sharp = [things(*image, True) for image in images]
        kept = [rng.random() < (small_share if size < 10 else 0.9) for _, size in images]
        blurred = [things(*image, each) for image, each in zip(images, kept, strict=True)]
        return first_to_go(task, sharp, blurred, jackknife)

    assert sum(claim(0.9) is not None for _ in range(60)) <= 3
    assert claim(0.1) == "objects under 10 px"


@pytest.mark.parametrize(("run", "background", "expected"), [(1, 0, 1), (9, 0, 9), (1, 0.9, 1)])
def test_frames_of_one_scene_are_told_from_scenes_before_one_background(run, background, expected):
    wall, *scenes = np.random.default_rng(0).uniform(0, 255, (91, 16, 16, 3))
    images = [np.uint8(background * wall + (1 - background) * scenes[n // run]) for n in range(90)]
    assert run_length(np.array([likeness(image) for image in images])) == expected
