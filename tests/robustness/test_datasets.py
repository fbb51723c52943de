import shutil

import numpy as np
import pytest
from PIL import Image

from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera
from blur3d.robustness.datasets import open_dataset
from blur3d.robustness.datasets.base import IGNORE
from blur3d.robustness.datasets.kitti import project_scan
from blur3d.robustness.datasets.pairs import find_pairs
from blur3d.robustness.datasets.survey import survey
from blur3d.robustness.priors import FARTHEST_M, label_depth


def check(root, split="train"):
    return survey(open_dataset(root), split, show=False)


def test_both_folder_layouts_give_the_same_frames(streets):
    before = check(streets)
    for kind in ("images", "labels"):
        (streets / "train").mkdir(exist_ok=True)
        (streets / kind / "train").rename(streets / "train" / kind)
        shutil.rmtree(streets / kind)
    after = check(streets)
    assert len(after.frames) == 4
    assert after.class_pixels.sum() == 4 * (160 * 96 - 9)
    assert (after.class_pixels == before.class_pixels).all()


@pytest.mark.parametrize("mode", ["P", "RGB", "RGBA", "LA", "I;16"])
def test_labels_read_the_same_however_they_were_saved(streets, mode):
    dataset = open_dataset(streets)
    frame = dataset.frames("train")[0]
    labels = dataset.truth(frame)
    image = Image.fromarray(labels)
    if mode == "P":
        image.putpalette(np.random.default_rng(0).bytes(768))
    image.convert(mode).save(frame.truth)
    assert (dataset.truth(frame) == labels).all()


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffsky\r\nroad\r\ncar\r\ntree",
        "sky\rroad\rcar\rtree\r",
        " sky \nroad\t\ncar\ntree\n\n\n",
    ],
)
def test_class_lists_as_editors_save_them(streets, text):
    (streets / "classes.txt").write_bytes(text.encode())
    assert open_dataset(streets).classes == ("sky", "road", "car", "tree")


def relabel(value, shape=(96, 160)):
    return lambda path: Image.fromarray(np.full(shape, value, np.uint8)).save(path)


def truncate(path):
    path.write_bytes(path.read_bytes()[:101])


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("labels/train/2.png", lambda path: path.unlink(), r"labels/train/2\.\* is missing"),
        ("images/train/2.png", lambda path: path.unlink(), r"images/train/2\.\* is missing"),
        ("labels/train/2.png", relabel(4), r"2\.png holds the label 4"),
        ("labels/train/2.png", relabel((1, 2, 3), (96, 160, 3)), r"2\.png holds colours"),
        ("labels/train/2.png", relabel(1, (48, 80)), r"2\.png is 80×48"),
        ("labels/train/2.png", truncate, r"labels/train/2\.png"),
        ("images/train/2.png", truncate, r"images/train/2\.png"),
        ("images/train/2.jpg", relabel(0), "share a name"),
        ("classes.txt", lambda path: path.write_text("sky\n\nroad"), "line 2"),
    ],
)
def test_a_bad_file_is_named(streets, name, damage, message):
    damage(streets / name)
    with pytest.raises(Blur3dError, match=message):
        check(streets)


def test_hidden_files_are_passed_over_and_the_digest_follows_the_content(streets):
    before = check(streets).digest
    (streets / "images/train/._0.png").write_bytes(b"resource fork")
    assert check(streets).digest == before
    relabel(1)(streets / "labels/train/0.png")
    assert check(streets).digest != before


def test_unknown_layout_and_wrong_task(tmp_path, kitti):
    with pytest.raises(Blur3dError, match="no known layout"):
        open_dataset(tmp_path)
    with pytest.raises(Blur3dError, match="KITTI, for depth"):
        open_dataset(kitti, "segmentation")


def test_cityscapes_has_the_official_train_ids(cityscapes):
    from cityscapesscripts.helpers.labels import id2label, trainId2label

    dataset = open_dataset(cityscapes)
    frame = dataset.frames("test")[-1]
    ids = np.asarray(Image.open(frame.truth))
    assert len(np.unique(ids)) == 34
    assert (dataset.truth(frame) == np.vectorize(lambda id_: id2label[id_].trainId)(ids)).all()
    assert dataset.classes == tuple(trainId2label[index].name for index in range(19))


def test_cityscapes_camera_and_stereo_depth(cityscapes):
    dataset = open_dataset(cityscapes)
    frame = dataset.frames("train")[0]
    assert dataset.camera(frame, 64, 32) == Camera(62.5, 65.625, 31.5, 15.5)
    assert dataset.sensor_depth(frame)[0, :3] == pytest.approx([0, np.inf, 2000 * 0.2 / 4])


@pytest.mark.parametrize("kind", ["leftImg8bit", "gtFine", "camera"])
def test_cityscapes_names_a_missing_file(cityscapes, kind):
    missing = next((cityscapes / kind / "val").rglob("*000002*"))
    missing.unlink()
    with pytest.raises(Blur3dError, match=missing.name):
        check(cityscapes, "test")


def test_lidar_projection_counts_from_one_and_keeps_the_nearest_point():
    projection = np.array([[10, -20, 0, 0], [5, 0, -20, 0], [1, 0, 0, -0.5]])
    points = np.array([[200, 0, 0], [100, 0, 0], [300, 0, 0], [-50, 0, 0], [0.2, 0, 0], [9, 90, 0]])
    depth = project_scan(points.astype(float), projection, 20, 10)
    assert np.argwhere(depth).tolist() == [[4, 9]]
    assert depth[4, 9] == 100


def test_kitti_ground_truth_lies_on_the_floor(kitti):
    dataset = open_dataset(kitti)
    depth = dataset.truth(dataset.frames("test")[0])
    rows = np.nonzero(depth)[0]
    assert len(rows) > 500
    assert abs(40 + 150 * 1.5 / depth[depth > 0] - 1 - rows).max() <= 0.501


def test_kitti_lists_as_editors_save_them(kitti):
    frames = check(kitti).frames
    assert [path.stem[-1] for path in frames[0].neighbours] == ["0", "2"]
    lines = [f"day\\drive_sync\t{index:010d}  l " for index in (1, 2, 3, 4)]
    (kitti / "train_files.txt").write_bytes(("\ufeff" + "\r\n\r\n".join(lines)).encode())
    assert check(kitti).frames == frames


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("day/drive_sync 5 l", "0000000006.png is missing"),
        ("day/drive_sync 2 r", "image_03"),
        ("day/drive_sync two l", "line 1"),
        ("../drive_sync 2 l", "line 1"),
    ],
)
def test_kitti_names_what_a_list_lacks(kitti, line, message):
    (kitti / "train_files.txt").write_text(line)
    with pytest.raises(Blur3dError, match=message):
        check(kitti)


@pytest.mark.parametrize(
    "name", ["day/drive_sync/velodyne_points/data/0000000005.bin", "day/calib_cam_to_cam.txt"]
)
def test_kitti_names_a_truncated_file(kitti, name):
    truncate(kitti / name)
    with pytest.raises(Blur3dError, match=name):
        check(kitti, "test")


def test_gopro_and_reds_pairs(gopro, tmp_path):
    assert [pair.name for pair in find_pairs(gopro)] == [f"test/clip{n}/blur/1.png" for n in (0, 1)]
    for split in ("train", "val"):
        for kind in ("blur", "sharp"):
            shutil.copytree(
                gopro / "test/clip0" / kind, tmp_path / f"reds/{split}/{split}_{kind}/0"
            )
    (pair,) = find_pairs(tmp_path / "reds")
    assert pair.sharp == tmp_path / "reds/val/val_sharp/0/1.png"
    pair.sharp.unlink()
    with pytest.raises(Blur3dError, match="val_sharp/0/1"):
        find_pairs(tmp_path / "reds")


def test_real_data(data):
    camvid = open_dataset(data / "camvid")
    assert [len(camvid.frames(split)) for split in ("train", "val", "test")] == [367, 101, 233]
    assert set(np.unique(camvid.truth(camvid.frames("test")[0]))) <= {*range(11), IGNORE}
    kitti = open_dataset(data / "kitti")
    frame = kitti.frames("test")[0]
    road = kitti.truth(frame)[340:, 550:680]
    camera = kitti.camera(frame, 1242, 375)
    heights = (340 + np.nonzero(road)[0] - camera.cy) / camera.fy * road[road > 0]
    assert np.median(heights) == pytest.approx(kitti.camera_height_m, abs=0.15)
    assert len(find_pairs(data / "gopro")) == 2


def test_label_depth_stands_things_on_the_ground():
    labels = np.zeros((100, 60), np.uint8)
    labels[50:] = 1
    labels[30:80, 10:20] = 2
    labels[20:30, 10:20] = 3  # A sign on that pole.
    labels[40:60, 40:50] = 2
    labels[60, 40:50] = IGNORE
    labels[2, 55] = 1  # A stray pixel of road must not move the horizon.
    depth = label_depth(labels, ["Sky", "Road", "Pole", "Sign"], fy=100, camera_height_m=1.5)

    def plane(row):
        return 1 / (1 / FARTHEST_M + (row - 50) / 150)

    assert depth[50:, 0] == pytest.approx(plane(np.arange(50, 100)))
    assert depth[20:80, 10:20] == pytest.approx(plane(79))
    assert depth[40:60, 42:48] == pytest.approx(plane(59.5), rel=0.05)
    assert (depth[:20, :50] == np.inf).all()


@pytest.mark.parametrize("label", [0, 1, 2, IGNORE])
@pytest.mark.parametrize("shape", [(1, 1), (5, 7)])
def test_label_depth_of_a_uniform_image(label, shape):
    depth = label_depth(np.full(shape, label, np.uint8), ["sky", "road", "car"], 10, 1.5)
    assert depth.shape == shape
    assert (depth > 0).all()
