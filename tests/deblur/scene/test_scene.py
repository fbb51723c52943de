import hashlib
import json
import re
import subprocess
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save
from scipy import ndimage

from blur3d import deblur
from blur3d.deblur import Scene
from blur3d.deblur.scene.moving_object import Clock
from blur3d.deblur.scene.storage import identity
from blur3d.deblur.scoring import psnr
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
        assert depth[red(colour)].min() == pytest.approx(distance - 3.6, abs=0.2)


def test_velocity_is_in_the_captures_units_a_second(toy_scene):
    (ball,) = toy_scene.objects
    assert (ball.frames, ball.span) == (range(4, 12), pytest.approx((0.2, 0.55)))
    expected = toy_scene.world.rotation @ (0.15 + 0.04 * 3, 0.02, 0) * 10 * 20
    np.testing.assert_allclose(ball.velocity(0.35), expected, atol=1e-3)


def test_pose_placing_and_following_agree(busy_scene):
    (ball, arm), point = busy_scene.objects, np.array([1.0, 9, -0.5])
    pose = ball.pose(0.3)
    np.testing.assert_allclose(ball.place(point[None], 0.3)[0], pose[:3] @ [*point, 1], atol=1e-4)
    for each in ball, arm:
        followed = each.following(point).position(0.4)
        np.testing.assert_allclose(each.place(point[None], 0.4)[0], followed, atol=1e-4)
    spin = 20 * busy_scene.world.rotation @ (0.1, 0.2, 0.05)
    np.testing.assert_allclose(ball.angular_velocity(0.35), spin, atol=0.02)


def test_a_training_camera_shows_its_own_plate_and_gain_at_any_size(filmed_scene):
    unlit = replace(filmed_scene, movers=replace(filmed_scene.movers, lights=()))
    for view in "cam02", unlit.camera("cam02").scaled(2.5):
        colour, depth = unlit.render(view, 0.2)
        assert (colour[-4:] == (90, 60, 120)).all()
        assert depth[-1, 0] == pytest.approx(60, rel=1e-3)
        assert colour[..., 0].max() == pytest.approx(171, abs=2)
    assert not (unlit.render("cam00", 0.2).colour == (90, 60, 120)).all(axis=-1).any()


def test_an_occluder_hides_what_moves_behind_it(filmed_scene):
    bare = replace(filmed_scene, occluders={})
    hidden, shown = (red(scene.render("cam01", 0.2).colour) for scene in (filmed_scene, bare))
    assert shown[:, :20].any()
    assert not hidden[:, :20].any()


def test_other_units_change_no_picture(filmed_scene):
    metric = filmed_scene.measured_in("m", 0.25)
    for name in "cam00", "cam01":
        before, after = (scene.render(name, 0.3) for scene in (filmed_scene, metric))
        np.testing.assert_array_equal(before.colour, after.colour)
        np.testing.assert_allclose(before.depth / 4, after.depth, rtol=1e-5)
    assert (filmed_scene.speed_unit, metric.speed_unit) == ("units/s", "m/s")


def test_every_other_frame_keeps_the_recordings_times_and_shutter(toy_scene):
    scene = replace(toy_scene, clock=Clock(range(3, 19, 2), 10))
    np.testing.assert_allclose(scene.times, np.arange(3, 19, 2) / 20)
    assert scene.shutter == 2 * toy_scene.shutter


@pytest.mark.parametrize("time", [0.1, 0.6, float("nan")])
def test_a_time_outside_the_clip_is_refused(toy_scene, time):
    with pytest.raises(Blur3dError, match=r"choose from 0\.2 to 0\.55"):
        toy_scene.render("cam00", time)


def test_a_saved_scene_is_the_same_scene(filmed_scene, tmp_path):
    filmed_scene.save(tmp_path)
    loaded = Scene.load(tmp_path)
    for view, blurred in product(("cam00", "cam02"), (False, True)):
        before, after = (scene.render(view, 0.4, blurred) for scene in (filmed_scene, loaded))
        np.testing.assert_array_equal(before.colour, after.colour)
    assert identity(loaded) == identity(filmed_scene)
    assert loaded.recordings["cam02"].lens == filmed_scene.recordings["cam02"].lens
    assert loaded.errors == {"cam01": (33, 0.04)}
    assert sorted(file.suffix for file in tmp_path.iterdir()) == [".json", ".safetensors"]


HARMS = {
    "shorter": lambda x: x[1:],
    "doubled": lambda x: torch.cat([x, x], dim=-1),
    "negative": lambda x: -x - 1,
    "huge": lambda x: x + 100 if x.dtype != torch.float32 else x * torch.nan,
    "wide": lambda x: x.double(),
    "empty": lambda x: x[:0],
}


@pytest.mark.parametrize("harm", HARMS)
def test_any_wrong_tensor_is_named_or_harmless(filmed_scene, tmp_path, harm):
    """A file with the right checksums can still hold anything, and the kernels check no bounds."""
    filmed_scene.save(tmp_path / "whole")
    index = json.loads((tmp_path / "whole/scene.json").read_text())
    tensors, refused = load_file(tmp_path / "whole" / index["tensors"]), []
    del index["check"]
    for name in (n for n in tensors if tensors[n].ndim and not re.search("objects.0|cam0[02]", n)):
        content = save(tensors | {name: HARMS[harm](tensors[name]).contiguous()})
        index["tensors"] = f"fields-{hashlib.sha256(content).hexdigest()[:16]}.safetensors"
        (tmp_path / index["tensors"]).write_bytes(content)
        (tmp_path / "scene.json").write_text(json.dumps(index))
        try:
            scene = Scene.load(tmp_path)
        except Blur3dError as error:
            refused += [name] * ("scene.json is damaged" in str(error))
        else:
            assert scene.render("cam01", 0.4, blurred=True).colour.shape == (48, 64, 3)
    assert "objects.1.links" in refused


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
        ({"version": 4}, "upgrade blur3d"),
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


@pytest.fixture(scope="module")
def format_1():
    """It has a bent object, a lamp, a remainder and a trained kernel. Never write it anew."""
    return Scene.load(Path(__file__).parent / "format_1")


def test_a_scene_of_format_1_looks_as_its_voxels_did_but_for_smoother_outlines(format_1):
    pictures = np.hstack(
        [format_1.render("cam00", 0.35, blurred).colour for blurred in (False, True)]
    )
    expected = read_image(Path(__file__).parent / "format_1/expected.png").pixels
    empty = replace(format_1, movers=replace(format_1.movers, bodies=(), scraps=()))
    still = np.abs(np.tile(empty.render("cam00", 0.35).colour, (1, 2, 1)) - expected.astype(int))
    away = ~ndimage.binary_dilation(still.max(axis=-1) > 2, iterations=3)
    assert away.mean() > 0.6
    assert np.abs(pictures.astype(int) - expected)[away].max() <= 2
    inside = ndimage.binary_erosion(red(expected), iterations=2)
    assert psnr(pictures[inside], expected[inside]) > 30
    assert psnr(pictures, expected) > 27
    assert (len(format_1.movers.scraps), format_1.movers.blur.name) == (1, "kernel")


def test_a_scene_of_format_1_moves_as_it_did(format_1):
    """The numbers are those of blur3d 0.3."""
    (body,) = format_1.objects
    points = np.array([[2, -2, 2], [-3, 1, 0], [0, 3, -2], [1, -1, -3], [-2, -2, 1]])
    np.testing.assert_allclose(body.position(0.37), (10.430057, -29.179458, -16.268262), atol=1e-4)
    np.testing.assert_allclose(body.velocity(0.37), (-17.427485, -21.562774, 51.22039), atol=1e-3)
    np.testing.assert_allclose(body.pose(0.37)[0, :3], (-0.7193, -0.484487, -0.497875), atol=1e-5)
    bent = np.array(
        [
            [9.23, -32.04, -15.21],
            [11.91, -28.25, -18.56],
            [9.6, -25.57, -16.77],
            [11.7, -28.04, -13.73],
            [12.27, -31.55, -17.6],
        ]
    )
    unbent = points @ body.pose(0.37)[:3, :3].T + body.position(0.37)
    miss, bend = (
        np.linalg.norm(x - bent, axis=1).mean() for x in (body.place(points, 0.37), unbent)
    )
    assert miss < 0.12 < bend / 2  # A pixel is 0.57.


def test_a_scene_of_format_2_looks_as_it_did_and_is_saved_whole(tmp_path):
    """Release 0.4.1 wrote it, with a voxel grid for its static field. Never write it anew."""
    old = Scene.load(folder := Path(__file__).parent / "format_2")
    old.save(tmp_path)
    for scene in old, Scene.load(tmp_path):
        pictures = np.hstack([scene.render("cam00", 0.35, on).colour for on in (False, True)])
        assert np.abs(pictures.astype(int) - read_image(folder / "expected.png").pixels).max() <= 2
        assert identity(scene) == json.loads((folder / "scene.json").read_text())["check"]
