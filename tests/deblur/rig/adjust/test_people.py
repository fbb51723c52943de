"""Matching figures between cameras, with the true rig."""

from types import SimpleNamespace

import numpy as np
import pytest

from blur3d.deblur.capture.lens import Lens
from blur3d.deblur.rig.adjust.people import FigureSamples
from blur3d.deblur.rig.cameras import START, parameters_of
from blur3d.deblur.rig.detect.figures import FigureLinker
from blur3d.deblur.rig.detect.stream import Stream
from blur3d.deblur.synthetic import Phone, Walker
from blur3d.deblur.synthetic.people import draw_people

EYES = (-3, -2.6, 1.9), (2.9, -2.7, 1.4), (2.6, 3, 2.1)
PHONES = [Phone("", eye, 10, 0, 0.4, size=(200, 150), k1=0) for eye in EYES]
PAIR = Walker((-1, 0), (0.2, 0.2)), Walker((1, 0.3), (0.2, 0.2), height=1.6)
BYSTANDER = Walker((3.4, 3.9), (0.2, 0.2))
"""Behind the third camera."""


@pytest.fixture(scope="module")
def views():
    def view(camera, phone):
        linker, empty = FigureLinker(), np.zeros((150, 200, 3), np.uint8)
        for frame, time in enumerate(phone.times):
            pictures = (
                draw_people(empty, [walker], [time], phone.eye, phone.project)
                for walker in (*PAIR, BYSTANDER)
            )
            linker.add(frame, [picture.any(2) for picture in pictures if picture.any()])
        clip, lens = SimpleNamespace(downwards=(0, 1)), Lens(phone.camera, *phone.size)
        stream = Stream("", clip, lens, range(len(phone.times)), phone.times)
        return SimpleNamespace(times=phone.times, figures=linker.figures(camera, stream))

    return [view(*own) for own in enumerate(PHONES)]


def test_each_person_is_matched_at_each_instant_and_a_bystander_is_not(views):
    cameras = np.array([parameters_of(phone.world_from_camera) for phone in PHONES])
    samples = FigureSamples.of(views, cameras)
    people, _ = samples.match(cameras, 3)
    assert len(samples.figures) > people.size == 2 * 4 * 3
    places = samples.triangulate(people, cameras).mean(1)[:, :2]
    for place, time in zip(places, samples.times[people[:, 0]], strict=True):
        assert min(np.linalg.norm(walker.place(time)[:2] - place) for walker in PAIR) < 0.08


def test_cameras_that_never_record_together_match_nobody(views):
    cameras = np.array([parameters_of(phone.world_from_camera) for phone in PHONES])
    cameras[2, START] = 9
    people, support = FigureSamples.of(views, cameras).match(cameras, 3)
    assert (len(people), support) == (0, 0)
