"""What every transform promises."""

import copy
import json
import pickle

import numpy as np
import pytest
import yaml

from blur3d import Blur3dError, Camera, Noise
from blur3d.augment import CCMBA, CCMBADepthBlur, DepthBlur, Shake, Transform
from blur3d.colour import to_linear
from blur3d.values import from_unit


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("grey", [False, True])
def test_the_input_is_untouched_and_its_type_kept(kind, sample, dtype, grey):
    image = from_unit((sample[0][..., 0] if grey else sample[0]) / 255, np.zeros(1, dtype))
    given = (image, *sample[1:])
    before = copy.deepcopy(given)
    for p in 0, 1:
        out = kind("L3", p, seed=0)(*given)
        assert (out.shape, out.dtype) == (image.shape, image.dtype)
        assert not np.shares_memory(out, image)
        assert (out != image).any() == p
    np.testing.assert_equal(given, before)


def test_nothing_shifts_against_its_labels(kind):
    image, depth = np.zeros((121, 241), np.float32), np.ones((121, 241))
    image[56:65, 136:145] = 1  # In the middle of a patch.
    arguments = image, depth, Camera(1000, 1000, 120, 60), np.zeros(image.shape, int)
    transform = kind("L3", 1, seed=0)
    for _ in range(8):
        out = transform(*arguments)
        light = to_linear(out) if kind is DepthBlur else out
        centre = (np.indices(image.shape) * light).sum(axis=(1, 2)) / light.sum()
        assert centre == pytest.approx((60, 140), abs=1 if kind is CCMBADepthBlur else 0.15)


@pytest.mark.parametrize("shade", [1, 128, 255])
def test_no_change_of_brightness_and_no_dark_border(kind, sample, shade):
    transform = kind("L3", 1, seed=0)
    for _ in range(4):
        assert (transform(np.full_like(sample[0], shade), *sample[1:]) == shade).all()
        assert transform(*sample).mean() == pytest.approx(sample[0].mean(), rel=0.03)


def test_tiny_images(kind):
    assert kind(p=1)(np.full((1, 1), 9, np.uint8), np.ones((1, 1)), None, np.full((1, 1), 255)) == 9


def test_it_pickles_and_a_draw_replays(kind, sample):
    transform = kind(p=1)
    transform.draw()
    twin = pickle.loads(pickle.dumps(transform))
    draw = pickle.loads(pickle.dumps(transform.draw()))
    assert (twin(*sample) == kind(p=0).apply(draw, *sample)).all()


def test_p_levels_and_anxieties_are_drawn_evenly(kind):
    transform = kind(("L1", 0.05), 0.25, seed=0)
    draws = [draw for _ in range(2000) if (draw := transform.draw())]
    assert len(draws) == pytest.approx(500, abs=60)
    assert len({(draw.level, draw.anxiety) for draw in draws}) == 6


@pytest.mark.parametrize(
    "options",
    [
        *({"level": level} for level in ("L4", 3, (), None, [(0.01, 0.02)])),
        *({"p": p} for p in (2, (0, 1), None)),
        *({"seed": seed} for seed in (-1, 0.5, (0, 1))),
        {"anxiety": "B"},
    ],
)
def test_bad_options_are_refused_at_once(kind, options):
    with pytest.raises(Blur3dError, match=next(iter(options))):
        kind(**options)


@pytest.mark.parametrize(
    ("transform", "cause"), [(DepthBlur(p=0), "depth"), (CCMBA(p=0), "labels")]
)
def test_what_is_missing_is_an_error_even_when_no_blur_is_drawn(scene, transform, cause):
    with pytest.raises(Blur3dError, match=f"{cause} .* missing"):
        transform(scene.image)


def test_depth_blur_streaks_near_things_in_any_unit(scene):
    image, depth, camera = scene
    depth, draw = np.where(depth == 1, 1, 1000.0), Shake("L3", "A1", 1)
    out = DepthBlur().apply(draw, image, depth, camera).astype(int)
    assert np.abs(out - image)[16:32, 24:40].mean() > 10 > 1 >= np.abs(out - image)[:, :12].max()
    assert np.abs(DepthBlur().apply(draw, image, depth * 1000, camera) - out).max() <= 1
    assert (
        np.abs(DepthBlur(rotation=0.5).apply(draw, image, depth, camera) - out)[:, :12].mean() > 3
    )
    noisy = [DepthBlur(noise=Noise()).apply(draw, image, depth, camera) for _ in range(2)]
    assert (noisy[0] == noisy[1]).all()
    assert 1 < np.abs(noisy[0] - out).mean() < 3


def test_a_stray_near_pixel_does_not_stop_training(scene):
    scene.depth[0, 0] = 1e-6
    assert DepthBlur("L3", 1, seed=0)(*scene).std() > 10


@pytest.mark.parametrize(
    ("option", "ends"), [("drive", (0, 0.1)), ("rotation", [0, 1]), ("near", np.array([1.0, 4]))]
)
def test_a_pair_is_a_range_that_each_draw_fixes(scene, option, ends):
    transform, values = DepthBlur(**{option: ends}), []
    for draw in (Shake("L3", "A1", seed) for seed in range(12)):
        values.append(draw.stream(option).uniform(*ends))
        fixed = DepthBlur(**{option: values[-1]})
        assert (transform.apply(draw, *scene) == fixed.apply(draw, *scene)).all()
    assert np.ptp(values) > np.ptp(ends) / 2


@pytest.mark.parametrize(
    "options",
    [
        *({"drive": drive} for drive in ((1, 0), (0, 1, 2), "fast", (0, np.inf))),
        {"rotation": (0, 2)},
        {"near": (0, 5)},
        {"noise": 0.01},
        {"noise": {"shot": (0, 1)}},
    ],
)
def test_bad_ranges_are_refused_at_once(options):
    with pytest.raises(Blur3dError, match=next(iter(options))):
        DepthBlur(**options)


@pytest.mark.parametrize("kind", [DepthBlur, CCMBADepthBlur])
def test_the_advice_on_a_misread_image_comes_at_once_and_can_be_followed(kind, sample):
    band = np.where(np.arange(64) > 32, sample[0][..., 0], 0)
    for image, advice in (
        (np.dstack([sample[0], band]), {"alpha": False}),
        (sample[0].astype(np.float32), {"linear": True}),
    ):
        with pytest.raises(Blur3dError, match="{}={}".format(*next(iter(advice.items())))):
            kind(p=0)(image, *sample[1:])
        out = kind("L3", 1, seed=0, **advice)(image, *sample[1:])
        assert out[:, :24, :3].mean() == pytest.approx(sample[0][:, :24].mean(), rel=0.03)


@pytest.mark.parametrize("form", [json, yaml])
def test_a_transform_is_rebuilt_from_plain_values(kind, sample, form):
    more = {"drive": (0, np.float32(0.1)), "noise": Noise(1e-5)} if kind.needs_depth else {}
    transform = kind(np.array([0.01, 0.03]), 1, np.int64(4), anxiety="A3", **more)
    dump, load = (json.dumps, json.loads) if form is json else (yaml.safe_dump, yaml.safe_load)
    rebuilt = Transform.from_dict(load(dump(transform.to_dict())))
    assert type(rebuilt) is kind
    assert (rebuilt(*sample) == transform(*sample)).all()


@pytest.mark.parametrize(
    ("options", "cause"), [({"type": "Smear"}, "one of .*MBA"), ({"type": "MBA", "px": 3}, "px")]
)
def test_a_wrong_dict_is_named(options, cause):
    with pytest.raises(Blur3dError, match=cause):
        Transform.from_dict(options)
