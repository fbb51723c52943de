import shutil

import numpy as np
import pytest
from PIL import Image

from blur3d import Blur3dError
from blur3d.depth.estimator import DepthEstimator
from blur3d.io.images import write_image


def predicted(folder, image):
    transformers = pytest.importorskip("transformers")
    pipeline = transformers.pipeline("depth-estimation", str(folder), device="cpu")
    return pipeline(Image.fromarray(image))["predicted_depth"].numpy()


@pytest.fixture
def image(scene):
    """Of the model's own size, so that no resize stands between us and the pipeline."""
    return np.asarray(Image.fromarray(scene.image).resize((70, 56)))


def test_relative_output_is_inverse_depth_over_the_range(tiny_depth_model, image):
    depth = DepthEstimator(tiny_depth_model(), near=3, far=30)(image)
    raw = predicted(tiny_depth_model(), image)
    assert 1 / depth == pytest.approx(
        np.interp(raw, [raw.min(), raw.max()], [1 / 30, 1 / 3]), rel=1e-3
    )


def test_metric_output_is_metres(tiny_depth_model, image):
    folder = tiny_depth_model("metric")
    assert DepthEstimator(folder)(image) == pytest.approx(predicted(folder, image), rel=1e-4)


@pytest.mark.parametrize("shape", [(1, 1), (3, 900, 4), (40, 3, 2)])
def test_any_picture(tiny_depth_model, shape):
    depth = DepthEstimator(tiny_depth_model())(np.full(shape, 999, np.uint16))
    assert depth.shape == shape[:2]
    assert 1.99 < depth.min() <= depth.max() < 100.1


@pytest.mark.parametrize(
    ("shape", "scaling", "seen"),
    [
        ((36, 64), "short-side", (56, 98)),
        ((64, 36), "short-side", (98, 56)),
        ((36, 64), "least", (28, 56)),
    ],
)
def test_the_short_side_gets_the_models_size(tiny_depth_model, shape, scaling, seen):
    estimator, inputs = DepthEstimator(tiny_depth_model(), scaling=scaling), []
    with estimator._network.register_forward_pre_hook(lambda _, given: inputs.extend(given)):
        estimator(np.zeros(shape, np.uint8))
    assert inputs[0].shape[2:] == seen


def test_the_device_asked_for_wins_over_a_gpu(tiny_depth_model, monkeypatch):
    folder = tiny_depth_model()
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    for device in "cpu", "meta":
        assert DepthEstimator(folder, device=device)._network.device.type == device


@pytest.mark.parametrize("metres", [("--drive", 0.1), ("--near", 3), ("--trajectory", "path.txt")])
def test_invented_metres_are_refused(
    tiny_depth_model, scene, command, tmp_path, monkeypatch, metres
):
    monkeypatch.chdir(tmp_path)
    write_image("a.png", scene.image)
    (tmp_path / "path.txt").write_text("0 0 0 0 0 0 0 1\n1 0.01 0 0 0 0 0 1\n")
    np.save(
        "cached.npy", 1 / np.linspace(1 / 100, 1 / 2, 48, dtype=np.float16)[:, None].repeat(64, 1)
    )
    np.save("unit.npy", np.linspace(1, 0, 48)[:, None].repeat(64, 1))
    model, span = ("--depth-model", tiny_depth_model()), ("--depth-range", 1, 9)
    relative = "--depth", "unit.npy", "--depth-kind", "relative"

    def blur(*options):
        return command("blur", "a.png", "-o", "b.png", "--overwrite", *metres, *options)

    for invented in model, relative, ("--depth", "cached.npy"):
        assert "--depth-range NEAR FAR" in blur(*invented)[1]
    for given in (*model, *span), (*relative, *span), ("--depth-model", tiny_depth_model("metric")):
        assert blur(*given) == (0, "")


def test_a_model_that_cannot_be_loaded_names_the_other_sources(tiny_depth_model, tmp_path):
    shutil.copytree(tiny_depth_model(), tmp_path / "model")
    (tmp_path / "model/model.safetensors").write_bytes(b"cut short")
    with pytest.raises(Blur3dError, match=r"cannot load the depth model.*--depth ground"):
        DepthEstimator(tmp_path / "model")


def test_cached_depth_blurs_like_the_model(tiny_depth_model, scene, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["a.png", "a.jpg", "deep/b.png"]
    for shift, name in enumerate(names):
        write_image(f"in/{name}", np.roll(scene.image, 9 * shift, axis=1))
    model, blur = ("--depth-model", tiny_depth_model()), ("blur", "in", "--camera", "400,400,30,20")
    assert command("depth", "in", "-o", "depth", *model)[0] == 0
    assert command(*blur, "-o", "cached", "--depth", "depth")[0] == 0
    assert command(*blur, "-o", "direct", *model)[0] == 0
    for name in names:
        sharp, cached, direct = (
            (tmp_path / f / name).read_bytes() for f in ("in", "cached", "direct")
        )
        assert sharp != cached == direct
