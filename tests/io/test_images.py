import struct
import sys
import warnings
import zlib
from hashlib import sha256

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageCms, ImageOps, PngImagePlugin

from blur3d import Blur3dError, Camera
from blur3d.io import images
from blur3d.io.exif import upright, upright_camera
from blur3d.io.files import atomic
from blur3d.io.images import Picture, read_image, read_mask, read_orientation, write_image

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
PROFILED = Picture(np.empty(0), PROFILE)


def needs_its_library(suffix):
    return pytest.importorskip("pillow_heif") if suffix == ".heic" else None


def random(shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("shape", [(1, 1), (5, 7), (5, 7, 2), (5, 7, 3), (3, 4, 4)])
def test_bits_alpha_and_profile_survive(tmp_path, suffix, dtype, shape):
    write_image(tmp_path / f"a{suffix}", random(shape, dtype), PROFILED)
    picture = read_image(tmp_path / f"a{suffix}")
    np.testing.assert_array_equal(picture.pixels, random(shape, dtype), strict=True)
    assert picture.icc_profile == PROFILE


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("a.ppm", random((5, 7, 3), np.uint16)),
        ("a.pgm", random((5, 7), np.uint16)),
        ("a.webp", random((5, 7, 4))),
        ("a.bmp", random((5, 7, 3))),
        ("a.pfm", random((5, 7)).astype(np.float32) / 7),
        ("a.tif", random((5, 7, 3)).astype(np.float32) / 7),
    ],
)
def test_other_lossless_formats(tmp_path, name, pixels):
    write_image(tmp_path / name, pixels)
    np.testing.assert_array_equal(read_image(tmp_path / name).pixels, pixels, strict=True)


def test_a_pngs_gamma_survives(tmp_path):
    info = PngImagePlugin.PngInfo()
    info.add(b"gAMA", (100_000).to_bytes(4))
    Image.new("L", (2, 2)).save(tmp_path / "a.png", pnginfo=info)
    picture = read_image(tmp_path / "a.png")
    write_image(tmp_path / "b.png", picture.pixels, picture)
    assert Image.open(tmp_path / "b.png").info["gamma"] == 1


def test_deep_heif_stays_deep(tmp_path):
    needs_its_library(".heic")
    ramp = np.linspace(0, 65535, 64).astype(np.uint16)[None, :, None].repeat(64, 0).repeat(3, 2)
    write_image(tmp_path / "a.heic", ramp, PROFILED)
    picture = read_image(tmp_path / "a.heic")
    assert np.abs(picture.pixels.astype(int) - ramp).max() < 300
    assert picture.icc_profile == PROFILE


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    "suffix", [".png", ".jpg", ".tif", ".webp", ".heic", ".avif", ".deep.tif", ".cmyk.tif"]
)
def test_pictures_come_upright(tmp_path, orientation, suffix):
    stored = Image.fromarray(random((2, 3, 3)).repeat(32, 0).repeat(32, 1))
    stored.getexif()[ExifTags.Base.Orientation] = orientation
    path = tmp_path / f"a{suffix}"
    if suffix == ".deep.tif":
        tag = (ExifTags.Base.Orientation, "H", 1, orientation)
        tifffile.imwrite(path, np.asarray(stored) * np.uint16(257), extratags=[tag])
    elif suffix == ".heic":
        needs_its_library(suffix).from_bytes("RGB", stored.size, stored.tobytes()).save(
            path, exif=stored.getexif().tobytes()
        )
    else:
        (stored.convert("CMYK") if "cmyk" in suffix else stored).save(
            path, exif=stored.getexif().tobytes()
        )
    expected = np.asarray(ImageOps.exif_transpose(stored), int)
    assert np.abs(images.to_uint8(read_image(path).pixels) - expected).mean() < 6
    assert read_orientation(path) == orientation or suffix == ".heic"


@given(st.integers(1, 8), st.integers(0, 4), st.integers(0, 6))
def test_the_principal_point_turns_with_its_pixel(orientation, row, column):
    stored = np.zeros((5, 7))
    stored[row, column] = 1
    camera = upright_camera(Camera(10, 20, column, row), 7, 5, orientation)
    assert upright(stored, orientation)[int(camera.cy), int(camera.cx)] == 1
    assert camera.fx == (20 if orientation > 4 else 10)


@pytest.mark.parametrize("suffix", [".jpg", ".heic", ".png", ".webp", ".avif"])
def test_exif_is_kept_upright_and_without_the_place(tmp_path, suffix):
    needs_its_library(suffix)
    tags, exif = ExifTags.Base, Image.Exif()
    exif.update({tags.Make: "Acme", tags.Orientation: 6, tags.XMLPacket: b"<City>Secret</City>"})
    exif[ExifTags.IFD.Exif] = {tags.ExposureTime: 0.01, tags.MakerNote: b"Secret"}
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSAreaInformation: b"Secret"}
    Image.fromarray(random((64, 96, 3))).save(tmp_path / "a.jpg", exif=exif)
    assert (tmp_path / "a.jpg").read_bytes().count(b"Secret") == 3
    picture = read_image(tmp_path / "a.jpg")
    write_image(output := tmp_path / f"b{suffix}", picture.pixels, picture)
    kept = Image.open(output).getexif()
    assert (kept[tags.Make], kept.get(tags.Orientation, 1)) == ("Acme", 1)
    assert kept.get_ifd(ExifTags.IFD.Exif) == {tags.ExposureTime: 0.01}
    assert b"Secret" not in output.read_bytes()
    assert read_image(output).pixels.shape == (96, 64, 3)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp"])
@given(seed=st.integers(0, 10**6))
@example(seed=91)  # The resolution is damaged.
@example(seed=3249)  # So is the pointer to the shot's tags.
def test_damaged_exif_does_not_cost_the_picture(tmp_path_factory, suffix, seed):
    exif, file = Image.Exif(), tmp_path_factory.getbasetemp() / f"exif{suffix}"
    exif.update({ExifTags.Base.Make: "Acme", ExifTags.Base.XResolution: 72.0})
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.FocalLengthIn35mmFilm: 50, ExifTags.Base.FNumber: 2.8}
    data, chance = np.frombuffer(exif.tobytes(), np.uint8).copy(), np.random.default_rng(seed)
    data[chance.integers(6, len(data), 4)] = chance.integers(0, 13, 4)
    Image.new("RGB", (8, 8)).save(file, exif=data.tobytes())
    with warnings.catch_warnings(action="ignore"):
        picture = read_image(file)
        write_image(file, picture.pixels, picture)
    assert read_image(file).pixels.shape == (8, 8, 3)


@pytest.mark.parametrize("bits", [1, 2, 4, 8, 16])
@pytest.mark.parametrize("clear", [0, 1])
def test_a_grey_pngs_transparent_shade(tmp_path, bits, clear):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    white = 2**bits - 1
    black_then_white = np.packbits([0] * bits + [1] * bits).tobytes()
    bodies = b"IHDR" + struct.pack(">IIB4x", 2, 1, bits), b"tRNS" + (clear * white).to_bytes(2)
    bodies += b"IDAT" + zlib.compress(b"\0" + black_then_white), b"IEND"
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, bodies)))
    pixels = read_image(tmp_path / "a.png").pixels
    assert (pixels[0] / max(white, 255)).tolist() == [[0, clear], [1, 1 - clear]]


@pytest.mark.parametrize(
    ("dtype", "digests"),
    [
        (np.uint8, ["2991fcde", "9f9c77d6", "aa983bd9", "37e9357f"]),
        (np.uint16, ["c7f1192e", "5524d745", "c0bc3e2b", "38ad064d"]),
    ],
)
def test_pngs_have_the_bytes_that_manifests_record(tmp_path, dtype, digests):
    """Format 1 manifests hold the hashes of PNGs that imagecodecs 2026.3.6 wrote, as are these."""
    for channels, digest in zip([(), (2,), (3,), (4,)], digests, strict=True):
        pixels = random((50, 70, *channels), dtype).cumsum(axis=1, dtype=dtype) // 4
        write_image(tmp_path / f"{digest}.png", pixels)
        assert sha256((tmp_path / f"{digest}.png").read_bytes()).hexdigest().startswith(digest)


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("extra", ["unassalpha", "unspecified"])
@pytest.mark.parametrize("planes", ["contig", "separate"])
def test_compressed_tiffs(tmp_path, dtype, channels, extra, planes):
    pytest.importorskip("imagecodecs")
    pixels = random((5, 7, channels)).astype(dtype)
    tifffile.imwrite(
        tmp_path / "a.tif",
        (pixels if planes == "contig" else pixels.transpose(2, 0, 1)).squeeze(),
        photometric="rgb" if channels > 2 else "minisblack",
        planarconfig=planes,
        extrasamples=[extra] if channels in (2, 4) else None,
        compression="lzw",
    )
    picture = read_image(tmp_path / "a.tif")
    np.testing.assert_array_equal(picture.pixels, pixels.squeeze(), strict=True)
    assert picture.alpha == (channels in (2, 4) and extra == "unassalpha")


def test_an_extra_band_is_blurred_like_a_colour_and_stays_a_band(tmp_path, scene, command):
    band = np.where(np.arange(64) > 32, scene.image[..., 0], 0)
    pixels = np.dstack([scene.image, band])
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="rgb", extrasamples=["unspecified"])
    blur = "blur", tmp_path / "a.tif", "--depth", "ground", "--rotation", 1, "-o"
    assert command(*blur, tmp_path / "b.tif") == (0, "")
    blurred = read_image(tmp_path / "b.tif")
    assert blurred.extra_band
    assert blurred.pixels[:, :20, :3].mean() == pytest.approx(scene.image[:, :20].mean(), abs=5)
    assert "extra band" in command(*blur, tmp_path / "b.png")[1]


@pytest.mark.parametrize("suffix", [".png", ".tif", ".ppm"])
def test_the_content_tells_the_format(tmp_path, suffix):
    write_image(tmp_path / f"a{suffix}", random((5, 7, 3), np.uint16))
    misnamed = (tmp_path / f"a{suffix}").rename(tmp_path / "a.jpg")
    np.testing.assert_array_equal(read_image(misnamed).pixels, random((5, 7, 3), np.uint16))


def test_heic_without_its_extra_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    (tmp_path / "a.heic").write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic")
    with pytest.raises(Blur3dError, match=r"a\.heic.*pip install.*\[heic\]"):
        read_image(tmp_path / "a.heic")
    with pytest.raises(Blur3dError, match=r"\[heic\]"):
        write_image(tmp_path / "b.heic", random((8, 8)))


def test_palette_transparency_and_cmyk(tmp_path):
    palette = Image.new("P", (2, 1))
    palette.putpalette([10, 20, 30, 40, 50, 60])
    palette.putpixel((1, 0), 1)
    palette.save(tmp_path / "a.png", transparency=0)
    assert read_image(tmp_path / "a.png").pixels.tolist() == [[[10, 20, 30, 0], [40, 50, 60, 255]]]
    Image.new("CMYK", (8, 8), (0, 255, 255, 0)).save(tmp_path / "a.jpg")
    assert read_image(tmp_path / "a.jpg").pixels[0, 0].tolist() == [255, 0, 0]


def test_the_focal_length_comes_from_exif(tmp_path):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = 50
    Image.new("RGB", (72, 48)).save(tmp_path / "a.jpg", exif=exif)
    assert read_image(tmp_path / "a.jpg").focal_px == pytest.approx(100)


@pytest.mark.parametrize(
    "suffix", [".png", ".jpg", ".tif", ".webp", ".heic", ".avif", ".bmp", ".ppm"]
)
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_truncated_files_are_refused_in_one_message(tmp_path, suffix, dtype, capfd):
    needs_its_library(suffix)
    path = tmp_path / f"a{suffix}"
    write_image(path, random((64, 64, 3), dtype))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(Blur3dError, match="truncated"):
        read_image(path)
    assert not any(capfd.readouterr())


@pytest.mark.parametrize("name", ["a.gif", "a.tif"])
def test_several_frames_are_refused(tmp_path, name):
    frames = [Image.new("L", (4, 4), shade) for shade in (0, 255)]
    frames[0].save(tmp_path / name, save_all=True, append_images=frames[1:])
    with pytest.raises(Blur3dError, match="separate images"):
        read_image(tmp_path / name)


@pytest.mark.parametrize("name", ["a.jpg", "a.bmp", "a.ppm"])
def test_alpha_is_never_dropped(tmp_path, name):
    with pytest.raises(Blur3dError, match="alpha"):
        write_image(tmp_path / name, random((4, 4, 4)))


def test_the_size_limit(tmp_path, monkeypatch):
    write_image(tmp_path / "a.png", random((4, 4)))
    monkeypatch.setattr(images, "MAX_PIXELS", 15)
    with pytest.raises(Blur3dError, match="limit of 15 pixels"):
        read_image(tmp_path / "a.png")


@pytest.mark.parametrize("row", [[0, 1], [3, 255], [[9, 9, 9, 0], [0, 0, 0, 255]]])
def test_masks(tmp_path, row):
    write_image(tmp_path / "a.png", np.array([row], np.uint8))
    assert read_mask(tmp_path / "a.png").tolist() == [[False, True]]


def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(ZeroDivisionError), atomic(tmp_path / "a") as partial:
        partial.write_text("new") / 0
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_pngsuite_equals_opencv(data):
    for path in (data / "formats/pngsuite").iterdir():
        ours = np.atleast_3d(read_image(path).pixels)
        theirs = np.atleast_3d(cv2.imread(path, cv2.IMREAD_UNCHANGED))
        order = {1: [0], 2: [0, 3], 3: [2, 1, 0], 4: [2, 1, 0, 3]}[ours.shape[2]]
        np.testing.assert_array_equal(ours, theirs[..., order], strict=True)


def test_a_mask_that_is_partly_clear_is_never_guessed(tmp_path):
    def read(shades, alphas, by=None):
        write_image(tmp_path / "a.png", np.array([[shades], [alphas]], np.uint8).transpose(1, 2, 0))
        return read_mask(tmp_path / "a.png", by)[0].tolist()

    assert read([0, 255, 0], [255, 255, 200]) == read([255] * 3, [0, 99, 0]) == [0, 1, 0]
    for shades, bright in ([0, 255, 255], [0, 1, 0]), ([0, 0, 0], [0, 0, 0]):
        with pytest.raises(Blur3dError, match=r"--keep-by brightness\|alpha"):
            read(shades, [255, 255, 0])
        assert read(shades, [255, 255, 0], "brightness") == bright
        assert read(shades, [255, 255, 0], "alpha") == [1, 1, 0]


@pytest.mark.parametrize(("gamma", "linear"), [(1, True), (2.2, False)])
def test_a_stated_curve_tells_linear_light(tmp_path, gamma, linear):
    (chunks := PngImagePlugin.PngInfo()).add(b"gAMA", round(1e5 / gamma).to_bytes(4))
    Image.new("RGB", (2, 2)).save(tmp_path / "a.png", pnginfo=chunks)
    assert read_image(tmp_path / "a.png").linear == linear

    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    at = profile.index(b"para")  # The curve that all three colours share becomes a plain power.
    profile[at + 8 : at + 16] = bytes(4) + round(gamma * 65536).to_bytes(4)
    for pixels in random((2, 2, 3)), np.zeros((2, 2, 3), np.float32):
        write_image(tmp_path / "a.tif", pixels, Picture(pixels, bytes(profile)))
        assert read_image(tmp_path / "a.tif").linear == linear
