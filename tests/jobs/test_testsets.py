import shutil
from pathlib import Path

import numpy as np
import pytest

from blur3d import Blur3dError
from blur3d.io.images import read_image, write_image
from blur3d.jobs.layout import is_photograph


def test_three_copies_in_the_same_layout_with_labels_untouched(command, blur, contents, scene):
    shutil.copytree("in", "set/images")
    shutil.copytree("depth", "set/depth")
    write_image("set/labels/a.png", (scene.depth == 1).astype(np.uint8))
    Path("set/classes.txt").write_text("wall\nbox\n")
    options = "--depth", "set/depth", "--camera", "400,390,30,25"
    assert command("testsets", "set", "-o", "out", *options) == (0, "")

    source, errors = contents("set"), []
    for level in "L1", "L2", "L3":
        copy = contents(f"out/{level}")
        assert copy.keys() == source.keys()
        assert all((copy[name] != source[name]) == name.startswith("images") for name in source)
        errors.append(
            np.abs(read_image(f"out/{level}/images/a.png").pixels - 1.0 * scene.image).mean()
        )
    assert errors == sorted(errors)
    assert command("replay", "out", "-o", "again")[0] == 0
    assert contents("again/L3") == contents("out/L3")


def test_it_asks_rather_than_guess(command, contents):
    status, errors = command("testsets", "in", "-o", "out", "--depth", "ground")
    assert (status, contents("out")) == (1, {})
    assert "--images '*.png'" in errors
    command(
        "testsets", "in", "-o", "out", "--depth", "ground", "--images", "deep", "--only", "*.png"
    )
    assert contents("out/L3").keys() == {"a.png", "deep/ü c.png"}
    assert contents("out/L3")["a.png"] == contents("in")["a.png"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("leftImg8bit/val/frankfurt/frankfurt_000000_000294_leftImg8bit.png", True),
        ("leftImg8bit/train/stuttgart/stuttgart_000000_000019_leftImg8bit.png", True),
        ("leftImg8bit/train/hannover/hannover_000000_000019_leftImg8bit.png", True),
        ("gtFine/val/frankfurt/frankfurt_000000_000294_gtFine_color.png", False),
        ("2011_09_26/2011_09_26_drive_0001_sync/image_02/data/0000000000.png", True),
        ("drive/proj_depth/groundtruth/image_02/0000000005.png", False),
        ("test/0001TP_008550.jpg", True),
        ("testannot/0001TP_008550.png", False),
        ("JPEGImages/2007_000027.jpg", True),
        ("SegmentationClass/2007_000027.png", False),
        ("images/flower.jpg", True),
        ("images/a_mask.png", None),
        ("masks/a.jpg", None),
        ("segmentation/images/a.png", None),
        ("train/a.png", None),
    ],
)
def test_photographs_are_told_from_labels(name, expected):
    if expected is None:
        with pytest.raises(Blur3dError, match="--images"):
            is_photograph(name, ())
    else:
        assert is_photograph(name, ()) is expected
