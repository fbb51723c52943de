"""The steps of restoring, each against mathematics or a known truth."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blur3d.background.pixels import to_tone
from blur3d.restore.layers import match
from blur3d.restore.layers.motion import MotionGrid, basis
from blur3d.restore.layers.smear import new_scratch, smear
from blur3d.restore.plan import parts
from blur3d.restore.plate import clean_plate
from blur3d.restore.reader import VideoReader
from blur3d.restore.synthetic import Swing

WALL = to_tone(Swing(0.5).wall)
speeds = st.floats(-12, 12)


@given(speeds, speeds, st.floats(-4, 4), st.floats(0.1, 1))
def test_a_smear_is_the_mean_of_many_shifted_pictures(vx, vy, bend, shutter):
    y, x = np.indices((64, 64))
    layer = np.float32(np.exp(-((x - 32) ** 2 + (y - 32) ** 2) / 40)[..., None] * np.ones(4))
    controls = np.zeros((9, 9, 16), np.float32)
    controls[..., :3] = vx, vy, bend
    blocks = np.array(list(product(range(4, 60, 4), repeat=2)), np.int32)
    smear(
        layer, blocks, controls @ basis(0, shutter), 8, new_scratch(), out := np.zeros_like(layer)
    )
    t = shutter * np.linspace(-0.4975, 0.4975, 200)[:, None, None]
    mean = np.exp(-((x - 32 - vx * t - bend * t**2) ** 2 + (y - 32 - vy * t) ** 2) / 40).mean(
        axis=0
    )
    assert np.abs(out[..., 3] - mean).max() < 0.02


def test_a_surface_that_stretches_stays_opaque():
    paths = np.zeros((9, 9, 8), np.float32)
    paths[..., 2] = 0.6 * (8 * np.arange(9) - 32)
    blocks, out = (
        np.array(list(product(range(4, 60, 4), repeat=2)), np.int32),
        np.zeros((64, 64, 4), "f"),
    )
    smear(np.ones_like(out), blocks, paths, 8, new_scratch(), out)
    assert np.abs(out[20:44, 20:44] - 1).mean() < 0.03


@given(st.floats(-2, -0.5), st.floats(0.5, 2), speeds, speeds)
def test_the_course_passes_through_the_moves_at_their_times(before, after, first, second):
    moves = {before: np.full((3, 3, 2), first), after: np.full((3, 3, 2), second)}
    motion = MotionGrid.through(moves, np.ones((3, 3), np.float32), 2, 4).on((16, 16), 8, 1)
    for number, (time, move) in enumerate(moves.items()):
        paths = motion.controls @ basis(time, 0.5, number)
        np.testing.assert_allclose(paths[..., :2], 4 * move[0, 0, 0], atol=1e-3)


def match_frame(*places):
    """Alike bars, three pixels wide, before a wall."""
    plate, moving = WALL[:40, :60].copy(), np.zeros((40, 60), np.float32)
    for x, y in places:
        moving[y : y + 12, x : x + 3] = 1
    return match.MatchFrame(
        np.where(moving[..., None] > 0, np.float32([0.9, 0.3, 0.2]), plate), plate, moving
    )


def test_a_fast_limb_is_not_taken_for_its_twin_that_stands_still():
    own, others = (
        match_frame((24, 14), (30, 14)),
        {-1: match_frame((10, 10), (30, 14)), 1: match_frame((38, 18), (30, 14))},
    )
    flows = match.match(own, others)
    assert [flows[time][10, 12].tolist() for time in (-1, 1)] == [[-14, -4], [14, 4]]
    assert [flows[time][10, 15].tolist() for time in (-1, 1)] == [[0, 0], [0, 0]]


@given(st.integers(0, 1000))
def test_the_costs_of_moves_are_the_plain_sums(seed):
    random = np.random.default_rng(seed)
    own, other = (
        match.MatchFrame(*random.random((2, 7, 7, 3), "f") / 4, random.random((7, 7), "f"))
        for _ in "ab"
    )
    other.moving[2] = -1
    costs = match.move_costs(own, other, np.arange(25).reshape(5, 5), 1)
    plain = np.zeros((5, 5, 3, 3))
    for y, x, j, i in np.ndindex(7, 7, 3, 3):
        to, moving = (np.clip(y + j - 1, 0, 6), np.clip(x + i - 1, 0, 6)), own.moving[y, x]
        error, plates = own.tones[y, x] - other.tones[to], own.plate[y, x] - other.plate[to]
        clear = np.clip(error @ plates / (plates @ plates + 1e-3), 0, 1 - 0.7 * moving)
        unlike = min(np.abs(error - clear * plates).mean() / match.UNLIKE_TONE, 1)
        cost = unlike + match.GONE * abs(moving - other.moving[to])
        tents = ((1 - np.abs(along / match.CELL - np.arange(5))).clip(min=0) for along in (y, x))
        plain[..., j, i] += (
            moving * np.outer(*tents) * (match.OUTSIDE if other.moving[to] < 0 else cost)
        )
    np.testing.assert_allclose(costs, plain.reshape(costs.shape), atol=1e-4)


@given(st.integers(0, 1000))
def test_beliefs_are_the_plain_messages(seed):
    random, size = np.random.default_rng(seed), 9
    costs, stiffness = 4 * random.random((4, size, size), "f"), random.random((4, 4), "f") / 4
    links = np.array([[1, 2, -1, -1], [-1, 3, 0, -1], [3, -1, -1, 0], [-1, -1, 2, 1]])
    moves = np.indices((size, size)).reshape(2, -1, 1)
    apart = np.minimum(np.abs(moves - moves.swapaxes(1, 2)).sum(axis=0), match.TEAR_PX)
    heard = np.zeros((4, 4, size**2))
    for sweep in range(match.SWEEPS):
        for node, side in product(range(4)[:: (-1) ** sweep], (2, 3) if sweep % 2 else (0, 1)):
            if links[node, side] >= 0:
                offer = (costs[node].ravel() + heard[node].sum(axis=0)) / 2 - heard[node, side]
                message = (offer + stiffness[node, side] * apart).min(axis=1)
                heard[links[node, side], (side + 2) % 4] = message - message.min()
    plain = costs + heard.sum(axis=1).reshape(costs.shape)
    np.testing.assert_allclose(match.beliefs(costs, links, stiffness), plain, atol=1e-4)


@given(st.integers(1, 2000), st.integers(1, 300))
def test_parts_cover_the_frames_once_and_evenly(count, most):
    pieces = parts(range(5, 5 + count), most)
    assert [number for piece in pieces for number in piece] == list(range(5, 5 + count))
    assert max(map(len, pieces)) <= most
    assert max(map(len, pieces)) == pytest.approx(min(map(len, pieces)), abs=1)


def test_a_repeated_motion_stays_out_of_the_plate(studio):
    """24 even steps through these 231 frames would all show one pose."""
    cycle = studio.filmed(times=(3, 5, 7, 9, 11, 12, 10, 8, 6, 4))
    reader = VideoReader.open(studio.video(frames=(24 * cycle)[:231]))
    plate = reader.light(clean_plate(reader, range(231)))
    assert (np.abs(plate - studio.scene.wall).max(axis=2) > 0.1).mean() < 0.005
