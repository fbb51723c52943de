import json
from pathlib import Path

import numpy as np
import pytest

import blur3d
from blur3d.augment import Shake
from blur3d.io.images import IMAGE_SUFFIXES, read_image, write_image
from blur3d.jobs.manifest import NAME, read_records


def test_a_measured_path_gives_what_the_library_gives(blur, scene):
    assert blur("in/a.png", "out.png", "--trajectory", "path.txt", "--depth-scale", 1000) == (0, "")
    depth = np.floor(1000 * scene.depth) / 1000
    expected = blur3d.blur(scene.image, depth, scene.camera, blur3d.Trajectory.load("path.txt"))
    assert (read_image("out.png").pixels == expected).all()


def test_the_manifest_tells_enough_to_make_a_file_by_hand(blur, scene):
    blur("in", "out", "--level", "L3", "--seed", 4)
    record = next(read_records(Path("out", NAME)))
    draw, camera = Shake(**record["shake"]), blur3d.Camera(**record["camera"])
    expected = blur3d.DepthBlur().apply(draw, scene.image, np.floor(1000 * scene.depth), camera)
    assert (read_image("out/a.png").pixels == expected).all()


def test_results_depend_on_seed_and_name_and_not_on_workers_or_other_files(blur, contents):
    Path("in/notes.txt").write_text("not an image")
    Path("in/._a.png").write_text("litter")
    Path("in/deep/loop").symlink_to("..")
    blur("in", "one", "--workers", 1)
    blur("in", "many", "--workers", 5)
    blur("in", "seeded", "--seed", 1)
    blur("in/a.png", "alone")
    one = contents("one")
    assert one == contents("many")
    assert one.keys() == {"a.png", "b.jpg", "deep/ü c.png", NAME}
    assert (
        one["deep/ü c.png"]
        != one["a.png"]
        == contents("alone")["a.png"]
        != contents("seeded")["a.png"]
    )


def test_one_bad_file_is_reported_and_the_rest_done(blur, contents):
    Path("in/a.png").write_bytes(Path("in/a.png").read_bytes()[:999])
    status, errors = blur("in", "out")
    assert (status, errors.count("\n")) == (1, 1)
    assert "a.png: it is truncated" in errors
    assert contents("out").keys() == {"b.jpg", "deep/ü c.png", NAME}


def test_keep_noise_ground_and_an_output_inside_the_input(blur, scene, contents):
    write_image("in/bonnet.png", np.repeat([0, 255], 12).astype(np.uint8)[:, None].repeat(32, 1))
    options = "--keep", "in/bonnet.png", "--noise", 1e-3, 0, "--depth", "ground", "--drive", 0.1
    assert blur("in", "in/out", *options) == blur("in", "in/out", *options) == (0, "")
    changed = read_image("in/out/a.png").pixels != scene.image
    assert changed[:24].mean() > 0.5 > 0 == changed[24:].sum()
    assert len(contents("in/out")) == 4


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("nowhere", "out"), "nowhere does not exist"),
        (("in/a.png", "in/a.png"), "is an input"),
        (("in/a.png", "in"), "is an input"),
        (("in/a.png", "link/a.png"), "is an input"),
        (("in/a.png", "depth/a.png"), "is an input"),
        (("in/a.png", "in/a.png", "--preview"), "is an input"),
        (("in", "link"), "holds the input"),
        (("in", "depth", "--overwrite"), "holds the input"),
        (("in/deep", "."), "holds the input"),
        (("in", "path.txt"), "is a file"),
        (("in/a.png", "out.xyz"), "image suffix"),
        (("in/a.png", "out.png", "--depth", "tall.npy"), "aspect ratio"),
        (("in/a.png", "out.png", "--depth", "empty.npy"), "no valid depth"),
        (("in/a.png", "out.png", "--depth", "in/deep"), "no depth file"),
        (("in/a.png", "out.png", "--depth", "grund"), "model or ground"),
        (("in/a.png", "out.png", "--depth", "model", "--depth-model", "in"), "--depth ground"),
        (("in/a.png", "out.png", "--trajectory", "path.txt"), "--depth-scale"),
        (
            ("in/a.png", "out.png", "--trajectory", "far.txt", "--depth-scale", 1000),
            "through the scene",
        ),
        (("in", "out", "--trajectory", "path.txt", "--level", "L1"), "--level"),
        (("in", "out", "--camera", "1,2,3"), "fx,fy,cx,cy"),
        (("in", "out", "--rotation", 2), "0 to 1"),
        (("in", "out", "--workers", 0), "--workers"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(blur, contents, arguments, cause):
    if "--depth-model" in arguments:
        pytest.importorskip("transformers")
    Path("link").symlink_to("in")
    Path("far.txt").write_text("0 0 0 -3 0 0 0 1\n1 0 0 3 0 0 0 1\n")
    np.save("tall.npy", np.ones((64, 48)))
    np.save("empty.npy", np.zeros((48, 64)))
    before = contents(".")
    status, errors = blur(*arguments)
    assert (status, errors.count("\n")) == (1, 1)
    assert cause in errors
    assert contents(".") == before


def test_two_depth_files_for_one_image_are_not_chosen_between(blur):
    np.save("depth/a.npy", np.ones((48, 64)))
    assert "keep one" in blur("in/a.png", "out.png")[1]


def test_cityscapes_finds_its_disparity_and_cameras(blur, scene):
    write_image("left/ulm/ulm_1_leftImg8bit.png", np.tile(scene.image[:32], (1, 1, 1)))
    write_image(
        "disparity/ulm/ulm_1_disparity.png", np.full((1024, 2048), 100 * 256 + 1, np.uint16)
    )
    Path("camera/ulm").mkdir(parents=True)
    intrinsic = {"fx": 2000, "fy": 2000, "u0": 1023.5, "v0": 511.5}
    camera = {"intrinsic": intrinsic, "extrinsic": {"baseline": 0.2}}
    Path("camera/ulm/ulm_1_camera.json").write_text(json.dumps(camera))
    assert blur("left", "out", "--depth", "disparity", "--camera", "camera") == (0, "")
    (record,) = read_records(Path("out", NAME))
    assert (record["near"], record["camera"]["fx"]) == (4, 62.5)


def test_the_preview_and_the_demo_draw_their_panels(blur, command):
    assert (
        blur("in", "preview.png", "--preview") == command("demo", "blur", "-o", "demo") == (0, "")
    )
    assert read_image("preview.png").pixels.shape[1] == 2160
    sheet = read_image("demo/blur/comparison.png").pixels.astype(float)
    sharpness = [np.abs(np.diff(panel, axis=1)).mean() for panel in np.hsplit(sheet[600:], 3)]
    assert sharpness[0] > 1.1 * sharpness[1] > 1.2 * sharpness[2]


def test_every_ordinary_file_keeps_its_kind(command, data):
    assert command("blur", data / "formats", "-o", "out", "--depth", "ground") == (0, "")
    files = [file for file in (data / "formats").rglob("*") if file.suffix in IMAGE_SUFFIXES]
    assert len(files) > 50
    for file in files:
        sharp, out = read_image(file), read_image("out" / file.relative_to(data / "formats"))
        assert (out.pixels.shape, out.pixels.dtype) == (sharp.pixels.shape, sharp.pixels.dtype)
        assert (out.icc_profile, out.png_chunks) == (sharp.icc_profile, sharp.png_chunks)
        assert out.pixels.mean() == pytest.approx(sharp.pixels.mean(), rel=0.1)


@pytest.mark.parametrize(
    ("image", "depth", "options"),
    [
        ("nyu/rgb", "nyu/depth", ("--depth-scale", 1000)),
        ("arkit/image.jpg", "arkit/depth.png", ("--depth-scale", 1000)),
        ("kitti_sparse/image.png", "kitti_sparse/depth.png", ("--depth-scale", 256)),
        ("middlebury/Pipes/im0.png", "middlebury/Pipes/disp0GT.pfm", ()),
    ],
)
def test_real_depth_is_read_in_metres(command, data, image, depth, options):
    assert (
        command(
            "blur", data / "rgbd" / image, "-o", "out", "--depth", data / "rgbd" / depth, *options
        )[0]
        == 0
    )
    (manifest,) = Path("out").glob(f"*{NAME}")
    assert 0.3 < next(read_records(manifest))["near"] < 8
