"""Bright squares on a dark ground, and models that find them by their brightness."""

import csv

import cv2
import numpy as np
import pytest
from PIL import Image

from blur3d.robustness import measure_tolerance
from blur3d.robustness.tolerance import run


@pytest.fixture
def squares(tmp_path):
    """Six images in `images`, each with a square of 8 px and one of 30. Returns their boxes."""
    (tmp_path / "images").mkdir()
    boxes = {}
    for n in range(6):
        boxes[f"{n}.png"] = [(30 + n, 12, 38 + n, 20), (80, 50 + n, 110, 80 + n)]
        image = np.full((96, 160, 3), 20, np.uint8)
        for left, top, right, bottom in boxes[f"{n}.png"]:
            image[top:bottom, left:right] = 200
        Image.fromarray(image).save(tmp_path / f"images/{n}.png")
    return boxes


@pytest.fixture
def scattered(tmp_path):
    """Forty images in `many`, with such squares anywhere: enough to support a limit."""
    (folder := tmp_path / "many").mkdir()
    rng = np.random.default_rng(0)
    for n in range(40):
        image = np.full((96, 160, 3), 20, np.uint8)
        for side, start in zip((8, 30), rng.permutation([12, 82]), strict=True):
            top, left = rng.integers(12, 84 - side), start + rng.integers(64 - side)
            image[top : top + side, left : left + side] = 200
        Image.fromarray(image).save(folder / f"{n:02}.png")
    return folder


@pytest.fixture
def detector():
    def bright(image):
        stats = cv2.connectedComponentsWithStats((image[..., 0] > 185).astype(np.uint8))[2][1:]
        corners = np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:4]])
        return {"boxes": corners, "scores": np.full(len(stats), 0.9), "labels": [0] * len(stats)}

    return bright


@pytest.fixture
def no_report(monkeypatch):
    """Drawing it takes longer than all else."""
    monkeypatch.setattr(run, "write_report", lambda path, *_: path.touch())


@pytest.fixture
def measure(tmp_path, squares):
    """The first model's answer, at a focal length of 500 px."""

    def first(model, **options):
        options = {
            "turn": 1,
            "fov": np.degrees(2 * np.arctan(80 / 500)),
            "overwrite": True,
        } | options
        images = options.pop("images", tmp_path / "images")
        return measure_tolerance(model, images, tmp_path / "out", show=False, **options).answers[0]

    return first


@pytest.fixture
def table(tmp_path):
    def rows(name="tolerance.csv"):
        return list(csv.DictReader((tmp_path / "out" / name).read_text().splitlines()))

    return rows
