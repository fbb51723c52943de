import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from blur3d import deblur
from blur3d.deblur import Scene
from blur3d.deblur.scene.moving_object import Clock
from blur3d.errors import Blur3dError
from blur3d.io.images import read_image


@pytest.fixture
def saved(toy_scene, tmp_path):
    toy_scene.save(tmp_path)
    return tmp_path


def red(colour):
    return colour[..., 0] > 1.5 * colour[..., 1:].max(axis=-1).astype(float) + 60


def test_an_object_is_drawn_where_its_path_says(toy_scene):
    (ball,), view = toy_scene.objects, toy_scene.cameras["cam01"].resized(128, 96)
    for time in (0.2, 0.33, 0.55):
        colour, depth = toy_scene.render(view, time)
        pixel, distance = view.project(ball.position(time))
        np.testing.assert_allclose(view.pixels()[red(colour)].mean(axis=0), pixel, atol=0.5)
        assert depth[red(colour)].min() == pytest.approx(distance - 4, abs=0.4)


def test_velocity_is_in_the_captures_units_a_second(toy_scene):
    (ball,) = toy_scene.objects
    assert (ball.frames, ball.span) == (range(4, 12), pytest.approx((0.2, 0.55)))
    expected = toy_scene.world.rotation @ (0.15 + 0.04 * 3, 0.02, 0) * 10 * 20
    np.testing.assert_allclose(ball.velocity(0.35), expected, atol=1e-3)


def test_voxels_pose_and_placing_agree(toy_scene):
    (ball,) = toy_scene.objects
    voxels, pose = ball.voxels(), ball.pose(0.3)
    points = voxels.origin + voxels.cell * np.argwhere(voxels.opacity > 0.5)
    placed = ball.place(points, 0.3)
    np.testing.assert_allclose(placed, points @ pose[:3, :3].T + pose[:3, 3], atol=1e-4)
    assert np.linalg.norm(placed - ball.position(0.3), axis=1).max() == pytest.approx(4, abs=0.1)


def test_every_other_frame_keeps_the_recordings_times_and_shutter(toy_scene):
    scene = replace(toy_scene, clock=Clock(range(3, 19, 2), 10))
    np.testing.assert_allclose(scene.times, np.arange(3, 19, 2) / 20)
    assert scene.shutter == 2 * toy_scene.shutter


@pytest.mark.parametrize("time", [0.1, 0.6, float("nan")])
def test_a_time_outside_the_clip_is_refused(toy_scene, time):
    with pytest.raises(Blur3dError, match=r"choose from 0\.2 to 0\.55"):
        toy_scene.render("cam00", time)


def test_a_saved_scene_renders_as_before(toy_scene, saved):
    loaded = Scene.load(saved)
    for blurred in (False, True):
        before, after = (
            scene.render("cam00", 0.4, blurred).colour for scene in (toy_scene, loaded)
        )
        assert np.abs(before.astype(int) - after).max() <= 1
    assert sorted(file.suffix for file in saved.iterdir()) == [".json", ".safetensors"]


def test_saving_over_a_scene_leaves_only_the_new_one(toy_scene, saved):
    toy_scene.save(saved)
    with pytest.raises(Blur3dError, match="exists already"):
        replace(toy_scene, notes=("other",)).save(saved)
    replace(toy_scene, movers=replace(toy_scene.movers, bodies=())).save(saved, overwrite=True)
    assert not Scene.load(saved).objects
    assert len(list(saved.iterdir())) == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "upgrade blur3d"),
        ({"format": "other"}, "not a blur3d scene"),
        ({"tensors": "../elsewhere.safetensors"}, "damaged"),
        ({"objects": [{}]}, "is damaged"),
    ],
)
def test_a_wrong_index_is_named(saved, change, message):
    index = saved / "scene.json"
    index.write_text(json.dumps(json.loads(index.read_text()) | change))
    with pytest.raises(Blur3dError, match=message):
        Scene.load(saved)


def test_truncated_tensors_are_named(saved):
    (file,) = saved.glob("*.safetensors")
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(Blur3dError, match=file.name):
        Scene.load(saved)


def test_the_public_names_load_pytorch_only_when_used():
    assert all(hasattr(deblur, name) for name in deblur.__all__)
    code = "import sys; from blur3d.deblur import load_capture; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_a_scene_of_format_1_still_opens_and_looks_the_same():
    """It has a bent object, a lamp, a remainder and a trained kernel. Never write it anew."""
    folder = Path(__file__).parent / "format_1"
    scene = Scene.load(folder)
    pictures = [scene.render("cam00", 0.35, blurred).colour for blurred in (False, True)]
    difference = np.hstack(pictures).astype(int) - read_image(folder / "expected.png").pixels
    assert np.abs(difference).max() <= 2
