"""Free flight in timed 3D positions, against a flight that is integrated apart."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from blur3d.deblur.synthetic import Throw
from blur3d.measure.flight.fit import find_flights

UP = np.array([0.0, 0.0, 1.0])
OPEN = (50, 50)
TIMES = np.arange(48) / 30
THROWS = (
    Throw(duration_s=1.7),
    Throw((1, 0, 0.9), (-3, 2.9, 3), lift=(0.03, 0.12, 0.02), duration_s=1.7),
    Throw(velocity=(20, 0, 12), drag=0.2, walls=OPEN, duration_s=1.7),
    Throw(velocity=(0, 0, 4), drag=0, duration_s=1.7),
)


def noisy(throw, seed, error=0.004):
    return throw.positions(TIMES) + np.random.default_rng(seed).normal(0, error, (len(TIMES), 3))


def test_launch_apex_and_bounce():
    throw = Throw((0, 0, 1), (3, 0, 4), radius=0, drag=0, walls=OPEN, duration_s=1.7)
    found = find_flights(TIMES, noisy(throw, 0, 0.001), up=UP)
    (first, _), (bounce,) = found.flights, found.bounces
    assert (first.launch_speed, first.launch_angle_deg) == pytest.approx((5, 53.13), rel=0.005)
    assert (first.apex_s, first.rise) == pytest.approx((4 / 9.81, 8 / 9.81), rel=0.005)
    landing = np.sqrt(16 + 2 * 9.81)
    assert bounce.time_s == pytest.approx((4 + landing) / 9.81, abs=0.001)
    speeds = bounce.speed_before, bounce.speed_after
    assert speeds == pytest.approx(np.hypot(3, [landing, 0.88 * landing]), rel=0.005)
    assert np.isnan(found.at([-1.0, 9.0]).speed_errors).all()


def test_a_speed_that_may_be_of_either_side_of_a_bounce_says_so():
    found = find_flights(TIMES, noisy(THROWS[3], 0), up=UP)
    (bounce,) = found.bounces
    beside, clear = found.at(bounce.time_s + np.array([1e-4, 0.03])).speed_errors
    assert beside > (bounce.speed_before - bounce.speed_after) / 2 > 4 * clear


@pytest.mark.parametrize("late", np.linspace(0, 1, 7, endpoint=False))
def test_exposures_that_cut_the_corners_of_quick_bounces_give_no_sure_wrong_speed(late):
    throw = Throw((0, 0, 1), (4, 0.1, 0), drag=0, walls=(2.1, 9), duration_s=1.7)
    times = TIMES[:32] + (1 + late) / 30
    exposed = throw.positions(times[:, None] + np.linspace(-1, 1, 21) / 40).mean(1)
    places = exposed + np.random.default_rng(0).normal(0, 0.002, exposed.shape)
    state = find_flights(times, places, np.full(len(times), 0.002), up=UP).at(times)
    found, true = np.linalg.norm([state.velocities, throw.velocities(times)], axis=2)
    assert np.isfinite(found).sum() >= 26
    assert np.nanmax(np.abs(found - true) / state.speed_errors) < 3.5


@pytest.mark.parametrize("bend_m", [0.01, 0.03])
def test_one_badly_measured_flight_neither_tilts_gravity_nor_gives_sure_wrong_speeds(bend_m):
    throw = Throw((-2.5, 0, 0.6), (3, 0, 1), walls=OPEN, duration_s=2.3)
    times = np.arange(48) / 24
    last = times > throw.bounces_s[2]
    places = throw.positions(times) + np.random.default_rng(0).normal(0, 0.001, (len(times), 3))
    places[last, 1] += 4 * bend_m * np.linspace(-1, 1, last.sum()) ** 2
    found = find_flights(times, places, np.full(len(times), 0.004), up=UP)
    state = found.at(times)
    speeds = np.linalg.norm([state.velocities, throw.velocities(times)], axis=2)
    np.testing.assert_allclose(found.gravity, -9.81 * UP, atol=0.3)
    assert np.isfinite(speeds[0, ~last]).mean() > 0.9
    assert np.nanmax(np.abs(speeds[0] - speeds[1]) / state.speed_errors) < 3.5


def test_about_95_percent_of_speeds_lie_within_two_errors():
    scores = []
    for seed, throw in enumerate(THROWS * 4):
        state = find_flights(TIMES, noisy(throw, seed), np.full(len(TIMES), 0.002)).at(TIMES)
        speeds = np.linalg.norm([state.velocities, throw.velocities(TIMES)], axis=2)
        scores.append(np.abs(speeds[0] - speeds[1]) / state.speed_errors)
    scores = np.array(scores)
    assert np.isnan(scores).mean() < 0.05
    assert 0.9 < np.mean(scores[~np.isnan(scores)] < 2) < 0.995
    assert np.mean(scores[:, [0, -1]] < 2) > 0.8


@settings(max_examples=4, phases=[Phase.generate])
@given(st.floats(-3, 3), st.integers(0, 99))
def test_any_frame_and_unit_give_the_same_flight(power, seed):
    turn, unit = Rotation.random(None, seed), 10**power
    found = find_flights(TIMES + 500, unit * turn.apply(noisy(THROWS[2], 0) + 70))
    np.testing.assert_allclose(found.gravity / unit, turn.apply(-9.81 * UP), atol=0.15)
    assert found.drag * unit == pytest.approx(0.2, rel=0.03)


def test_strays_and_gaps_are_passed_over():
    places = noisy(THROWS[3], 0)
    places[10] += 0.5
    places[20:23] = np.nan
    found = find_flights(TIMES, places, up=UP)
    assert len(found.bounces) == 1
    np.testing.assert_allclose(found.at(TIMES).velocities, THROWS[3].velocities(TIMES), atol=0.1)


def test_the_error_of_the_scale_adds_to_every_speed():
    state = find_flights(TIMES, noisy(THROWS[2], 0), scale_error=0.05).at(TIMES[:20])
    np.testing.assert_allclose(
        state.speed_errors / np.linalg.norm(state.velocities, axis=1), 0.05, rtol=0.02
    )


@pytest.mark.parametrize(
    "path",
    [
        lambda t: (0 * t, 0 * t, 0 * t),
        lambda t: (t, t, t),
        lambda t: (t * t, 0 * t, 0 * t),
        lambda t: (np.cos(3 * t), np.sin(3 * t), t / 2),
        lambda t: (np.sin(np.sin(3 * t)), 0 * t, -np.cos(np.sin(3 * t))),
    ],
    ids=["rest", "line", "pushed", "helix", "swing"],
)
def test_what_does_not_fall_is_no_flight(path):
    noise = np.random.default_rng(0).normal(0, 0.003, (len(TIMES), 3))
    assert find_flights(TIMES, np.transpose(path(TIMES)) + noise, up=UP) is None
