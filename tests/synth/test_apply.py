import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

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


@pytest.mark.parametrize("dtype", [torch.uint8, torch.uint16, torch.bfloat16, torch.float64])
def test_a_batch_equals_its_images(scene, dtype):
    one = from_unit(torch.tensor(scene.image / 255).permute(2, 0, 1), torch.zeros(1, dtype=dtype))
    paths, cameras = [PATH, PATH.scaled(-1)], [scene.camera, scene.camera.scaled(2, 2)]
    depths = torch.tensor(np.stack([scene.depth, 2 * scene.depth]))[:, None]
    out = blur(one.expand(2, 1, -1, -1, -1), depths, cameras, paths)
    assert (out.shape, out.dtype) == ((2, 1, 3, 48, 64), dtype)
    for i in range(2):
        expected = blur(scene.image, depths[i, 0].numpy(), cameras[i], paths[i])
        assert np.abs(255 * to_unit(out[i, 0]).permute(1, 2, 0).numpy() - expected).max() < 1.6
    assert blur(one.expand(0, -1, -1, -1), *scene[1:], PATH).shape == (0, 3, 48, 64)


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


def test_each_image_of_a_batch_gets_its_own_noise(scene):
    out = blur(torch.full((2, 1, 48, 64), 0.5), *scene[1:], STILL, noise=Noise(seed=0))
    assert (out[0] != out[1]).float().mean() > 0.99


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"image": np.full((48, 64), 255.0)}, "before normalising"),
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
