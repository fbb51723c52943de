import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blur3d.background.pixels import srgb_to_tone
from blur3d.deblur import load_capture
from blur3d.deblur.optimise.frames import FrameStore, Rectangle, downsampled_tones, to_srgb8
from blur3d.deblur.synthetic import Stage, make_capture


def test_codes_survive_a_trip_through_tones():
    codes = np.arange(256, dtype=np.uint8).reshape(16, 16)
    assert np.array_equal(to_srgb8(srgb_to_tone(codes)), codes)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    stage = Stage(cameras=2, frames=6, width=150, height=110)
    view = load_capture(make_capture(tmp_path_factory.mktemp("capture"), stage)).views[0]
    return FrameStore(view, 2, lambda: None), list(view.frames())


@settings(max_examples=30)
@given(st.integers(0, 5), st.integers(0, 17), st.integers(0, 12), st.sampled_from([1, 2, 4]))
def test_any_part_of_a_frame_reads_back_within_its_noise(stored, frame, left, top, scale):
    (store, frames), box = stored, Rectangle(8 * left, 8 * top, 72, 48)
    found, wanted = (
        store.picture(frame, box, scale),
        downsampled_tones(box.of(frames[frame]), scale),
    )
    inside = np.s_[: (110 - box.top) // scale, : (150 - box.left) // scale]
    assert np.abs(found - wanted)[inside].max() < 0.04
