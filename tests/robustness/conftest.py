"""Small made-up data sets in each layout."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

from blur3d.robustness.presets import Setup

WIDTH, HEIGHT = 160, 96
COLOURS = np.array([[120, 170, 240], [90, 90, 90], [200, 40, 40], [40, 160, 60]])


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def street(seed):
    """An image and its labels: 0 sky, 1 road, 2 car, 3 tree."""
    rng = np.random.default_rng(seed)
    labels = np.zeros((HEIGHT, WIDTH), np.uint8)
    labels[HEIGHT // 2 :] = 1
    tree, car = rng.integers(WIDTH - 40, size=2)
    labels[10:54, tree : tree + 30] = 3
    labels[45:80, car : car + 40] = 2
    image = COLOURS[labels] + rng.integers(-15, 16, (HEIGHT, WIDTH, 3))
    return image.astype(np.uint8), labels


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    torch = pytest.importorskip("torch")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def streets(tmp_path):
    root = tmp_path / "streets"
    for seed, split in enumerate(["train"] * 4 + ["test"] * 3):
        image, labels = street(seed)
        labels[:3, :3] = 255
        save(root / "images" / split / f"{seed}.png", image)
        save(root / "labels" / split / f"{seed}.png", labels)
    (root / "classes.txt").write_text("sky\nroad\ncar\ntree\n")
    return root


@pytest.fixture
def cityscapes(tmp_path):
    """Random label ids, and a disparity of 4 pixels but for one hole and one point at infinity."""
    root, rng = tmp_path / "cityscapes", np.random.default_rng(0)
    disparity = np.full((32, 64), 4 * 256 + 1, np.uint16)
    disparity[0, :2] = 0, 1
    camera = {
        "intrinsic": {"fx": 2000, "fy": 2100, "u0": 1023.5, "v0": 511.5},
        "extrinsic": {"baseline": 0.2},
    }
    for index, split in enumerate(["train", "val", "val", "val"]):
        stem = f"{split}/ulm/ulm_000000_{index:06d}"
        save(root / "leftImg8bit" / f"{stem}_leftImg8bit.png", np.full((32, 64, 3), index, "u1"))
        ids = rng.integers(0, 31 + index, (32, 64), np.uint8)
        save(root / "gtFine" / f"{stem}_gtFine_labelIds.png", ids)
        save(root / "disparity" / f"{stem}_disparity.png", disparity)
        (root / "camera" / stem).parent.mkdir(parents=True, exist_ok=True)
        (root / "camera" / f"{stem}_camera.json").write_text(json.dumps(camera))
    return root


@pytest.fixture
def kitti(tmp_path):
    """A camera that slides along a wall, with a lidar that sees a floor 1.5 m below it."""
    root, rng = tmp_path / "kitti", np.random.default_rng(0)
    drive = root / "day" / "drive_sync"
    wall = cv2.resize(rng.integers(0, 256, (24, 60, 3), np.uint8), (240, HEIGHT))
    floor = np.c_[rng.uniform(4, 40, 2000), rng.uniform(-5, 5, 2000), np.full((2000, 2), -1.5)]
    (drive / "velodyne_points" / "data").mkdir(parents=True)
    for index in range(6):
        save(drive / f"image_02/data/{index:010d}.png", wall[:, 3 * index : 3 * index + WIDTH])
        floor.astype("<f4").tofile(drive / f"velodyne_points/data/{index:010d}.bin")
    (root / "day" / "calib_cam_to_cam.txt").write_text(
        "calib_time: 09-Jan-2012 13:57:47\nR_rect_00: 1 0 0 0 1 0 0 0 1\n"
        f"S_rect_02: {WIDTH} {HEIGHT}\nP_rect_02: 150 0 80 0 0 150 40 0 0 0 1 0\n"
    )
    (root / "day" / "calib_velo_to_cam.txt").write_text("R: 0 -1 0 0 0 -1 1 0 0\nT: 0 0 0\n")
    for split, indices in (("train", (1, 2, 3, 4)), ("test", (0, 5))):
        lines = "".join(f"day/drive_sync {index} l\n" for index in indices)
        (root / f"{split}_files.txt").write_text(lines)
    return root


@pytest.fixture
def gopro(tmp_path):
    for seed in range(2):
        sharp = street(seed)[0]
        save(tmp_path / f"gopro/test/clip{seed}/sharp/1.png", sharp)
        save(tmp_path / f"gopro/test/clip{seed}/blur/1.png", cv2.blur(sharp, (15, 1)))
    return tmp_path / "gopro"


@pytest.fixture(scope="session")
def tiny():
    """The smoke preset of a task, on timm's smallest ResNet."""

    def preset(task, probability=0.5, **changes):
        smoke = Setup("smoke", backbone="test_resnet", probability=probability, **changes).resolve(
            task
        )
        return replace(smoke, network=replace(smoke.network, size=(32, 64), scale=1))

    return preset
