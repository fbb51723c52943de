import numpy as np
import pytest
from PIL import Image

from blur3d.errors import Blur3dError
from blur3d.robustness import Blur, depths
from blur3d.robustness.datasets import open_dataset
from blur3d.robustness.datasets.base import read_rgb
from blur3d.robustness.depths import Depths


def depth_of(root, blur, cache=None):
    dataset = open_dataset(root)
    source, frames = Depths(dataset, blur, cache), dataset.frames("test")
    source.prepare(frames, show=False)
    return source(frames[0], read_rgb(frames[0].image))


def test_the_prior_uses_labels_where_they_name_a_ground(streets):
    labelled = depth_of(streets, Blur(depth="prior"))
    assert (labelled == depth_of(streets, Blur(depth="labels"))).all()
    assert np.isfinite(labelled[20]).any()
    (streets / "classes.txt").write_text("a\nb\nc\nd")
    assert np.isinf(depth_of(streets, Blur(depth="prior"))[20]).all()
    with pytest.raises(Blur3dError, match="needs a class named"):
        depth_of(streets, Blur(depth="labels"))


def test_the_street_is_the_ground_plane_between_walls(kitti):
    street, ground = (depth_of(kitti, Blur(depth=name)) for name in ("street", "ground"))
    assert (street[60:] == ground[60:]).all()
    assert street[0, [0, 80]] == pytest.approx([8 * 150 / 80, 30])


def test_lidar_is_made_dense(kitti):
    depth = depth_of(kitti, Blur(depth="sensor"))
    assert depth.min() >= 4
    assert np.median(depth[70]) == pytest.approx(150 * 1.5 / 31, rel=0.1)


def test_a_folder_of_depth_maps(streets, tmp_path):
    folder = tmp_path / "depth" / "images" / "test"
    folder.mkdir(parents=True)
    for name in ("4", "5", "6"):
        Image.fromarray(np.full((48, 80), 2500, np.uint16)).save(folder / f"{name}.png")
    source = str(tmp_path / "depth")
    assert depth_of(streets, Blur(depth=source, depth_scale=1000)) == pytest.approx(2.5)
    with pytest.raises(Blur3dError, match="--depth-scale"):
        depth_of(streets, Blur(depth=source, near=2))
    (folder / "6.png").unlink()
    with pytest.raises(Blur3dError, match="test/6"):
        depth_of(streets, Blur(depth=source))


def test_estimates_are_made_once_for_each_model_and_image(streets, tmp_path, monkeypatch):
    calls = []

    def estimator(model, device):
        return lambda image: calls.append(model) or 1.0 + image[..., 0] / 7

    monkeypatch.setattr(depths, "DepthEstimator", estimator)
    uncached = depth_of(streets, Blur(depth="model:a"))
    for model in ("a", "a", "b"):
        assert (
            depth_of(streets, Blur(depth=f"model:{model}"), tmp_path / "cache") == uncached
        ).all()
    assert calls == ["a"] * 4 + ["b"] * 3
    Image.new("RGB", (160, 96)).save(streets / "images/test/4.png")
    assert (depth_of(streets, Blur(depth="model:a"), tmp_path / "cache") == 1).all()


def test_a_model_that_cannot_be_loaded_names_the_other_sources(streets, tmp_path):
    with pytest.raises(Blur3dError, match=r"cannot load the depth model .*--depth prior") as error:
        depth_of(streets, Blur(depth=f"model:{tmp_path}"))
    assert "--depth-model" not in str(error.value)
