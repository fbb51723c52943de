"""Colours, curves and geometry, as players show them."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blur3d.colour import HLG, PQ, SRGB, to_linear
from blur3d.io.video import probe_video, read_stored, read_video

LOSSLESS = {"qp": "0"}
GREEN = np.array([30, 200, 30])


def codes(rgb, red, blue, depth=8, full=False):
    """Y'CbCr from its definition."""
    luma = np.dot(rgb, (red, 1 - red - blue, blue))
    values = np.array([luma, (rgb[2] - luma) / (2 - 2 * blue), (rgb[0] - luma) / (2 - 2 * red)])
    unit = 2 ** (depth - 8)
    if full:
        return np.rint(values * (2**depth - 1) + (0, 128 * unit, 128 * unit))
    return np.rint((values * (219, 224, 224) + (16, 128, 128)) * unit)


@pytest.mark.parametrize(
    ("size", "weights", "tags"),
    [
        ((720, 1280), (0.2126, 0.0722), {}),
        ((1280, 720), (0.2126, 0.0722), {}),
        ((576, 720), (0.299, 0.114), {}),
        ((720, 576), (0.299, 0.114), {}),
        ((720, 1280), (0.299, 0.114), {"colorspace": 6}),
        ((32, 48), (0.2126, 0.0722), {"colorspace": 1}),
        ((32, 48), (0.2126, 0.0722), {"colorspace": 1, "color_range": 2}),
    ],
)
def test_the_matrix_is_the_tagged_one_or_goes_by_size(lab, size, weights, tags):
    frame = lab.flat("yuv420p", codes(GREEN / 255, *weights, full="color_range" in tags), size)
    path = lab.video("a.mp4", [frame], options=LOSSLESS, **tags)
    (stored,) = read_stored(probe_video(path))
    assert np.abs(stored.shown() - GREEN).max() <= 1
    assert np.abs(stored.rgb() * 255 - GREEN).max() <= 1.5


@pytest.mark.parametrize("full", [False, True])
def test_ten_bits_stay_apart(lab, full):
    frames = [lab.flat("yuv420p10le", (level, 512, 512)) for level in (500, 501, 502)]
    path = lab.video("a.mkv", frames, codec="ffv1", layout="yuv420p10le", color_range=1 + full)
    levels = [frame.rgb()[9, 9] for frame in read_stored(probe_video(path))]
    expected = np.arange(500, 503) / 1023 if full else (np.arange(500, 503) - 64) / 876
    np.testing.assert_allclose(levels, np.tile(expected, (3, 1)).T, atol=1e-6)


@pytest.mark.parametrize(
    ("curve", "coded", "light"),
    [
        (SRGB, [0, 0.02, 0.5, 1], to_linear(np.array([0, 0.02, 0.5, 1]))),
        (HLG, [0, 0.25, 0.5, 0.75, 1], np.array([0, 1 / 48, 1 / 12, 0.264963, 1]) / 0.264963),
        (PQ, [0, 0.149946, 0.508078, 0.751827, 1], np.array([0, 1, 100, 1000, 10000]) / 203),
    ],
)
def test_curves_have_their_published_values(curve, coded, light):
    np.testing.assert_allclose(curve.to_linear(np.array(coded)), light, rtol=2e-4, atol=1e-7)
    ramp = np.linspace(0, 1, 70_000, dtype=np.float32)
    np.testing.assert_allclose(curve.from_linear(curve.to_linear(ramp)), ramp, atol=3e-5)
    np.testing.assert_allclose(curve.from_linear(np.array([-1, 99])), [0, 1], atol=1e-5)


@pytest.mark.parametrize(("transfer", "curve"), [(18, HLG), (16, PQ)])
def test_hdr_is_read_as_light(lab, transfer, curve):
    srgb = np.array([0.6, 0.1, 0.2])
    wide = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]] @ srgb
    frames = [
        lab.flat("yuv420p10le", codes(curve.from_linear(gain * wide), 0.2627, 0.0593, 10))
        for gain in (1, 4)
    ]
    tags = {"colorspace": 9, "color_primaries": 9, "color_trc": transfer}
    path = lab.video("a.mp4", frames, layout="yuv420p10le", options=LOSSLESS, **tags)
    dim, bright = read_stored(probe_video(path))
    np.testing.assert_allclose(dim.light()[9, 9], srgb, rtol=0.02)
    np.testing.assert_allclose(bright.light()[9, 9], 4 * srgb, rtol=0.02)
    np.testing.assert_allclose(to_linear(dim.shown()[9, 9] / 255), srgb, rtol=0.03)
    np.testing.assert_allclose(to_linear(bright.shown(white=4)[9, 9] / 255), srgb, rtol=0.03)


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirrored", [False, True])
def test_all_eight_orientations(lab, degrees, mirrored):
    (picture,) = lab.textured(1)
    path = lab.video(
        "a.mp4",
        [picture],
        codec="libx264rgb",
        layout="rgb24",
        options=LOSSLESS,
        turn=(degrees, mirrored),
    )
    info, expected = probe_video(path), np.rot90(picture, degrees // 90)[:, :: 1 - 2 * mirrored]
    assert (info.height, info.width) == expected.shape[:2]
    np.testing.assert_array_equal(next(read_video(path)), expected)
    np.testing.assert_array_equal(np.rint(255 * next(read_stored(info)).rgb()), picture)
    np.testing.assert_array_equal(info.display.to_stored(expected), picture)
    np.testing.assert_array_equal(info.display.to_shown(picture[..., 0]), expected[..., 0])


@pytest.mark.parametrize(("degrees", "shape"), [(0, (32, 64)), (90, (64, 32))])
def test_wide_pixels_are_stretched(lab, degrees, shape):
    picture = np.zeros((32, 48, 3), np.uint8)
    picture[8:24, 18:30] = 255
    path = lab.video("a.mp4", [picture], turn=(degrees,), sample_aspect_ratio=Fraction(4, 3))
    info, (shown,) = probe_video(path), read_video(path)
    assert shown.shape[:2] == (info.height, info.width) == shape
    assert np.ptp(np.argwhere(shown[..., 0] > 127), axis=0).tolist() == [15, 15]
    np.testing.assert_array_equal(info.display.to_stored(shown) > 127, picture > 127)


@pytest.mark.parametrize("first", ["tff", "bff"])
def test_interlaced_frames_show_their_earlier_field(lab, first):
    def bar(field):
        picture = np.zeros((32, 192, 3), np.uint8)
        picture[:, 8 * field : 8 * field + 8] = 200
        return picture

    early = (np.arange(32) % 2 == (first == "bff"))[:, None, None]
    woven = [np.where(early, bar(2 * n), bar(2 * n + 1)) for n in range(10)]
    path = lab.interlaced(woven, first)
    info, whole = probe_video(path), list(read_video(path))
    assert (info.interlaced, len(whole)) == (True, 10)
    for number, frame in enumerate(whole):
        if 0 < number < 9:
            assert np.abs(frame - bar(2 * number).astype(int)).max() < 25
        np.testing.assert_array_equal(next(read_video(path, [number], info)), frame)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 2**32))
def test_the_fast_srgb_curve_is_the_plain_one(seed):
    coded = np.random.default_rng(seed).random((5, 7, 3), np.float32) ** 3
    np.testing.assert_allclose(SRGB.to_linear(coded), to_linear(coded), rtol=1e-5)
