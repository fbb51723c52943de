"""The reader of COLMAP's models, against COLMAP's own."""

import numpy as np
import pytest

from blur3d.errors import Blur3dError
from blur3d.io.calibration import read_calibration
from blur3d.io.calibration.colmap import read_cameras, read_images, read_points

pycolmap = pytest.importorskip("pycolmap")


@pytest.fixture
def model(tmp_path):
    """Two rigs of two cameras, each with its own focal length."""
    options = pycolmap.SyntheticDatasetOptions(
        num_rigs=2, num_cameras_per_rig=2, num_frames_per_rig=2, num_points3D=20
    )
    model = pycolmap.synthesize_dataset(options)
    for number, camera in model.cameras.items():
        camera.focal_length += number
    model.write_text(tmp_path)
    model.write_binary(tmp_path)
    return model


@pytest.mark.parametrize("suffix", ["txt", "bin"])
def test_all_of_a_model_is_read(tmp_path, model, suffix):
    images, points = (
        read_images(tmp_path / f"images.{suffix}"),
        read_points(tmp_path / f"points3D.{suffix}"),
    )
    assert points == {number: tuple(point.xyz) for number, point in model.points3D.items()}
    assert len(images) == model.num_images()
    for image in images:
        own = model.find_image_with_name(image.name)
        pose = own.cam_from_world().inverse().matrix()
        np.testing.assert_allclose(image.world_from_camera(tmp_path)[:3], pose, atol=1e-12)
        assert set(image.points) - {-1} == {p.point3D_id for p in own.get_observation_points2D()}
        found = read_calibration(tmp_path / f"cameras.{suffix}", tmp_path / image.name)
        assert (found.camera.fx, found.camera.cx + 0.5) == tuple(own.camera.params[:2])
        assert found.distortion.coefficients == tuple(own.camera.params[3:])


def test_every_lens_model_has_colmaps_number_and_parameters(tmp_path):
    model, names = pycolmap.Reconstruction(), pycolmap.CameraModelId.__members__
    for number, name in enumerate(sorted(names.keys() - {"INVALID", "EQUIRECTANGULAR"})):
        camera = pycolmap.Camera(camera_id=number, model=name, width=64, height=48)
        camera.params = 1.0 + np.arange(len(camera.params_info.split(",")))
        model.add_camera(camera)
    model.write_binary(tmp_path)
    for number, found in read_cameras(tmp_path / "cameras.bin").items():
        camera = model.cameras[number]
        assert (found.camera.fy, found.camera.cy + 0.5) == (
            camera.focal_length_y,
            camera.principal_point_y,
        )
        assert "PINHOLE" in camera.model.name or found.distortion.model == camera.model.name


@pytest.mark.parametrize(
    ("name", "read"),
    [("cameras", read_cameras), ("images", read_images), ("points3D", read_points)],
)
def test_a_damaged_binary_file_is_named(tmp_path, model, name, read):
    content = (file := tmp_path / f"{name}.bin").read_bytes()
    for damaged in b"", content[:40], content[:-3], content + b"\0", b"\xff" * len(content):
        file.write_bytes(damaged)
        with pytest.raises(Blur3dError, match=file.name):
            read(file)
