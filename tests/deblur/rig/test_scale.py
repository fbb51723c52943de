"""The metre, on a rig that is known but for being half its size."""

from pathlib import Path

import numpy as np
import pytest

from blur3d.deblur.capture.clips import ImageClip
from blur3d.deblur.capture.lens import Distortion, Lens
from blur3d.deblur.rig import Known
from blur3d.deblur.rig.adjust import Estimate
from blur3d.deblur.rig.bundle import PLACE, Sightings, in_camera, row_of
from blur3d.deblur.rig.gravity import Gravity
from blur3d.deblur.rig.reel import Reel
from blur3d.deblur.rig.scale import find_scale
from blur3d.deblur.rig.things import Thing
from blur3d.deblur.rig.tracks import Track
from blur3d.deblur.synthetic import PHONES
from blur3d.errors import Blur3dError

TRUE = np.array([row_of(phone.world_from_camera) for phone in PHONES])
BEND = Distortion("FULL_OPENCV", (-0.1, *[0.0] * 7))
REELS = [
    Reel(p.name, ImageClip((Path(),)), Lens(p.camera, *p.size, BEND), range(9), np.arange(9) / 30)
    for p in PHONES
]
APART = np.linalg.norm(TRUE[0, PLACE] - TRUE[1, PLACE])


def ball(radius=0.1):
    places, tracks = np.linspace((-0.3, 0, 0.8), (0.3, 0.1, 1), 9), []
    for camera, reel in enumerate(REELS):
        local, lens = in_camera(TRUE[camera], places), reel.lens.camera
        seen = lens.project(local), np.tile(np.eye(2), (9, 1, 1)), radius * lens.fx / local[:, 2]
        tracks.append(Track(camera, reel, np.arange(9), *seen))
    return Thing(tuple(tracks))


def clicks(*points):
    for row, reel in zip(TRUE, REELS, strict=True):
        rays = np.c_[BEND.apply(in_camera(row, np.array(points))), [1, 1]]
        yield f"{reel.name}.mp4:{','.join(map(str, reel.lens.camera.project(rays).ravel()))}"


def falling(error=0.01, radius=0.1):
    return Gravity(np.array([0, 0, -9.81 / 2]), error, 3, (ball(radius),))


def scale(known, gravity=None):
    rows, notes = TRUE.copy(), []
    rows[:, PLACE] /= 2
    estimate = Estimate(rows, rows == rows, Sightings.join([]), [0, 1, 2], np.zeros((33, 33)))
    return find_scale(known, gravity, estimate, REELS, [ball()], notes), " ".join(notes)


@pytest.mark.parametrize(
    "known",
    [
        Known(distance=("A", "b", APART)),
        Known(length=2.5, ends=tuple(clicks((-1, 0, 0), (1, 0, 1.5)))),
        Known(ball_diameter=0.2),
    ],
)
def test_a_length_gives_the_metre(known):
    assert scale(known)[0].metre == pytest.approx(0.5, rel=0.003)


def test_ends_in_another_order_are_refused():
    ends = [*clicks((-1, 0, 0), (1, 0, 1.5))][:1] + [*clicks((1, 0, 1.5), (-1, 0, 0))][1:]
    with pytest.raises(Blur3dError, match="in the same order"):
        scale(Known(length=2.5, ends=tuple(ends)))


def test_metres_are_never_guessed():
    assert scale(Known()) == (None, "")
    assert scale(Known(), falling())[0].metre == pytest.approx(0.5)
    for gravity, cause in (falling(error=0.2), "only to 20%"), (falling(radius=6.4), "slow motion"):
        found, notes = scale(Known(), gravity)
        assert found is None
        assert cause in notes


def test_the_surer_source_wins_unless_they_disagree():
    assert "gravity" in scale(Known(ball_diameter=0.205), falling())[0].source
    found, notes = scale(Known(distance=("a", "b", 2 * APART)), falling())
    assert found.metre == pytest.approx(0.25)
    assert "gravity is 19.62 m/s²; check" in notes
