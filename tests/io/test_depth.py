import zipfile
from contextlib import suppress
from types import SimpleNamespace

import cv2
import numpy as np
import OpenEXR
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blur3d import Blur3dError, Camera
from blur3d.depth.maps import dense_depth
from blur3d.io.calibration import Calibration, read_calibration
from blur3d.io.depth import read_depth
from blur3d.io.depth_clues import doubt_about, shows_depth
from blur3d.io.images import read_image, write_image
from blur3d.io.tree import MANIFEST

METRES = np.array([[1, 2, 0], [4, 5, 10]], np.float32)
INVERSE = np.array([[1, 0.5, np.nan], [0.25, 0.2, 0.1]], np.float32)
STEREO = Calibration(Camera(100, 100, 1, 1), baseline=0.2)


def save(path, values, channel="Z"):
    if path.suffix == ".npy":
        np.save(path, values)
    elif path.suffix == ".npz":
        np.savez_compressed(path, **values)
    elif path.suffix == ".exr":
        OpenEXR.File({}, {channel: values}).write(str(path))
    elif path.suffix == ".pfm":  # With Middlebury's scale, which is not a factor.
        path.write_bytes(b"Pf\n3 2\n-0.003922\n" + values[::-1].astype("<f4").tobytes())
    else:
        cv2.imwrite(path, values)
    return path


@pytest.fixture
def portrait():
    """Writes a HEIC whose alpha layer is relabelled as its depth map, which is stored alike."""
    pytest.importorskip("pillow_heif")

    def write(path, image, inverse):
        write_image(path, np.dstack([image, np.rint(255 * inverse).astype(np.uint8)]))
        path.write_bytes(path.read_bytes().replace(b"auxid:1", b"auxid:2"))
        return path

    return write


def whole(values):
    return np.nan_to_num(values).round().astype(np.uint16)


@pytest.mark.parametrize(
    ("name", "values", "options"),
    [
        ("a.npy", METRES, {}),
        ("a.npy", METRES.astype(np.float16), {}),
        ("a.npy", METRES[None, ..., None].astype(">f8"), {}),
        ("a.npz", {"arr_0": METRES}, {}),
        ("a.npz", {"confidence": INVERSE, "depth": METRES, "focallength_px": 9}, {}),
        ("a.npz", {"disparity": INVERSE * 20}, {"calibration": STEREO}),
        ("a_inv_depth.npy", INVERSE, {"scale": 1}),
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
@pytest.mark.filterwarnings("error")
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
        ("a.png", np.arange(18, dtype=np.uint8).reshape(2, 3, 3), "--depth-kind packed"),
        ("a.npz", {"a": METRES, "b": METRES}, "holds a, b; name one array depth"),
        ("a.npz", {"a": np.array([{}])}, "not an array of numbers"),
        ("a.npy", METRES * np.nan, "no valid depth"),
        ("a.npy", np.dstack([METRES, METRES + 1]), "two planes"),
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


@given(
    st.sampled_from(["a.npy", "a.npz", "a.tif", "a.png"]),
    st.integers(0, 150),
    st.binary(min_size=1, max_size=1),
)
def test_a_damaged_header_never_gives_a_traceback(tmp_path_factory, name, place, byte):
    values = {"depth": METRES} if name == "a.npz" else whole(np.dstack([METRES] * 3))
    file = save(tmp_path_factory.getbasetemp() / name, values)
    file.write_bytes(file.read_bytes()[:place] + byte + file.read_bytes()[place + 1 :])
    with suppress(Blur3dError):
        assert read_depth(file).values.ndim == 2


def test_a_declared_size_is_not_believed(tmp_path):
    with (tmp_path / "a.npy").open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
        np.lib.format.write_array_header_1_0(file, header)
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.write(tmp_path / "a.npy", "depth.npy")
    for name in "a.npy", "a.npz":
        with pytest.raises(Blur3dError, match="truncated"):
            read_depth(tmp_path / name)


def street(seed=0):
    """A floor that runs from 2 m to a far wall, with boxes on it."""
    random = np.random.default_rng(seed)
    depth = np.minimum(2 / np.linspace(-0.5, 1, 90).clip(1e-3), random.uniform(6, 60))
    depth = depth[:, None].repeat(120, axis=1)
    for foot, left in random.integers((50, 0), (90, 100), (3, 2)):
        depth[foot - 25 : foot, left : left + 20] = depth[foot, 0]
    return depth.astype(np.float32)


def unit(values):
    return (values - values.min()) / np.ptp(values)


@given(st.integers(0, 9999), st.floats(0.1, 1000), st.floats(0, 0.9))
def test_depth_in_any_unit_passes_and_what_other_tools_make_of_it_does_not(seed, factor, holes):
    depth = street(seed)
    known = np.random.default_rng(seed).random(depth.shape) > holes
    assert doubt_about(depth * factor * known) is doubt_about(whole(depth * 256 * known)) is None
    assert doubt_about(depth[::-1]) is None
    for made in (
        unit(depth),
        unit(1 / depth) * factor,
        factor / depth,
        whole(unit(1 / depth) * 65535),
    ):
        assert doubt_about(made)


@pytest.mark.parametrize(
    "normalise",
    [
        lambda values: values / values.max(),
        lambda values: unit(values) * 255,
        lambda values: whole(unit(values) * 255),
        lambda values: unit(values) * 2 - 1,
        lambda values: (values - values.mean()) / values.std(),
    ],
)
@given(st.integers(0, 9999), st.integers(0, 3))
def test_a_normalised_map_is_doubted_whichever_way_is_up(normalise, seed, turns):
    depth = np.rot90(street(seed), turns)
    assert doubt_about(normalise(depth))
    assert doubt_about(normalise(1 / depth))
    assert doubt_about(np.where(depth < depth.max(), depth, -1)) is None


def test_a_name_can_tell_that_a_map_is_not_metric(tmp_path):
    inverted = 300 / street()[::-1]
    for name in "a_MiDaS.npy", "Depth-Anything-V2/a.npy", "a_normalized.npz":
        (file := tmp_path / name).parent.mkdir(exist_ok=True)
        save(file, {"depth": inverted} if file.suffix == ".npz" else inverted)
        with pytest.raises(Blur3dError, match=r"in its name.*--depth-kind"):
            read_depth(file)
    (tmp_path / "Depth-Anything-V2" / MANIFEST).touch()
    for name in "depth_anything_metric.npy", "relatives.npy", "Depth-Anything-V2/a.npy":
        assert (read_depth(save(tmp_path / name, street())).values == street()).all()


def test_real_maps_pass_and_their_inverses_do_not(data):
    files = [
        *data.glob("rgbd/*/depth.png"),
        *data.glob("rgbd/nyu/depth/*"),
        *data.glob("shake/*/depth.png"),
    ]
    assert len(files) == 10
    for file in files:
        depth = dense_depth(values := read_depth(file).values, *values.shape)
        assert doubt_about(depth) is doubt_about(depth[::-1]) is None
        assert doubt_about(100 / depth)
        assert doubt_about(unit(1 / depth) * 300)
        assert doubt_about(whole(unit(1 / depth) * 65535))
        assert doubt_about(unit(depth))
        assert doubt_about(whole(unit(depth) * 65535))


def test_a_doubted_file_is_read_once_its_kind_is_given(tmp_path):
    depth = street()
    with pytest.raises(Blur3dError, match=r"grows towards the bottom.*--depth-kind"):
        read_depth(save(tmp_path / "a.npy", 1 / depth))
    assert read_depth(tmp_path / "a.npy", kind="inverse").values == pytest.approx(depth)
    assert read_depth(tmp_path / "a.npy", kind="depth").values == pytest.approx(1 / depth)
    file, span = save(tmp_path / "a.npy", unit(depth)), (depth.min(), depth.max())
    assert read_depth(file, kind="relative", span=span).values == pytest.approx(depth, rel=1e-5)


@pytest.mark.parametrize("order", [1, -1], ids=["carla", "red is highest"])
def test_depth_packed_into_rgb(tmp_path, order):
    depth = street()
    depth[:20] = 1000
    counts = np.rint(depth.astype(float) / 1000 * (2**24 - 1)).astype("<u4")
    write_image(tmp_path / "a.png", counts[..., None].view(np.uint8)[..., :3][..., ::order])
    values = read_depth(tmp_path / "a.png", 16777.215, "packed").values
    assert values == pytest.approx(np.where(depth < 1000, depth, np.inf), abs=1e-4)


def test_a_saturated_sky_is_far_and_a_sensors_holes_are_not(tmp_path):
    centimetres = whole(street() * 100)
    centimetres[60, 5::9] = centimetres[40:50, 30:45] = centimetres[:2] = 65535
    assert not np.isinf(read_depth(save(tmp_path / "a.png", centimetres), 100).values).any()
    centimetres[:25, 20:] = 65535
    values = read_depth(save(tmp_path / "a.png", centimetres), 100).values
    assert (values[10, 80], values[45, 35], values[60, 14]) == (np.inf, np.inf, 0)


def test_a_portrait_holds_its_own_inverse_depth(tmp_path, portrait):
    depth = read_depth(
        portrait(tmp_path / "a.heic", np.zeros((90, 120, 3), np.uint8), 2 / street())
    )
    assert np.median(np.abs(2 * depth.values / street() - 1)) < 0.03
    assert depth.needs_for_metres == "--depth-scale"
    write_image(tmp_path / "b.heic", np.zeros((64, 64, 3), np.uint8))
    with pytest.raises(Blur3dError, match="holds no depth map"):
        read_depth(tmp_path / "b.heic")


@pytest.mark.parametrize(
    ("stated", "inverse"),
    [
        ({"representation_type": 1, "d_min": 1.5, "d_max": 4.5}, [1.5, 2.1, 4.5]),
        ({"representation_type": 0, "z_near": 1, "z_far": 4}, [0.25, 0.4, 1]),
        ({"representation_type": 2, "z_near": 1, "z_far": 6}, [1, 0.5, 1 / 6]),
    ],
)
def test_a_portraits_stated_range(tmp_path, monkeypatch, stated, inverse):
    """pillow-heif reads these ranges but cannot write them."""
    shades = type("Map", (np.ndarray,), {"info": {"metadata": stated}})
    opened = SimpleNamespace(info={"depth_images": [np.uint8([[0, 51, 255]]).view(shades)]})
    monkeypatch.setattr(pytest.importorskip("pillow_heif"), "open_heif", lambda *_, **__: opened)
    (tmp_path / "a.heic").touch()
    assert 1 / read_depth(tmp_path / "a.heic").values[0] == pytest.approx(inverse)


def test_a_portrait_is_blurred_by_its_own_map(tmp_path, portrait, scene, command):
    file = portrait(tmp_path / "a.heic", scene.image, 1 / scene.depth)
    np.save(tmp_path / "z.npy", scene.depth)
    for name, depth in ("own.png", "embedded"), ("true.png", tmp_path / "z.npy"):
        options = "--depth", depth, "--level", "L3", "--camera", "400,400,32,24"
        assert command("blur", file, "-o", tmp_path / name, *options) == (0, "")
    sharp, own, true = (
        read_image(tmp_path / n).pixels * 1.0 for n in (file, "own.png", "true.png")
    )
    assert np.abs(own - true).mean() < np.abs(sharp - true).mean() / 10


def test_middlebury_in_metres(data):
    folder = data / "rgbd/middlebury/Motorcycle"
    depth = read_depth(folder / "disp0GT.pfm", calibration=read_calibration(folder / "calib.txt"))
    known = depth.values[depth.values > 0]
    assert (known.min(), known.max()) == pytest.approx((2.1, 4.6), abs=0.1)


def roofs(seed):
    """Straight down from 40 m, with a little noise."""
    random = np.random.default_rng(seed)
    depth = np.full((90, 120), 40.0)
    for top, left in random.integers((10, 10), (60, 90), (3, 2)):
        depth[top : top + 20, left : left + 20] = random.uniform(25, 36)
    return depth * random.normal(1, 0.002, depth.shape)


@pytest.mark.parametrize("view", [street, roofs])
@given(st.integers(0, 9999), st.integers(0, 3), st.floats(0.1, 1000))
def test_depth_is_told_from_its_inverse_whichever_way_the_camera_looks(view, seed, turns, factor):
    depth = np.rot90(view(seed), turns)
    assert shows_depth(factor * depth)
    assert not shows_depth(factor / depth)


def test_real_maps_are_told_from_their_inverses_whichever_way_is_up(data):
    for file in [*data.glob("rgbd/*/depth.png"), *data.glob("rgbd/nyu/depth/*")]:
        for turns in range(4):
            depth = np.rot90(read_depth(file).values, turns)
            assert shows_depth(depth)
            assert not shows_depth(np.divide(100, depth, where=depth > 0, out=0 * depth))


def test_a_map_with_no_clue_is_refused_unless_it_is_stated_or_ours(tmp_path):
    field = np.random.default_rng(0).normal(40, 0.05, (90, 120)).astype(np.float32)
    for values in field, 9 / roofs(0):
        with pytest.raises(Blur3dError, match=r"which way is near.*--depth-kind"):
            read_depth(save(tmp_path / "depth.npy", values))
    assert (read_depth(file := save(tmp_path / "a.npy", field), kind="depth").values == field).all()
    (tmp_path / MANIFEST).touch()
    assert (read_depth(file).values == field).all()
