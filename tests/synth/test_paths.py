"""A batch's motions as arrays, against NumPy's streams and the plain formula."""

import numpy as np
import pytest

from blur3d import Camera, Motion, MotionBlur, Trajectory
from blur3d.synth.exposure import CameraExposure
from blur3d.synth.platforms import PLATFORMS
from blur3d.synth.seeds import normals, stream, uniforms

SIZE = 90, 160


def axes(motion, move, times):
    rng = move.stream("axis")
    start, paces = rng.uniform(0, 2 * np.pi), motion.wander * rng.uniform(0.3, 1, 4)
    waves = np.sin(np.outer(times, paces) + rng.uniform(0, 2 * np.pi, 4))
    bearing, roll = start + waves[:, :3].sum(axis=1), motion.roll * waves[:, 3]
    bearing, across = (
        np.arctan2(motion.pitch * np.sin(bearing), np.cos(bearing)),
        (1 - roll**2) ** 0.5,
    )
    return np.column_stack([across * np.sin(bearing), across * np.cos(bearing), roll])


def plain_path(motion, move, camera, time):
    rate, span = move.turn, move.exposure + abs(move.readout)
    if move.streak is not None:
        shares = (np.arange(6) + 0.5) / 6
        x = (shares[:, None, None] * SIZE[1] - camera.cx) / camera.fx
        y = (shares[:, None] * SIZE[0] - camera.cy) / camera.fy
        nod, yaw, roll = axes(motion, move, time + move.exposure * (shares - 0.5)).T
        across = camera.fx * ((1 + x * x) * yaw - x * y * nod - y * roll)
        down = camera.fy * (x * y * yaw - (1 + y * y) * nod + x * roll)
        rate = move.streak / np.median(np.hypot(across, down).mean(axis=-1)) / move.exposure
    times = np.linspace(-span / 2, span / 2, 33)
    steps = axes(motion, move, time + (times[1:] + times[:-1]) / 2) * rate * span / 32
    turns = np.cumsum([np.zeros(3), *steps], axis=0)
    heading = motion.heading or move.stream("heading").standard_normal(3)
    positions = np.outer(times, heading) * move.speed / np.linalg.norm(heading)
    return Trajectory(positions, turns - turns[16], times, move.readout).centred()


@pytest.mark.parametrize("options", [*PLATFORMS, {"streak": (3, 90)}, {"speed": 3, "pitch": 0}])
def test_a_batch_s_paths_are_those_of_the_formula(options):
    motion, rng = Motion.of(options), np.random.default_rng(1)
    moves, times = [motion.draw(rng) for _ in range(8)], rng.uniform(0, 9, 8)
    cameras = [Camera(150 + 9 * i, 160, 70, 40 + i) for i in range(8)]
    paths = motion.paths(moves, cameras, SIZE, times)
    for i, own in enumerate(zip(moves, cameras, times, strict=True)):
        expected, k = plain_path(motion, *own), own[1].matrix
        for path in paths[i], motion.path(*own[:2], SIZE, own[2]):
            np.testing.assert_allclose(path.positions, expected.positions, atol=1e-13)
            np.testing.assert_allclose(path.rotations, expected.rotations, atol=1e-13)
            assert (path.readout, path.turns) == (pytest.approx(expected.readout), expected.turns)
        turns = k @ (expected.rotations - np.eye(3)) @ np.linalg.inv(k)
        matrices = np.dstack([turns, expected.positions @ k.T])
        for found in paths.matrices[i], CameraExposure(own[1], expected, True, None).matrices:
            np.testing.assert_allclose(found, matrices, atol=1e-10)


@pytest.mark.parametrize("purpose", ["", "axis", "heading"])
def test_many_streams_are_numpy_s_own(purpose):
    seeds = [0, 1, 2**32 - 1, 2**32, *np.random.default_rng(0).integers(2**63, size=40).tolist()]
    assert (uniforms(seeds, purpose, 9) == [stream(s, purpose).random(9) for s in seeds]).all()
    expected = [stream(seed, purpose).standard_normal(3) for seed in seeds]
    assert (normals(seeds, purpose, 3) == expected).all()


def test_a_seed_gives_the_draws_that_it_always_has():
    rng, expected = np.random.default_rng(5), []
    for _ in range(20):
        blurs = rng.random() < 0.5
        expected.append((3 + 12 * rng.random(5)[4], rng.integers(2**53)) if blurs else None)
    draws = MotionBlur().draws(20, np.random.default_rng(5))
    assert [draw and (draw.streak, draw.seed) for draw in draws] == expected
