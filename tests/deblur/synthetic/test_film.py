import numpy as np
import pytest

from blur3d.colour import to_linear, to_srgb
from blur3d.deblur.capture import load_capture
from blur3d.deblur.scoring import psnr, read_truth
from blur3d.deblur.synthetic import Stage, make_capture
from blur3d.deblur.synthetic.actors import movers
from blur3d.deblur.synthetic.film import Film
from blur3d.deblur.synthetic.solids import Solid
from blur3d.deblur.synthetic.stage import poses, room

STAGE = Stage(cameras=2, frames=8, width=80, height=60)


@pytest.fixture(scope="module")
def filmed(tmp_path_factory):
    folder = make_capture(tmp_path_factory.mktemp("filmed"), STAGE)
    return load_capture(folder), read_truth(folder)


def test_the_truth_agrees_with_the_poses(filmed):
    capture, truth = filmed
    view, track = capture.view("cam00"), truth.tracks[0]
    for frame in range(1, 7):
        point = np.linalg.inv(view.world_from_camera) @ [*track.positions[frame], 1]
        rows, columns = np.nonzero(truth.frame(frame)[1])
        assert view.camera.project(point[:3]) == pytest.approx((columns.mean(), rows.mean()), abs=1)
    slopes = np.gradient(track.positions, 1 / capture.fps, axis=0, edge_order=2)
    np.testing.assert_allclose(track.velocities, slopes, atol=2e-3)
    assert truth.shutter == STAGE.shutter


def test_only_what_moves_is_blurred(filmed):
    capture, truth = filmed
    (blurred,), (sharp, moving) = capture.views[0].frames(slice(3, 4)), truth.frame(3)
    assert psnr(blurred[moving], sharp[moving]) < 20
    assert psnr(blurred[~moving], sharp[~moving]) > 38


def test_the_blur_is_the_mean_of_sharp_frames_in_linear_light(filmed):
    capture, truth = filmed
    film, (block,) = Film.of(STAGE, poses(STAGE)[0], room(STAGE)), movers(STAGE)
    times = 3 + STAGE.shutter * np.linspace(-0.48, 0.48, 25)
    sharp = np.array([film.expose([block.parts(time)] * 4)[0] for time in times]) / 255
    (blurred,), (_, moving) = capture.views[0].frames(slice(3, 4)), truth.frame(3)
    in_light = psnr(blurred[moving], to_srgb(to_linear(sharp).mean(0))[moving])
    assert in_light > max(30, psnr(blurred[moving], sharp.mean(0)[moving]) + 3)


def regions(folder, **options):
    stage = Stage(cameras=1, frames=6, width=48, height=36, **options)
    truth = read_truth(make_capture(folder, stage))
    return np.array([truth.frame(frame)[1] for frame in range(6)]), truth


def test_an_object_may_rest(tmp_path):
    moving, truth = regions(tmp_path, action="rest")
    assert (moving == moving[0]).all((1, 2)).tolist() == [True] * 3 + [False] * 3
    assert not truth.tracks[0].velocities[:3].any()


def test_an_object_may_enter_and_leave(tmp_path):
    moving, _ = regions(tmp_path, action="pass", shutter=0.2)
    assert moving.any((1, 2))[[0, 2, 3, 5]].tolist() == [False, True, True, False]


def test_a_screen_changes_but_is_no_object(tmp_path):
    moving, truth = regions(tmp_path, objects=0, screen=True)
    assert not truth.tracks
    assert psnr(truth.frame(0)[0][moving[0]], truth.frame(1)[0][moving[0]]) < 20


def test_a_bar_bends_about_its_centroid():
    (bar,) = movers(Stage(action="bend"))
    chains = np.array([[part.centre for part in bar.parts(frame)] for frame in (2, 5.5)])
    np.testing.assert_allclose(chains.mean(1), [bar.position(2), bar.position(5.5)])
    bent, straight = np.linalg.norm(chains[:, 0] - chains[:, -1], axis=-1)
    assert bent < 0.96 * straight


@pytest.mark.parametrize(("shape", "slant"), [("box", 4), ("post", 4.2), ("ball", 4.2)])
def test_rays_hit_solids_where_geometry_says(shape, slant):
    solid = Solid(shape, (1, 1, 1), (0, 5, 0), np.ones((1, 2, 2, 3)))
    eyes = np.array([[0, 0, 0], [0.6, 0, 0], [1.1, 0, 0]])
    distances = solid.distances(eyes, np.tile([0.0, 1, 0], (3, 1)))
    np.testing.assert_allclose(distances, [4, slant, np.inf])
