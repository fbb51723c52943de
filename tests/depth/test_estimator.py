import shutil

import numpy as np
import pytest
import transformers
from PIL import Image

from blur3d import Blur3dError
from blur3d.depth.estimator import DepthEstimator
from blur3d.io.images import write_image


def predicted(folder, image):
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
