"""Parts of a capture, masks, and streaming."""

import tracemalloc
from dataclasses import astuple

import numpy as np
import pytest

from blur3d.deblur.capture import load_capture
from blur3d.errors import Blur3dError


@pytest.fixture(params=["videos", "folders"])
def filmed(studio, request):
    studio.frames = 8
    studio.llff()
    studio.videos() if request.param == "videos" else studio.images("{name}/{frame}.png")
    return studio


@pytest.mark.parametrize(
    ("frames", "numbers"),
    [("2:5", [2, 3, 4]), ("1::3", [1, 4, 7]), ("-2:", [6, 7]), (slice(6, 99), [6, 7])],
)
def test_frames(filmed, frames, numbers):
    capture = load_capture(filmed.root, frames, fps=60)
    assert list(capture.frame_numbers) == numbers
    assert capture.fps == 60 / (numbers[1] - numbers[0])
    assert filmed.shown(capture.views[1]) == [(1, number) for number in numbers]
    assert filmed.shown(capture.views[1], slice(1, 2)) == [(1, numbers[1])]


def test_scale(filmed):
    view = load_capture(filmed.root, scale=0.5).views[0]
    assert next(view.frames()).shape == (24, 32, 3)
    assert astuple(view.camera) == (35, 35, 15.5, 11.5)


def test_unequal_clips_are_cut_to_the_shortest(studio):
    studio.llff()
    studio.videos(frames=6)
    studio.video(1, frames=5)
    capture = load_capture(studio.root)
    assert studio.shown(capture.views[0]) == [(0, number) for number in range(5)]
    assert "length of cam01" in capture.notes[0]


def test_frames_stream(studio):
    studio.size = (320, 240)
    studio.llff()
    studio.videos(frames=60)
    tracemalloc.start()
    count = sum(1 for view in load_capture(studio.root).views for _ in view.frames())
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 180
    assert peak < 8 * 320 * 240 * 3


def write_masks(studio, frames, background=0):
    for number in range(frames):
        mask = np.full((48, 64), background, np.uint8)
        mask[8:16, 4 * number : 4 * number + 8] = 1 - background
        studio.image(f"masks/cam01/{number}.png", mask)


def test_object_masks_follow_frames_and_scale(filmed):
    write_masks(filmed, 8)
    capture = load_capture(filmed.root, "2:4", 0.5)
    assert capture.view("cam00").object_masks() is None
    corners = [np.argwhere(mask)[[0, -1]].tolist() for mask in capture.views[1].object_masks()]
    assert corners == [[[4, 4], [7, 7]], [[4, 6], [7, 9]]]


def test_too_few_or_inverted_object_masks(filmed):
    write_masks(filmed, 5)
    with pytest.raises(Blur3dError, match="5 masks of cam01"):
        load_capture(filmed.root)
    write_masks(filmed, 8, background=1)
    with pytest.raises(Blur3dError, match="make objects white"):
        list(load_capture(filmed.root).views[1].object_masks())


def test_nerfstudio_masks_say_what_to_ignore(studio):
    studio.videos()
    mask = np.full((48, 64), 255, np.uint8)
    mask[:10] = 0
    studio.image("masks/a.png", mask)
    studio.transforms(edit=lambda document: document["frames"][1].update(mask_path="masks/a.png"))
    first, second, _ = load_capture(studio.root).views
    assert (first.valid, second.object_masks()) == (None, None)
    np.testing.assert_array_equal(second.valid, mask > 0)
