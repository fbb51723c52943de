"""A scene knows the take that it was fitted to by what the video shows."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from blur3d.colour import to_srgb
from blur3d.deblur import SceneGuide
from blur3d.errors import Blur3dError
from blur3d.io.video import probe_video, write_video


@pytest.fixture(scope="module")
def scene(filmed_scene, tmp_path_factory):
    """Stored without its capture, which the guide must not need."""
    folder = tmp_path_factory.mktemp("guide") / "scene"
    cells = np.random.default_rng(0).integers(60, 160, (2, 6, 8, 3), np.uint8)
    plates = dict(zip(filmed_scene.plates, (cv2.resize(c, (64, 48)) for c in cells), strict=True))
    replace(filmed_scene, plates=plates, capture=None).save(folder)
    return folder


def take(scene, camera, parallax_px=0):
    """What the camera would have filmed, with noise, and the plate where nothing was fitted."""
    guide, noise = SceneGuide(scene, "", camera), np.random.default_rng(1)
    frames, plate = [], np.roll(guide.opinion(8).plate, parallax_px, axis=1)
    for opinion in map(guide.opinion, range(14)):
        layer = opinion.blurred if opinion else np.zeros((*plate.shape[:2], 4), np.float32)
        tones = cv2.resize(255 * to_srgb(layer[..., :3] + (1 - layer[..., 3:]) * plate), (128, 96))
        frames.append(np.uint8((tones + noise.normal(0, 4, tones.shape)).clip(0, 255)))
    return np.array(frames)


@pytest.mark.parametrize("camera", ["cam01", "cam02"])
def test_its_own_take_is_known_under_any_name_and_in_any_container(scene, lab, camera):
    write_video(path := lab.root / "cam00.mp4", take(scene, camera), 20, crf=28)
    for video in (path, lab.copied(probe_video(path), "copy.mkv")):
        assert SceneGuide.of(scene, video).camera == camera


@pytest.mark.parametrize(
    "other",
    [
        pytest.param(lambda frames: frames[::-1], id="the other way"),
        pytest.param(lambda frames: frames[1:], id="a frame early"),
        pytest.param(lambda frames: frames[[0] * 14], id="empty"),
        pytest.param(lambda frames: np.roll(frames, 8, axis=1), id="lower"),
        pytest.param(lambda frames: frames[:4], id="over before the fitted frames"),
        pytest.param(lambda frames: frames[:, :80], id="cropped"),
    ],
)
def test_another_take_of_the_same_name_is_refused(scene, lab, other):
    write_video(path := lab.root / "cam02.mp4", other(take(scene, "cam02")), 20)
    with pytest.raises(Blur3dError, match=r"not fitted to the take in .*cam02\.mp4"):
        SceneGuide.of(scene, path)


def test_a_camera_beside_a_fitted_one_is_refused(scene, lab):
    write_video(path := lab.root / "cam02.mp4", take(scene, "cam02", parallax_px=5), 20)
    with pytest.raises(Blur3dError, match="not fitted to the take"):
        SceneGuide.of(scene, path)
