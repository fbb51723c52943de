import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blur3d import Blur3dError, Camera, Noise, Trajectory, blur
from blur3d.colour import to_linear
from blur3d.values import from_unit, to_unit

PATH = Trajectory.shake(0.03, seed=0)
STILL = Trajectory([[0, 0, 0]])
models = pytest.mark.parametrize("model", ["paper", "physical"])


@models
@pytest.mark.parametrize("dtype", ["u1", "u2", ">u2", "f2", "f4", "f8"])
def test_every_dtype_gives_the_same_picture(scene, model, dtype):
    image = from_unit(scene.image / 255, np.zeros(1, dtype))
    out = blur(image, *scene[1:], PATH, model)
    assert out.dtype == image.dtype
    assert np.abs(to_unit(out) * 255 - blur(*scene, PATH, model)).max() < 1.01


@models
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_still_camera_changes_no_value(model, dtype):
    image = np.arange(np.iinfo(dtype).max + 1, dtype=dtype).reshape(16, -1)
    assert (blur(image, np.ones(image.shape), Camera(9, 9, 0, 0), STILL, model) == image).all()


@models
@pytest.mark.parametrize("shape", [(1, 1), (1, 1, 3), (2, 900, 1), (17, 1, 4), (3, 3, 7)])
def test_any_shape_and_even_colour_stay(model, shape):
    image, path = np.full(shape, 200, np.uint8), Trajectory.shake(0.3, seed=0, rotation_rad=0.1)
    out = blur(image, np.ones(shape[:2]), Camera.from_fov(*shape[1::-1]), path, model)
    np.testing.assert_array_equal(out, image, strict=True)


def test_views_and_read_only_arrays(scene):
    image, depth = (np.asfortranarray(values[::-1])[::-1] for values in scene[:2])
    image.flags.writeable = depth.flags.writeable = False
    assert (blur(image, depth[..., None], scene.camera, PATH) == blur(*scene, PATH)).all()


def test_threads_and_forks_give_the_same_picture(scene):
    arguments = np.tile(scene.image, (8, 9, 1)), np.tile(scene.depth, (8, 9)), scene.camera, PATH
    expected = blur(*arguments, threads=1)
    with ThreadPoolExecutor(3) as callers:
        outs = list(callers.map(lambda n: blur(*arguments, threads=n), (2, 2, 5)))
    with multiprocessing.get_context("fork").Pool(1) as child:
        outs.append(child.apply_async(blur, arguments, {"threads": 2}).get(timeout=60))
    assert all((out == expected).all() for out in outs)


@models
def test_what_is_kept_stays_sharp_and_smears_over_nothing(scene, model):
    keep = scene.depth == 1
    painted = np.where(keep[..., None], np.uint8(255), scene.image)
    out = blur(painted, *scene[1:], PATH, model, keep=keep)
    assert (out[keep] == 255).all()
    assert (out[~keep] == blur(*scene, PATH, model, keep=keep)[~keep]).all()
    assert (out[~keep] != painted[~keep]).mean() > 0.5


@pytest.mark.parametrize("grey", [0.3, 0.8])
def test_noise_has_its_variance_and_spares_alpha(grey):
    image = np.full((100, 100, 2), grey, np.float32)
    arguments = image, np.ones((100, 100)), Camera(9, 9, 0, 0), STILL
    out = blur(*arguments, noise=Noise(1e-3, 0.01, seed=0))
    assert to_linear(out[..., 0]).var() == pytest.approx(
        1e-3 * to_linear(np.array(grey)) + 1e-4, rel=0.05
    )
    assert out[..., 1] == pytest.approx(grey)
    assert (out == blur(*arguments, noise=Noise(1e-3, 0.01, seed=0))).all()


@pytest.mark.parametrize("options", [{}, {"noise": Noise()}, {"model": "paper", "noise": Noise()}])
def test_floats_up_to_255_are_refused_wherever_their_meaning_matters(scene, options):
    arguments = scene.image.astype(np.float32), *scene[1:], PATH
    with pytest.raises(Blur3dError, match=r"as 255.*linear=True"):
        blur(*arguments, **options)
    assert blur(*arguments, linear=True, **options).mean() == pytest.approx(127, abs=3)


def test_the_paper_model_averages_floats_of_any_range(scene):
    out = blur(scene.image.astype(np.float32), *scene[1:], PATH, "paper")
    assert np.abs(out - blur(*scene, PATH, "paper")).max() < 0.51


@given(st.sampled_from([1, 3]), st.floats(0, 0.95), st.integers(0, 99))
def test_a_measured_band_is_never_taken_for_opacity(colours, unknown, seed):
    rng = np.random.default_rng(seed)
    image = rng.integers(256, size=(24, 32, colours + 1), dtype=np.uint8)
    image[rng.random((24, 32)) < unknown, -1] = 0
    rest = np.ones((24, 32)), Camera(200, 200, 16, 12), PATH
    with pytest.raises(Blur3dError, match="alpha=False"):
        blur(image, *rest)
    bands = [blur(image[..., i], *rest) for i in range(colours + 1)]
    assert (blur(image, *rest, alpha=False) == np.dstack(bands)).all()


def test_a_mask_is_never_taken_for_opacity_and_an_even_channel_needs_no_telling(scene):
    mask = 255 * np.uint8(scene.depth == 1)
    with pytest.raises(Blur3dError, match=r"alpha=False if it is a mask.*alpha=True"):
        blur(np.dstack([scene.image, mask]), *scene[1:], PATH)
    for even in 0, 255:
        out = blur(np.dstack([scene.image, 0 * mask + even]), *scene[1:], PATH)
        assert np.abs(out[..., :3] - 1.0 * blur(*scene, PATH)).max() <= 1


@pytest.mark.parametrize("channels", [1, 3, 4, 48])
def test_channels_in_the_other_order_are_refused_until_that_is_stated(scene, channels):
    image = np.tile(scene.image, 16)[..., :channels]
    first, rest = np.moveaxis(image, -1, 0), (*scene[1:], PATH)
    with pytest.raises(Blur3dError, match='channels="first"'):
        blur(first, *rest)
    expected = blur(image, *rest, alpha=False, channels="last")
    assert (np.moveaxis(blur(first, *rest, alpha=False, channels="first"), 0, -1) == expected).all()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"image": np.full((48, 64), -2.0)}, "before normalising"),
        ({"image": np.full((48, 64), np.nan)}, "NaN"),
        ({"image": np.zeros((48, 64), int)}, "not int64"),
        ({"image": np.zeros((3, 48, 640), np.uint8)}, "H×W×C"),
        ({"image": np.zeros((0, 4), np.uint8)}, "shape"),
        ({"depth": None}, "missing"),
        ({"depth": np.ones((48, 64), np.uint16)}, "units per metre"),
        ({"depth": np.ones((48, 64, 3))}, "one H×W map"),
        ({"depth": np.ones((64, 48))}, "aspect"),
        ({"depth": np.zeros((48, 64))}, "no valid depth"),
        ({"camera": np.eye(3)}, "blur3d.Camera"),
        ({"path": Trajectory([[0, 0, -2], [0, 0, 2]])}, "through the scene"),
        ({"path": Trajectory([[0, 0, 0], [9, 0, 0]])}, "limit is 2,048"),
        ({"path": Trajectory([[0, 0, 0]], [[0, 2, 0]])}, "radians"),
        ({"model": "flat"}, "'physical' or 'paper'"),
        ({"samples": 0}, "samples"),
        ({"keep": np.ones((4, 4))}, "keep mask"),
    ],
)
def test_mistakes_are_named(scene, change, cause):
    with pytest.raises(Blur3dError, match=cause):
        blur(**(scene._asdict() | {"path": PATH} | change))
