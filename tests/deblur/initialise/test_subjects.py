import numpy as np
import pytest

from blur3d.deblur.initialise.hull import Silhouette, find_hull
from blur3d.deblur.initialise.subjects import match, silhouettes
from blur3d.deblur.synthetic.stage import looking_at
from blur3d.deblur.viewpoint import Viewpoint
from blur3d.geometry.camera import Camera

RADIUS = 0.16
VIEWS = [
    Viewpoint(Camera.centred(96, 72, 100), looking_at(np.array([x, y, 1.8]), (0, 0, 0.8)), 96, 72)
    for x, y in ((0, -3.5), (3.4, -0.8), (1.5, 3), (-2.5, 2.5))
]


def outline(view, place, lowest=RADIUS):
    """Of an upright capsule."""
    pixels, depths = view.project(np.linspace((*place, lowest), (*place, 1.5), 30))
    return (
        np.linalg.norm(view.pixels()[:, :, None] - pixels, axis=-1) < 100 * RADIUS / depths
    ).any(2)


@pytest.mark.parametrize("seed", range(5))
def test_outlines_are_matched_in_any_order_and_one_that_is_alone_is_not(seed):
    rng = np.random.default_rng(seed)
    places = np.array([(-0.6, -0.4), (0.6, -0.3), (0, 0.6)]) + rng.uniform(-0.15, 0.15, (3, 2))
    true = [[outline(view, place) for place in places] for view in VIEWS]
    given = [[own[index] for index in rng.permutation(3)] for own in true]
    given[0].append(np.pad(np.ones((12, 4), bool), ((2, 58), (88, 4))))
    given[seed % 4].pop(0)
    subjects = match(VIEWS, given)
    assert sorted(len(subject.outlines) for subject in subjects) == [3, 4, 4]
    for subject in subjects:
        who = np.linalg.norm(places - subject.centre[:2], axis=1).argmin()
        assert all(mask is true[view][who] for view, mask in subject.outlines.items())


def test_two_who_touch_get_a_hull_each_down_to_feet_that_never_move():
    places, outlines, moving = np.array([(-0.15, -0.1), (0.15, 0.1)]), [], []
    for view in VIEWS:
        near, far = sorted(places, key=lambda place: np.linalg.norm(view.position[:2] - place))
        outlines.append([outline(view, near), outline(view, far) & ~outline(view, near)])
        changed = outline(view, near, 0.7) | outline(view, far, 0.7)
        none = np.zeros_like(changed)
        moving.append(Silhouette(view, changed, changed, none, ~changed, np.zeros(none.shape)))
    rng, subjects = np.random.default_rng(0), match(VIEWS, outlines)
    together = find_hull(moving, 1, rng)[0]
    assert together[:, 2].min() > 0.3
    assert np.linalg.norm(together[:, :2].mean(axis=0)) < 0.05
    owners = set()
    for subject in subjects:
        cells = find_hull(silhouettes(moving, subject, subjects), 1, rng)[0]
        gaps = np.linalg.norm(cells[:, None, :2] - places, axis=2)
        owners.add(who := gaps.mean(axis=0).argmin())
        assert np.mean(gaps[:, 1 - who] < RADIUS) < 0.05 < 0.5 < np.mean(gaps[:, who] < RADIUS)
        assert cells[:, 2].min() < 0.1 < 1.55 < cells[:, 2].max()
    assert owners == {0, 1}
