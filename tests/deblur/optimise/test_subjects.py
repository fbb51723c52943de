from dataclasses import replace

import numpy as np
import pytest

from blur3d.background import outlines
from blur3d.deblur.optimise.outliner import Outliner, SubjectClick
from blur3d.deblur.optimise.plates import cleared_plates, is_in_static_field, unoccluded
from blur3d.deblur.optimise.thumbnails import Thumbnail
from blur3d.deblur.optimise.tracking.subjects import new_subjects

BALL, FOOT, BYSTANDER = np.array([(0, 0, 0), (0, 0.5, 0), (1, -0.7, 0)])
"""In frame 4. Only the ball differs from the frames' own plates."""


def disc(view, centre, radius):
    pixel, depth = view.project(centre)
    return np.linalg.norm(view.pixels() - pixel, axis=-1) < view.camera.fx * radius / depth


def whole(view):
    return disc(view, BALL, 0.38) | disc(view, FOOT, 0.2)


@pytest.fixture
def planted(filming):
    """The frames show a white foot under the ball, and so do the plates."""

    def painted(view, pictures):
        return np.where(disc(view, FOOT, 0.2)[..., None], 255, pictures)

    context, state = filming(painted=painted)
    return context, replace(state, plates=[*map(painted, state.views, state.plates)])


@pytest.mark.parametrize("way", ["detected", "missed in one view", "clicked"])
def test_a_subject_gets_its_still_foot_and_the_plates_lose_it(planted, monkeypatch, way):
    context, state = planted
    views, asked = state.views, []

    def detected(_, camera, frame):
        is_found = way == "detected" or (way != "clicked" and camera != 1)
        return [disc(views[camera], BYSTANDER, 0.3)] + [whole(views[camera])] * is_found

    def clicked(_, click):
        asked.append(click.camera)
        outline = whole(views[click.camera])
        return outline & outline[*click.pixel[::-1].round().astype(int)]

    monkeypatch.setattr(Outliner, "outlines", detected)
    monkeypatch.setattr(Outliner, "outline_at", clicked)
    clicks = [SubjectClick("", 2, 4, views[2].project(FOOT)[0])] * (way == "clicked")
    context = replace(context, outliner=Outliner(context.stores, clicks))
    ((cleared, cells, cell),) = new_subjects(context, state.with_bodies(), 4)
    assert np.linalg.norm(cells - FOOT - (0, 0.1, 0), axis=1).min() < cell
    assert sorted(asked) == [0, 1, 2] * len(clicks)
    for view, before, after in zip(views, state.plates, cleared.plates, strict=True):
        assert after.max() < 70 < before.max()
        np.testing.assert_array_equal(*(each[~disc(view, FOOT, 0.6)] for each in (before, after)))


def test_a_right_plate_stays_where_the_hull_is_wider_than_its_subject(filmed):
    context, state = filmed
    cells = np.mgrid[-1:1:30j, -1:1:30j, -1:1:30j]
    plates = [*state.plates[:2], state.plates[2] + np.indices((64, 96, 3), np.uint8)[1] % 2]
    seen = Thumbnail.all_at(context, replace(state, plates=plates), 4)
    given = {camera: disc(state.views[camera], BALL, 0.3) for camera in (0, 1)}
    cleared = cleared_plates(seen, given, cells.reshape(3, -1).T, 0.07)
    np.testing.assert_array_equal(cleared[2], plates[2])


def test_a_subject_that_has_a_body_is_not_new(filmed, monkeypatch):
    context, state = filmed
    monkeypatch.setattr(Outliner, "outlines", lambda _, c, f: [disc(state.views[c], BALL, 0.38)])
    context = replace(context, outliner=Outliner(context.stores))
    assert [len([*new_subjects(context, each, 4)]) for each in (state.with_bodies(), state)] == [
        1,
        0,
    ]


def test_the_networks_see_few_frames_and_each_once(filmed, monkeypatch):
    calls, outliner = [], Outliner(filmed[0].stores)
    monkeypatch.setattr(outlines, "find_outlines", lambda _, moving: calls.append(1) or [moving])
    found = [len(outliner.outlines(0, frame)) for frame in (4, 4, 1, 7, 2, 1)]
    assert (found, len(calls)) == ([1, 1, 1, 1, 0, 1], 3)


@pytest.mark.parametrize(("depth", "is_in"), [(3.7, True), (6, False)])
def test_the_static_field_is_blamed_only_if_it_lies_on_the_subject(filmed, depth, is_in):
    context, state = filmed
    covered = [each.near(0) for each in Thumbnail.all_at(context, state, 4)]
    plates = [
        s.plate + np.uint8(c)[..., None] for s, c in zip(context.stores, covered, strict=True)
    ]
    context = replace(context, occluders=[each + 1 / depth for each in context.occluders])
    state = replace(state, plates=plates)
    assert is_in_static_field(context, state) == is_in
    np.testing.assert_array_equal(np.equal(unoccluded(context, state).occluders, 0), covered)
