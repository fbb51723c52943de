from types import SimpleNamespace

import numpy as np
import pytest

from blur3d.background.pixels import to_tone
from blur3d.deblur.rig.initialise.room import RoomView
from blur3d.deblur.synthetic import Phone
from blur3d.deblur.synthetic.people import hall
from blur3d.geometry.camera import Camera

PHONE = Phone("a", (2.4, 2.9, 1.8), size=(320, 240), zoom=0.67, k1=0)
NOMINAL = Camera.from_fov(*PHONE.size)


def room_view(marked):
    plate = to_tone(np.float32(PHONE.view(hall(marked=marked))[0])).reshape(240, 320, 3)
    stream = SimpleNamespace(normalised=lambda pixels: NOMINAL.rays(pixels)[..., :2])
    return RoomView.of(SimpleNamespace(plate=plate, stream=stream), np.ones(11, bool))


def test_a_halls_lines_give_a_wide_lens_and_deny_one_that_fits_only_some_of_them():
    room, true = room_view(marked=True), np.log(PHONE.camera.fx / NOMINAL.fx)
    assert room.log_focal == pytest.approx(true, abs=0.02)
    assert room.denies(true + 0.26)
    assert not room.denies(true)


def test_a_mottled_floor_is_no_square_room():
    room = room_view(marked=False)
    assert not (room and room.is_square)
