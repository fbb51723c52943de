"""The metre, on a rig that is known but for being half its size."""

from pathlib import Path

import numpy as np
import pytest

from blur3d.deblur.capture.clips import ImageClip
from blur3d.deblur.capture.lens import Lens
from blur3d.deblur.rig import Known
from blur3d.deblur.rig.adjust.association import MultiViewTrack
from blur3d.deblur.rig.adjust.flights import Thrown
from blur3d.deblur.rig.adjust.uncertainty import Posterior, RigState
from blur3d.deblur.rig.cameras import (
    CENTRE,
    parameters_of,
    to_camera,
)
from blur3d.deblur.rig.detect.stream import Stream
from blur3d.deblur.rig.detect.tracks import Track2D
from blur3d.deblur.rig.scale import find_unit
from blur3d.deblur.rig.solve import RigSolution
from blur3d.deblur.synthetic import PHONES
from blur3d.errors import Blur3dError
from blur3d.geometry.distortion import Distortion

TRUE = np.array([parameters_of(phone.world_from_camera) for phone in PHONES])
BEND = Distortion("FULL_OPENCV", (-0.1, *[0.0] * 7))
STREAMS = [
    Stream(p.name, ImageClip((Path(),)), Lens(p.camera, *p.size, BEND), range(9), np.arange(9) / 30)
    for p in PHONES
]
APART = np.linalg.norm(TRUE[0, CENTRE] - TRUE[1, CENTRE])


def ball(radius=0.1):
    places, tracks = np.linspace((-0.3, 0, 0.8), (0.3, 0.1, 1), 9), []
    for camera, stream in enumerate(STREAMS):
        local, lens = to_camera(TRUE[camera], places), stream.lens.camera
        seen = lens.project(local), np.tile(np.eye(2), (9, 1, 1)), radius * lens.fx / local[:, 2]
        tracks.append(Track2D(camera, stream, np.arange(9), *seen))
    return MultiViewTrack(tuple(tracks))


def clicks(*points):
    for row, stream in zip(TRUE, STREAMS, strict=True):
        rays = np.c_[BEND.apply(to_camera(row, np.array(points))), [1, 1]]
        yield f"{stream.name}.mp4:{','.join(map(str, stream.lens.camera.project(rays).ravel()))}"


def falling(radius=0.1, slowed=1, drag=0.0, floor=0.0):
    """In a rig of half its size. `drag` is per metre, and `floor` its true height."""
    down = np.array([0, 0, -9.81 * (1 - 8 * drag * radius) / 2 / slowed**2])
    lowest = None if floor is None else np.array([0, 0, (floor + radius) / 2])
    return down, Thrown(3, (ball(radius),), 2 * drag + 1e-9, 1e-4, lowest)


def scale(known, gravity=None, error=0.01):
    """`error` is that of gravity, as a share."""
    cameras, notes, covariance = TRUE.copy(), [], np.zeros((36, 36))
    cameras[:, CENTRE] /= 2
    down, thrown = gravity or (np.zeros(3), None)
    covariance[2, 2] = (error * down[2]) ** 2
    posterior = Posterior(RigState(cameras, down), covariance, ball().observations(cameras))
    solution = RigSolution(posterior, "", [ball()], thrown)
    return find_unit(known, solution, STREAMS, notes), " ".join(notes)


@pytest.mark.parametrize(
    "known",
    [
        Known(distance=("A", "b", APART)),
        Known(length=2.5, ends=tuple(clicks((-1, 0, 0), (1, 0, 1.5)))),
        Known(ball_diameter=0.2),
    ],
)
def test_a_length_gives_the_metre(known):
    assert scale(known)[0].length == pytest.approx(0.5, rel=0.003)


def test_ends_in_another_order_are_refused():
    ends = [*clicks((-1, 0, 0), (1, 0, 1.5))][:1] + [*clicks((1, 0, 1.5), (-1, 0, 0))][1:]
    with pytest.raises(Blur3dError, match="in the same order"):
        scale(Known(length=2.5, ends=tuple(ends)))


@pytest.mark.parametrize(
    ("gravity", "cue"),
    [
        (falling(), "cameras 1.5 m above the floor"),
        (falling(0.0335, drag=0.02, floor=None), "a tennis ball"),
        (falling(0.02, drag=0.13, floor=1), "a table-tennis ball"),
        (falling(0.15, drag=0.1), "above the floor"),
    ],
)
def test_gravity_gives_metres_if_another_cue_agrees(gravity, cue):
    found, _ = scale(Known(), gravity)
    assert found.length == pytest.approx(0.5, rel=0.003)
    assert cue in found.source


def test_a_light_ball_is_less_sure():
    heavy, light = (scale(Known(), falling(0.15, drag=drag))[0].error for drag in (0, 0.1))
    assert heavy == pytest.approx(0.01, rel=0.02)
    assert light > 0.03


@pytest.mark.parametrize(
    ("gravity", "error", "cause"),
    [
        (None, 0, "film a ball"),
        (falling(), 0.2, "only to 20%"),
        (falling(0.15, drag=0.3), 0.01, "a heavy ball"),
        (falling(floor=None), 0.01, "the ball is 0.200 m across, but nothing confirms it"),
        (falling(slowed=2), 0.01, "slow motion"),
        (falling(slowed=8), 0.01, "slow motion"),
        (falling(0.03, slowed=2, drag=0.02, floor=None), 0.01, "slow motion"),  # No basketball.
        (falling(0.02, slowed=2, drag=0.13, floor=1), 0.01, "slow motion"),  # Low over a table.
    ],
)
def test_metres_are_never_guessed(gravity, error, cause):
    found, notes = scale(Known(), gravity, error)
    assert (found.source, found.length) == ("", pytest.approx(APART / 2))
    assert cause in notes
    assert "arbitrary units" in notes


def test_the_surer_source_wins():
    assert "gravity" in scale(Known(ball_diameter=0.205), falling(floor=None))[0].source


@pytest.mark.parametrize(("times", "slowed", "falls"), [(2, 1, "19.62"), (1, 2, "2.45")])
def test_a_length_that_gravity_denies_is_kept_but_not_trusted(times, slowed, falls):
    found, notes = scale(Known(distance=("a", "b", times * APART)), falling(slowed=slowed))
    assert found.length == pytest.approx(0.5 / times)
    assert found.error > 0.5
    assert f"falls at {falls} m/s²" in notes
