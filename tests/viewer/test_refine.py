import numpy as np

from blur3d.deblur.viewpoint import Viewpoint
from blur3d.geometry.camera import Camera
from blur3d.viewer.refine import Refiner, ViewRequest


def shot(x=0, time=0, size=(1200, 800)):
    pose = np.eye(4)
    pose[0, 3] = x
    return ViewRequest(Viewpoint(Camera.centred(*size, 900), pose, *size), time, "sharp")


def widths(refiner, requests, **options):
    shots = (refiner.next(wanted, now_s, **options) for now_s, wanted in requests)
    return [each and each.view.width for each in shots]


def test_coarse_at_once_and_finer_with_rest():
    requests = [(now_s, shot()) for now_s in (0, 0.01, 0.1, 0.2, 1, 2)]
    assert widths(Refiner(), requests) == [190, None, 490, None, 1200, None]


def test_orbiting_stays_coarse():
    assert widths(Refiner(), [(step, shot(x=step)) for step in range(3)]) == [190] * 3


def test_playing_reuses_one_viewpoint_and_refines_on_pause():
    refiner = Refiner()
    _, first, second = (refiner.next(shot(time=step), step, playing=True) for step in range(3))
    assert first.view is second.view
    assert (second.view.width, second.time) == (490, 2)
    assert widths(refiner, [(3, shot(time=2))], playing=True) == [None]
    assert widths(refiner, [(4, shot(time=2))]) == [1200]
    assert refiner.done


def test_a_small_window_has_one_level():
    requests = [(step, shot(time=step // 2, size=(60, 40))) for step in range(4)]
    assert widths(Refiner(), requests) == [60, None, 60, None]
