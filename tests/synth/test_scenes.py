"""Moving objects and lamps, and the figures against the path tracer."""

import json

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blur3d import Blur3dError, Camera, Trajectory, blur
from blur3d.colour import to_linear, to_srgb
from blur3d.io.calibration import read_calibration
from blur3d.io.depth import read_depth
from blur3d.io.images import read_image
from blur3d.io.labels import read_instances
from blur3d.synth.exposure import Encoding
from blur3d.synth.lamps import find_lamps

CAMERA = Camera(100, 100, 40, 30)
PAN = Trajectory(np.zeros((2, 3)), [[0, -0.02, 0], [0, 0.02, 0]])
LENS = Camera(1000, 1000, 160, 120)


def street(shift):
    """A box at 2 m, moved to the right, before a wall and behind a pole."""
    light, depth = np.full((60, 80), 0.1), np.full((60, 80), 9.0)
    light[20:40, 30 + shift : 50 + shift], depth[20:40, 30 + shift : 50 + shift] = 0.8, 2
    light[:, 38:42], depth[:, 38:42] = 0.3, 1
    return light, depth


def test_a_moving_box_covers_the_wall_and_passes_behind_a_pole():
    light, depth = street(0)
    expected = to_srgb(np.mean([street(shift)[0] for shift in range(-4, 5)], axis=0))
    instances, flow = np.uint8(depth == 2), np.dstack([8 * (depth == 2), 0 * depth])
    for moving in {"instances": instances, "travel": {"1": [0.16, 0, 0]}}, {"flow": flow}:
        out = blur(to_srgb(light), depth, CAMERA, None, samples=9, **moving)
        assert np.abs(out - expected).max() < 0.5 / 255


def test_what_travels_with_the_camera_stays_sharp(scene):
    instances, path = np.uint8(scene.depth == 1), Trajectory([[-0.02, 0, 0], [0.02, 0, 0]])
    out = blur(*scene, path, instances=instances, travel={1: (0.04, 0, 0)}).astype(int)
    assert (
        np.abs(out - scene.image)[14:34, 20:44].max() <= 1 < np.abs(out - scene.image)[40:].mean()
    )


def test_without_depth_what_moves_is_in_front_and_the_rest_is_untouched(scene):
    image, flow = np.tile(scene.image, (2, 3, 1)) // 4, np.zeros((2, 96, 192))
    image[20:30, 20:30], flow[1, 20:30, 20:30] = 240, 12
    out = blur(image, None, scene.camera, None, flow=flow)
    assert out[16:20, 22:28].min() > 100
    assert (out[:, 32:] == image[:, 32:]).all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"instances": np.ones((48, 64))}, "with their travel"),
        ({"instances": np.ones((48, 64)), "travel": {2: [0, 0, 0]}}, "object 2"),
        ({"instances": np.ones((48, 64)), "travel": {1: [1, 0]}}, "x, y and z"),
        ({"instances": np.ones((48, 64)), "travel": {1: [0, 0, 500]}}, "same unit"),
        ({"instances": np.ones((4, 4)), "travel": {1: [0, 0, 0]}}, "instance map"),
        (
            {"instances": np.ones((48, 64)), "travel": {1: [0, 0, 0]}, "depth": None},
            "depth is missing",
        ),
        ({"flow": np.ones((24, 32, 2))}, "48×64×2"),
        ({"flow": np.full((48, 64, 2), np.nan)}, "unknown"),
        ({"flow": np.ones((48, 64, 2)), "model": "paper"}, "physical"),
    ],
)
def test_mistakes_are_named(scene, options, cause):
    with pytest.raises(Blur3dError, match=cause):
        blur(**(scene._asdict() | {"path": None} | options))


def added_light(image, **options):
    out = blur(image, None, LENS, PAN, **options)
    return to_linear(out / 255).sum() / to_linear(image / 255).sum()


@pytest.mark.parametrize("channels", [(), (3,)])
def test_a_lamp_leaves_a_bright_trail(channels):
    image = cv2.circle(np.zeros((240, 320, *channels), np.uint8), (160, 120), 3, (255,) * 3, -1)
    assert added_light(image) == pytest.approx(4, rel=0.03)
    assert added_light(image, lamps=False) == pytest.approx(1, rel=0.03)
    assert (blur(image, None, LENS, None) == image).all()


@pytest.mark.parametrize("kind", ["wall", "specks", "cut", "print", "line", "paint"])
def test_white_things_do_not_glow(kind):
    image, rng = np.full((240, 320, 3), 20, np.uint8), np.random.default_rng(0)
    if kind == "wall":
        image[60:180, 100:220] = 255
    elif kind == "specks":
        image[60:180, 100:220] = (
            np.where(rng.random((30, 30, 1)) < 0.1, 255, 240).repeat(4, 0).repeat(4, 1)
        )
    elif kind == "cut":
        image[:8, 150:160] = 255
    elif kind == "print":
        image[20:220, 20:300] = np.tile(
            np.pad(np.full((5, 5, 3), 255), [(0, 5), (0, 5), (0, 0)]), (20, 28, 1)
        )
    elif kind == "line":
        image[40:200, 160:163] = 255
    else:
        image[116:124, 156:164] = 255, 30, 30
    assert (blur(image, None, LENS, PAN) == blur(image, None, LENS, PAN, lamps=False)).all()


@pytest.mark.parametrize(("name", "least"), [("rolling", 43), ("traffic", 36), ("lamps", 37.25)])
def test_against_the_path_tracer(data, name, least):
    folder, options, border = data / "shake" / name, {}, 16
    depth = read_depth(folder / "depth.png", 256).values
    if name == "rolling":
        path = Trajectory.load(folder / "imu.csv", 1 / 60, 100, readout=0.028)
        depth, border = None, 32
    else:
        path = Trajectory.load(folder / "path.txt")
    if name == "traffic":
        options["instances"] = read_instances(folder / "instances.png")
        options["travel"] = json.loads((folder / "travel.json").read_text())
    sharp, truth = (read_image(folder / f"{file}.png").pixels for file in ("sharp", "blurred"))
    out = blur(sharp, depth, read_calibration(folder / "camera.json").camera, path, **options)
    error = (out - 1.0 * truth)[border:-border, border:-border]
    assert 10 * np.log10(255**2 / np.mean(error**2)) >= least


def glows(image):
    return (blur(image, None, LENS, PAN) != blur(image, None, LENS, PAN, lamps=False)).any()


@given(st.integers(60, 225), st.floats(0, np.pi), st.integers(2, 4), st.integers(0, 99))
def test_a_dash_of_paint_does_not_glow_on_any_road_at_any_slant(road, slant, width, seed):
    image = np.random.default_rng(seed).normal(road, 5, (240, 320)).astype(np.uint8)
    dx, dy = (2.5 * width * np.array([np.cos(slant), np.sin(slant)])).round().astype(int)
    assert not glows(cv2.line(image, (160 - dx, 120 - dy), (160 + dx, 120 + dy), 255, width))


@pytest.mark.parametrize(
    ("ground", "white_rows", "halo", "is_lamp"),
    [(185, 0, 0, False), (70, 60, 0, False), (70, 0, 0, True), (15, 8, 180, True)],
    ids=["on sunlit ground", "under a white sky", "at dusk", "at night, with glare and a halo"],
)
def test_a_round_spot_is_a_lamp_unless_daylight_explains_it(ground, white_rows, halo, is_lamp):
    image = cv2.circle(np.full((240, 320), ground, np.uint8), (160, 120), 15, halo or ground, -1)
    image[:white_rows] = 255
    assert glows(cv2.circle(image, (160, 120), 4, 255, -1)) == is_lamp


@pytest.mark.parametrize("pattern", ["camvid/test/*.jpg", "kitti/*/*/image_02/data/*"])
def test_daylight_streets_have_next_to_no_lamps(data, pattern):
    images = [read_image(file).pixels for file in sorted(data.glob(pattern))[::12]]
    now, once = (
        np.mean([bool(find_lamps(image, Encoding(255, True, False), by_day)) for image in images])
        for by_day in (False, True)
    )
    assert now < 0.06 < 0.3 < once
