"""Against many averaged renders of a scene."""

import numpy as np
import PIL.Image
import pytest
from filmed import Scene, psnr

from blur3d import Blur3dError
from blur3d.shutter import long_exposure

SLIDING = Scene(lambda t: (20 + 14 * t, 30))


def images(frames, *arguments, **options):
    return [each.image for each in long_exposure(frames, *arguments, **options)]


@pytest.mark.parametrize(
    ("scene", "shutter", "least"),
    [
        (SLIDING, 0.5, 13),
        (SLIDING, 1, 14),
        (Scene(lambda t: (20 + 10 * t, 50 - 10 * (t - 2) ** 2)), 1, 7),
        (Scene(lambda t: (20 + 9 * t, 30), pan=lambda t: (-10 - 6 * t, -10 - 2 * t)), 0.5, 11),
        (Scene(lambda t: (8 + 34 * t, 20 + 10 * t), side=7), 0.5, 11),
    ],
    ids=["half", "whole", "curved", "panning", "small and fast"],
)
def test_it_matches_a_longer_exposure(scene, shutter, least):
    frames = scene.sharp(range(5))
    gains = [
        psnr(image, truth := scene.exposed(time, shutter)) - psnr(frames[time], truth)
        for time, image in enumerate(images(frames, shutter))
    ]
    assert gains[2] > least
    assert min(gains) > 0  # The ends have one neighbour.


def test_a_thing_hides_what_it_passes():
    """Where the square is at every instant, none of the dark wall shows through."""
    truth = SLIDING.exposed(2, 1)
    covered = np.s_[34:56, 57:69]
    image = images(SLIDING.sharp(range(5)), 1)[2]
    assert abs(image[covered].mean() - truth[covered].mean()) < 2
    assert np.array_equal(image[:20], truth[:20])


def test_the_flow_is_the_travel_over_the_exposure():
    scene = Scene(lambda t: (20 + 9 * t, 30), pan=lambda t: (-10 - 6 * t, -10 - 2 * t))
    flow = list(long_exposure(scene.sharp(range(5)), 0.5))[2].flow
    assert np.median(flow[35:55, 43:63], axis=(0, 1)) == pytest.approx((4.5, 0), abs=0.3)
    assert np.median(flow[:, 100:], axis=(0, 1)) == pytest.approx((-3, -1), abs=0.1)


def test_uneven_times_give_the_same_exposure():
    times = [0, 1, 2, 4, 5]
    flow = list(long_exposure(SLIDING.sharp(times), 0.5, times=np.divide(times, 30)))[2].flow
    assert np.median(flow[35:55, 53:73], axis=(0, 1)) == pytest.approx((7, 0), abs=0.5)


@pytest.mark.parametrize("shape", [(40, 50), (1, 1), (9, 300)])
def test_a_still_clip_stays_as_it_is(shape):
    frames = np.random.default_rng(0).integers(256, size=(1, *shape, 3), dtype=np.uint8)
    assert np.array_equal(images(frames.repeat(3, axis=0), 1), frames.repeat(3, axis=0))


def test_flicker_is_no_motion():
    frames = [SLIDING.light(0) * np.float32(gain) for gain in (3, 4.5, 3.5)]
    assert max(np.abs(each.flow).max() for each in long_exposure(frames, linear=True)) < 0.2


def test_nothing_crosses_a_cut():
    first, second = SLIDING.sharp(range(4)), 255 - Scene(lambda t: (99, 9), seed=5).sharp(range(3))
    assert np.array_equal(images([*first, *second], 1), [*images(first, 1), *second])


def test_repeated_frames_count_once():
    frames = SLIDING.sharp(range(4))
    assert np.array_equal(images(frames.repeat(2, axis=0)), np.repeat(images(frames), 2, axis=0))


def test_frames_come_back_in_their_own_form():
    torch = pytest.importorskip("torch")
    grey = SLIDING.sharp(range(3))[..., 1]
    plain = images(grey)[1]
    assert (plain.shape, plain.dtype) == (grey[1].shape, np.uint8)
    assert np.array_equal(images(list(map(PIL.Image.fromarray, grey)))[1], plain)
    tensor = images(torch.from_numpy(grey)[:, None].expand(-1, 3, -1, -1) / 255)[1]
    assert (tensor.shape, tensor.dtype) == ((3, *plain.shape), torch.float32)
    assert np.abs(255 * tensor.numpy() - plain).max() < 0.6


@pytest.mark.parametrize(
    ("frames", "options", "cause"),
    [
        (np.zeros((3, 8, 8, 3)), {"shutter": 180}, "180° is 0.5"),
        (np.zeros((2, 8, 8, 3)), {}, "3 frames or more"),
        (np.zeros((3, 8, 8, 4)), {}, "grey or RGB"),
        (np.full((3, 8, 8, 3), 200.0), {}, "sRGB lies in 0..1"),
        (np.zeros((3, 8, 8, 3)), {"times": [0, 2, 1]}, "each later"),
        ([np.zeros((8, 8)), np.zeros((8, 8)), np.zeros((8, 9))], {}, "frame 2 is"),
    ],
)
def test_mistakes_are_refused_at_the_call(frames, options, cause):
    with pytest.raises(Blur3dError, match=cause):
        long_exposure(frames, **options)
