"""What the options of `blur3d blur` make of calibrations, logs and EXIF."""

from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

import blur3d
from blur3d.io.images import read_image
from blur3d.jobs.settings import Blurring
from blur3d.jobs.sources import read_shot


def photograph(scene, orientation):
    exif = Image.Exif()
    exif.update({ExifTags.Base.Make: "Acme", ExifTags.Base.Orientation: orientation})
    Image.fromarray(scene.image).save("in/c.jpg", exif=exif)


def test_an_exposure_is_picked_from_a_log(blur, scene):
    Path("log.txt").write_text("".join(f"{second} {second} 0 0 0 0 0 1\n" for second in range(30)))
    options = "in/a.png", "out.png", "--depth-scale", 1000, "--trajectory", "log.txt"
    assert "--exposure" in blur(*options)[1]
    assert "such as 0.01 or 1/120" in blur(*options, "--exposure", "short")[1]
    assert "--trajectory" in blur("in/a.png", "out.png", "--at", 3)[1]
    assert blur(*options, "--exposure", "1/50", "--at", 12.5) == (0, "")
    path = blur3d.Trajectory([[-0.01, 0, 0], [0.01, 0, 0]])
    expected = blur3d.blur(scene.image, np.floor(1000 * scene.depth) / 1000, scene.camera, path)
    assert np.abs(read_image("out.png").pixels - expected.astype(int)).max() <= 1


def test_numbers_that_are_no_camera_are_refused(blur):
    assert "no camera of a 64×48 image" in blur("in/a.png", "out.png", "--camera", "1,1,0.5,0.5")[1]


@pytest.mark.parametrize(("orientation", "camera"), [(1, (70, 80, 20, 10)), (6, (80, 70, 37, 20))])
def test_a_colmap_folder_calibrates_the_stored_pixels(scene, orientation, camera):
    photograph(scene, orientation)
    Path("cameras.txt").write_text("1 PINHOLE 64 48 70 80 20.5 10.5\n")
    shot = read_shot(Path("in"), "c.jpg", Blurring(depth="ground", camera="."))
    assert shot.camera == blur3d.Camera(*camera)


def test_exif_goes_into_the_output_unless_declined(blur, scene):
    photograph(scene, 3)
    blur("in/c.jpg", "kept.jpg", "--depth", "ground")
    blur("in/c.jpg", "bare.jpg", "--depth", "ground", "--no-exif")
    assert dict(Image.open("kept.jpg").getexif()) == {271: "Acme", 274: 1}
    assert not Image.open("bare.jpg").getexif()
