import cv2
import numpy as np
import OpenEXR
import pytest

from blur3d import Blur3dError, Camera
from blur3d.io.calibration import Calibration, read_calibration
from blur3d.io.depth import read_depth

METRES = np.array([[1, 2, 0], [4, 5, 10]], np.float32)
INVERSE = np.array([[1, 0.5, np.nan], [0.25, 0.2, 0.1]], np.float32)
STEREO = Calibration(Camera(100, 100, 1, 1), baseline=0.2)


def save(path, values, channel="Z"):
    if path.suffix == ".npy":
        np.save(path, values)
    elif path.suffix == ".exr":
        OpenEXR.File({}, {channel: values}).write(str(path))
    elif path.suffix == ".pfm":  # With Middlebury's scale, which is not a factor.
        path.write_bytes(b"Pf\n3 2\n-0.003922\n" + values[::-1].astype("<f4").tobytes())
    else:
        cv2.imwrite(path, values)
    return path


def whole(values):
    return np.nan_to_num(values).round().astype(np.uint16)


@pytest.mark.parametrize(
    ("name", "values", "options"),
    [
        ("a.npy", METRES, {}),
        ("a.npy", METRES[None, ..., None].astype(">f8"), {}),
        ("a.exr", METRES, {}),
        ("a.tif", METRES, {}),
        ("depth.pfm", METRES, {}),
        ("a.png", whole(METRES * 1000), {"scale": 1000}),
        ("a.png", whole(np.where(METRES, METRES * 256, 65535)), {"scale": 256}),
        ("a.png", whole(np.dstack([METRES] * 3) * 256), {"scale": 256}),
        ("a.npy", INVERSE * 7, {"kind": "inverse", "scale": 7}),
        ("a.pfm", np.nan_to_num(INVERSE * 20, nan=np.inf), {"calibration": STEREO}),
        ("disp.png", whole(INVERSE * 20 * 256), {"calibration": STEREO, "scale": 256}),
        ("a_disparity.png", whole(INVERSE * 20 * 256 + 1), {"calibration": STEREO}),
    ],
)
def test_every_kind_of_file_gives_metres(tmp_path, name, values, options):
    depth = read_depth(save(tmp_path / name, values), **options)
    assert depth.values == pytest.approx(METRES)
    assert depth.needs_for_metres is None


@pytest.mark.parametrize("channel", ["Y", "RGB", "ViewLayer.Depth.Z"])
def test_exr_channels(tmp_path, channel):
    values = np.dstack([METRES] * 3) if channel == "RGB" else METRES
    assert (read_depth(save(tmp_path / "a.exr", values, channel)).values == METRES).all()


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("a.npy", np.array([[1e10, 1.0]]), None),
        ("a.npy", np.array([[0, 1.0]]), "inverse"),
        ("a_disparity.png", np.array([[1, 257]], np.uint16), None),
    ],
)
def test_the_sky_is_far_and_not_unknown(tmp_path, name, values, kind):
    assert read_depth(save(tmp_path / name, values), kind=kind).values[0, 0] > 1e9


def test_an_unknown_unit_names_its_option(tmp_path):
    assert read_depth(save(tmp_path / "a.png", whole(METRES))).needs_for_metres == "--depth-scale"
    assert "--camera" in read_depth(save(tmp_path / "disp.npy", INVERSE)).needs_for_metres


@pytest.mark.parametrize(
    ("name", "values", "cause"),
    [
        ("a.pfm", METRES, "--depth-kind"),
        ("a.png", METRES.astype(np.uint8), "--depth-kind"),
        ("a.png", np.arange(18, dtype=np.uint8).reshape(2, 3, 3), "colour picture"),
        ("a.npy", METRES * np.nan, "no valid depth"),
        ("a.npy", METRES.ravel(), "H×W"),
        ("a.npy", np.array([{}]), "not an array of numbers"),
    ],
)
def test_doubtful_files_are_refused(tmp_path, name, values, cause):
    with pytest.raises(Blur3dError, match=cause):
        read_depth(save(tmp_path / name, values))


@pytest.mark.parametrize("name", ["a.npy", "a.exr", "depth.pfm", "a.tif"])
def test_truncated_files_are_refused_in_one_message(tmp_path, name, capfd):
    path = save(tmp_path / name, METRES)
    path.write_bytes(path.read_bytes()[: -5 if name != "a.tif" else 20])
    with pytest.raises(Blur3dError, match="truncated"):
        read_depth(path)
    assert not any(capfd.readouterr())


def test_middlebury_in_metres(data):
    folder = data / "rgbd/middlebury/Motorcycle"
    depth = read_depth(folder / "disp0GT.pfm", calibration=read_calibration(folder / "calib.txt"))
    known = depth.values[depth.values > 0]
    assert (known.min(), known.max()) == pytest.approx((2.1, 4.6), abs=0.1)
