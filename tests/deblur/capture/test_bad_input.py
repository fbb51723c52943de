"""Every mistake is one line that names the file and the cause, before any frame is fitted."""

import numpy as np
import pytest

from blur3d.deblur.capture import load, load_capture
from blur3d.errors import Blur3dError


def refusal(studio, **options):
    with pytest.raises(Blur3dError) as caught:
        load_capture(studio.root, **options)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def times(columns, factor):
    def edit(rows):
        rows[1, columns] *= factor
        return rows

    return edit


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda rows: rows[:2], "2 poses but"),
        (lambda rows: rows[[0, 1, 2, 2]], "4 poses but"),
        (lambda rows: rows[:, :12], "17 numbers"),
        (lambda rows: rows[[0, 0, 0]], "all cameras in one place"),
        (lambda rows: rows[[0] * 1001], "at most 1000"),
        (lambda rows: rows.astype(object), "not a NumPy array"),
        (times([0, 5, 10], 1.05), "not rigid: it stretches"),
        (times([0, 5, 10], -1), "not rigid: it is a mirror"),
        (times([3], np.nan), "not finite"),
        (times([14], 0), "focal length"),
    ],
)
def test_poses_bounds(studio, edit, cause):
    studio.videos()
    studio.llff(edit)
    assert cause in refusal(studio)
    assert "poses_bounds.npy" in refusal(studio)


def test_one_camera(studio):
    studio.video(0)
    studio.llff(lambda rows: rows[:1])
    assert "one camera only" in refusal(studio)


def test_rows_in_an_unknown_order(studio):
    studio.names = ("cam1", "cam2", "cam10")
    studio.videos()
    studio.llff()
    assert "cam2 before cam10" in refusal(studio)


def test_no_poses_or_no_folder(studio):
    studio.videos()
    assert "no camera poses" in refusal(studio)
    studio.root /= "cam00.mp4"
    assert "is one file" in refusal(studio)
    studio.root = studio.root.with_name("absent")
    assert "does not exist" in refusal(studio)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"frames": 3}, "looks truncated"),
        ({"size": (48, 64)}, "has been turned"),
        ({"size": (64, 36)}, "cropped"),
    ],
)
def test_one_odd_video(studio, options, cause):
    studio.frames = 10
    studio.llff()
    studio.videos()
    studio.video(1, **options)
    assert cause in refusal(studio)
    assert "cam01.mp4" in refusal(studio)


def test_truncated_video(studio):
    studio.llff()
    studio.videos()
    video = studio.root / "cam04.mp4"
    video.write_bytes(video.read_bytes()[:900])
    assert "cam04.mp4 is truncated" in refusal(studio)


def test_a_hole_in_a_frame_folder(studio):
    studio.llff()
    studio.images("{name}/{frame}.png")
    (studio.root / "cam01/2.png").unlink()
    assert "cam01/1.png is missing" in refusal(studio).replace("\\", "/")


@pytest.mark.parametrize(
    "options",
    [
        {"frames": "9:"},
        {"frames": "3"},
        {"frames": "::0"},
        {"frames": "a:b"},
        {"scale": 2},
        {"scale": 0.1},
        {"scale": np.nan},
        {"fps": 0},
    ],
)
def test_options(studio, options):
    studio.llff()
    studio.videos()
    assert f"--{next(iter(options))}" in refusal(studio, **options)


def test_too_many_pixels_names_a_scale_that_fits(studio, monkeypatch):
    monkeypatch.setattr(load, "MAX_PIXELS", 32 * 24)
    studio.llff()
    studio.videos()
    assert "--scale 0.5 " in refusal(studio)
    assert load_capture(studio.root, scale=0.5).views[0].width == 32


def second(**changes):
    return lambda document: document["frames"][1].update(changes)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda document: document.pop("frames"), 'no list of "frames"'),
        (second(transform_matrix=[1, 2, 3]), "4 rows of 4"),
        (second(transform_matrix=np.diag([2.0, 2, 2, 1]).tolist()), "not rigid"),
        (second(transform_matrix=[*np.eye(4)[:3].tolist(), [1, 2, 3, 1]]), "transposed"),
        (second(file_path=None), "file_path"),
        (second(fl_x="wide"), "make it a number"),
        (second(fl_x=None, fl_y=None), "no focal length"),
        (second(camera_angle_x=60), "radians"),
        (second(camera_model="EQUIRECTANGULAR"), "EQUIRECTANGULAR"),
        (second(mask_path="gone.png"), "gone.png"),
    ],
)
def test_transforms(studio, edit, cause):
    studio.videos()
    studio.transforms(edit=edit)
    assert cause in refusal(studio)
    assert "transforms.json" in refusal(studio)


def test_one_moving_camera(studio):
    def clock(document):
        for index, frame in enumerate(document["frames"]):
            frame["time"] = index / 2

    studio.frames = 1
    studio.images("{name}.png")
    studio.transforms("{name}.png", edit=clock)
    assert "cameras move" in refusal(studio)


def test_a_gap_in_time(studio):
    studio.frames = 6
    studio.images("{name}/{frame}.png")
    studio.transforms("{name}/{frame}.png", True, edit=lambda document: document["frames"].pop(7))
    assert "gap in time at cam01/3.png" in refusal(studio)


def test_colmap_of_other_images(studio):
    studio.videos()
    studio.names = ("IMG_1", "IMG_2", "IMG_3")
    studio.colmap()
    assert "name each clip after its image" in refusal(studio)


@pytest.mark.parametrize("name", ["cameras.txt", "images.txt"])
def test_damaged_colmap(studio, name):
    studio.videos()
    (studio.colmap() / name).write_text("1 nonsense\n\n")
    assert "sparse" in refusal(studio)
