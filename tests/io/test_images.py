import cv2
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import ExifTags, Image, ImageCms, ImageOps, PngImagePlugin

from blur3d import Blur3dError
from blur3d.io import images
from blur3d.io.files import atomic
from blur3d.io.images import read_image, read_mask, write_image

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def random(shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("shape", [(1, 1), (5, 7), (5, 7, 2), (5, 7, 3), (3, 4, 4)])
def test_bits_alpha_and_profile_survive(tmp_path, suffix, dtype, shape):
    write_image(tmp_path / f"a{suffix}", random(shape, dtype), PROFILE)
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
    write_image(tmp_path / "b.png", picture.pixels, png_chunks=picture.png_chunks)
    assert Image.open(tmp_path / "b.png").info["gamma"] == 1


def test_deep_heif_stays_deep(tmp_path):
    ramp = np.linspace(0, 65535, 64).astype(np.uint16)[None, :, None].repeat(64, 0).repeat(3, 2)
    write_image(tmp_path / "a.heic", ramp, PROFILE)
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
        pillow_heif.from_bytes("RGB", stored.size, stored.tobytes()).save(
            path, exif=stored.getexif().tobytes()
        )
    else:
        (stored.convert("CMYK") if "cmyk" in suffix else stored).save(
            path, exif=stored.getexif().tobytes()
        )
    expected = np.asarray(ImageOps.exif_transpose(stored), int)
    assert np.abs(images.to_uint8(read_image(path).pixels) - expected).mean() < 6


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
