"""Captures as people name and photograph them, and as each tool describes them."""

import json
import shutil
import unicodedata

import numpy as np
import pytest
from PIL import ExifTags, Image
from scipy.spatial.transform import Rotation

from blur3d.deblur.capture import load_capture
from blur3d.errors import Blur3dError
from blur3d.geometry.distortion import Distortion
from blur3d.io.outputs import guard

POSES = {
    "colmap": lambda studio, pattern: studio.colmap(pattern),
    "transforms": lambda studio, pattern: studio.transforms(pattern),
    "llff": lambda studio, pattern: studio.llff(),
}


def assert_posed_rightly(studio, frames=4):
    capture = load_capture(studio.root)
    assert (len(capture.views), capture.frame_count, capture.unregistered) == (3, frames, ())
    for view in capture.views:
        pose = studio.poses[studio.shown(view)[0][0]]
        np.testing.assert_allclose(view.world_from_camera, pose, atol=1e-9)
    return capture


@pytest.mark.parametrize("poses", ["colmap", "transforms"])
@pytest.mark.parametrize(
    ("listed", "filmed"),
    [
        (("left camera", "left camera 2", "100% top"),) * 2,
        (("cam1", "cam2", "overhead"),) * 2,
        (("cam01", "cam02", "cam10"), ("Cam 1", "CAM_2", "cam10")),
        (("büro", "b", "c"), (unicodedata.normalize("NFD", "Büro"), "b", "c")),
    ],
)
def test_names_as_people_give_them(studio, poses, listed, filmed):
    studio.names = listed
    POSES[poses](studio, "{name}.jpg")
    studio.names = filmed
    studio.videos(folder="Videos")
    studio.image("calibration/board.png", studio.frame(0, 0))
    assert_posed_rightly(studio)


@pytest.mark.parametrize("poses", POSES)
@pytest.mark.parametrize(
    ("names", "pattern"),
    [
        (("left", "middle", "right"), "Images/{name}_{frame:02}.PNG"),
        (("left", "middle", "right"), "{name} ({frame}).png"),
        (("cam0", "cam1", "cam2"), "{frame:04}/{name}.png"),
    ],
)
def test_frames_as_people_name_them(studio, poses, names, pattern):
    studio.names = names
    studio.images(pattern)
    POSES[poses](studio, "{name}.png")
    assert_posed_rightly(studio)


@pytest.mark.parametrize("poses", POSES)
def test_photographs_beside_other_tools_folders(studio, poses):
    studio.names, studio.frames = ("IMG 1", "IMG 2", "IMG 3"), 1
    for folder in "images", "images_480x360", "images_16", "depths", "masks_2":
        studio.images(folder + "/{name}.PNG")
    POSES[poses](studio, "{name}.jpg")
    assert assert_posed_rightly(studio, frames=1).views[0].clip.path.parent.name == "images"
    shutil.rmtree(studio.root / "images")
    assert_posed_rightly(studio, frames=1)


@pytest.mark.parametrize("poses", POSES)
def test_one_photograph_from_each_camera(studio, poses):
    studio.frames = 1
    studio.images("images/take_{name}a.png")
    POSES[poses](studio, "take_{name}a.png")
    assert_posed_rightly(studio, frames=1)


@pytest.mark.parametrize("poses", POSES)
def test_stereo_photographs_are_not_two_clips(studio, poses):
    studio.names, studio.frames = ("left_1", "left_2", "right_1", "right_2"), 1
    studio.poses = np.concatenate([studio.poses, [np.eye(4)]])
    studio.images("images/{name}.png")
    studio.colmap(cameras=range(4)) if poses == "colmap" else POSES[poses](studio, "{name}.png")
    assert tuple(view.name for view in load_capture(studio.root).views) == studio.names


def test_an_earlier_output_is_no_camera_and_a_second_video_is_not_chosen(studio):
    studio.llff()
    studio.videos()
    with guard(studio.root / "cam00_sharp.mp4", job="restore") as writing:
        shutil.copy(studio.root / "cam00.mp4", writing.drafts[0])
    assert_posed_rightly(studio)
    shutil.copy(studio.root / "cam00.mp4", studio.root / "cam00.mov")
    with pytest.raises(Blur3dError, match="keep one"):
        load_capture(studio.root)


@pytest.mark.parametrize("poses", ["colmap", "transforms"])
@pytest.mark.parametrize("orientation", [3, 6, 8])
def test_photographs_turned_by_exif(studio, poses, orientation):
    """A spot that the lens put into the stored pixels lies where the upright camera projects it."""
    point, terms = np.array([0.3, -0.2, 1]), {"k1": 0.3, "k2": 0, "p1": 0.05, "p2": -0.03}
    bent = Distortion("OPENCV", tuple(terms.values())).apply(point[None])[0] * (70, 75) + (29, 26)
    distances = np.square(np.indices((48, 64))[::-1].transpose(1, 2, 0) - bent).sum(-1)
    spot, exif = Image.fromarray(np.uint8(255 * np.exp(-distances / 3))), Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    for name in studio.names:
        spot.save(studio.root / f"{name}.png", exif=exif)
    if poses == "colmap":
        studio.colmap(lens="OPENCV 64 48 70 75 29.5 26.5 0.3 0 0.05 -0.03")
    else:
        studio.transforms("{name}.png", fl_y=75, cx=29.5, cy=26.5, w=None, h=None, **terms)
    view = load_capture(studio.root).views[1]
    weights = next(view.frames())[..., 0]
    assert weights.shape == ((48, 64) if orientation == 3 else (64, 48))
    seen = np.linalg.inv(view.world_from_camera) @ studio.poses[1] @ [*point, 1]
    centre = (np.indices(weights.shape)[::-1] * weights).sum((1, 2)) / weights.sum()
    assert centre == pytest.approx(view.camera.project(seen[:3]), abs=0.1)


@pytest.mark.parametrize("listed", [False, True])
def test_nerfstudios_k4_multiplies_the_eighth_power(studio, listed):
    studio.videos()
    studio.transforms(**{"distortion_params": [0, 0, 0, 0.05, 0, 0]} if listed else {"k4": 0.05})
    bent = load_capture(studio.root).views[0].lens.distortion.apply(np.array([[0.5, 0, 1]]))
    assert bent[0] == pytest.approx([0.5 * (1 + 0.05 * 0.5**8), 0])


@pytest.mark.parametrize(
    ("lens", "cause"),
    [
        ("EQUIRECTANGULAR 64 48 64 48", "sparse"),
        ("PINHOLE 64 48 70,5 70 32 24", "cameras.txt, line 2"),
        ("PINHOLE 64 48 0 70 32 24", "not above 0"),
        ("PINHOLE 64 48 1.1 1.5 0.5 0.5", "no camera of a 64×48 image"),
    ],
)
def test_colmap_lenses_that_cannot_be_used(studio, lens, cause):
    studio.videos()
    studio.colmap(lens=lens)
    with pytest.raises(Blur3dError, match=cause):
        load_capture(studio.root)


@pytest.mark.parametrize(
    ("shifts", "turns", "moves"),
    [
        ([0, 0.01, -0.01, 0], [0, 0.002, 0, 0], False),
        ([0, 0, 9, 0], [0, 0, 1, 0], False),
        ([0, 0.3, 0.6, 0.9], [0] * 4, True),
        ([0] * 4, [0, 0.05, 0.1, 0.15], True),
    ],
    ids=["noise", "one misregistered", "walks", "pans"],
)
def test_a_colmap_camera_that_moves(studio, shifts, turns, moves):
    studio.images("{name}/{frame}.png")
    poses = studio.poses[[0, 1, 2, 2, 2, 2]]
    poses[2:, 0, 3] += shifts
    poses[2:, :3, :3] @= Rotation.from_rotvec(np.outer(turns, [0, 1, 0])).as_matrix()
    studio.poses, studio.names = poses, ("cam00/0", "cam01/0", *(f"cam04/{n}" for n in range(4)))
    studio.colmap(cameras=range(6))
    if moves:
        with pytest.raises(Blur3dError, match="cam04 different poses"):
            load_capture(studio.root)
    else:
        assert load_capture(studio.root).view("cam04").world_from_camera == pytest.approx(poses[2])


@pytest.mark.parametrize("form", ["split files", "beside the whole", "nerfstudio's list"])
def test_test_views_are_held_out(studio, form):
    studio.videos()
    studio.transforms(test_filenames=["./cam01.mp4"] if form == "nerfstudio's list" else None)
    whole = json.loads((file := studio.root / "transforms.json").read_text())
    if form != "nerfstudio's list":
        for split, frames in ("train", whole["frames"][::2]), ("test", whole["frames"][1:2]):
            file.with_stem(f"transforms_{split}").write_text(json.dumps(whole | {"frames": frames}))
    if form == "split files":
        file.unlink()
    assert assert_posed_rightly(studio).held_out == ("cam01",)


def test_a_declared_size_of_poses_is_not_believed(studio):
    with (studio.root / "poses_bounds.npy").open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**10, 17)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(Blur3dError, match="not a NumPy array"):
        load_capture(studio.root)
