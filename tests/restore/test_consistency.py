"""The check of the network's answers, the scan, and the closing line."""

import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from blur3d.background.pixels import gaussian, to_tone
from blur3d.restore import FrameReport, Report, plan
from blur3d.restore.consistency import MOST_GAIN, gated_change, measure_consistency, reblur
from blur3d.restore.layers.match import MatchFrame
from blur3d.restore.layers.streaks import track_streaks
from blur3d.restore.network.passes import Prediction
from blur3d.restore.reader import VideoReader
from blur3d.restore.shots import Scan, exposures, scan
from blur3d.restore.synthetic import Swing

SHARP = to_tone(Swing(0.5).sharp(5)[0])
ends = st.floats(-5, 5)


@given(ends, ends, st.floats(-1, 1))
def test_the_forward_model_is_the_mean_of_many_shifted_pictures(x, y, bend):
    rows, columns = np.indices((64, 64), np.float32)

    def spot(right, down):
        return np.exp(-((columns - 32 - right) ** 2 + (rows - 32 - down) ** 2) / 60)

    flow = np.zeros((64, 64, 8), np.float32)
    flow[..., 4:] = -x + bend, -y, x + bend, y
    times = np.linspace(-0.995, 0.995, 200)
    mean = np.mean([spot(t * x + t * t * bend, t * y) for t in times], axis=0)
    np.testing.assert_allclose(reblur(np.sqrt(spot(0, 0)), flow) ** 2, mean, atol=0.02)


def answers(recorded, changes, streak):
    """Of three frames that move right by 10 px."""
    flow = np.zeros((*SHARP.shape[:2], 8), np.float32)
    flow[..., ::2] = -10, 10, -streak / 2, streak / 2
    rolled = (
        [np.roll(p, 10 * t, axis=1) for p in (recorded, c)] for t, c in enumerate(changes, -1)
    )
    return [Prediction(own, change, flow) for own, change in rolled]


def kept(before, own, after):
    return np.sum(gated_change(own, measure_consistency(own, before, after)) * own.change) / np.sum(
        own.change**2
    )


def test_a_true_change_is_kept_and_one_that_nothing_bears_out_is_cut():
    blurred = np.sqrt(cv2.blur(SHARP**2, (7, 1)))
    assert 0.8 < kept(*answers(blurred, [SHARP - blurred] * 3, 7)) <= MOST_GAIN
    blotches = gaussian(np.random.default_rng(0).normal(0, 0.2, SHARP.shape).astype(np.float32), 3)
    assert kept(*answers(SHARP, [0 * SHARP, blotches, 0 * SHARP], 0)) < 0.4


def test_lone_streaks_give_their_own_paths():
    def match_frame(time):
        moving = np.zeros((120, 120), np.float32)
        for angle in time + np.linspace(-0.4, 0.4, 60):
            place = np.rint(60 + 45 * np.array([np.cos(angle), np.sin(angle)])).astype(int)
            cv2.circle(moving, place.tolist(), 3, 1, -1)
        return MatchFrame(np.dstack([moving] * 3), np.zeros((120, 120, 3), np.float32), moving)

    (track,) = track_streaks(match_frame(0), {-1: match_frame(-1), 1: match_frame(1)})
    for time, streak in track.items():
        out, along = np.array([np.cos(time), np.sin(time)]), np.array([-np.sin(time), np.cos(time)])
        np.testing.assert_allclose(streak.middle, 60 + 45 * out, atol=1)
        np.testing.assert_allclose(streak.travel, 90 * np.sin(0.4) * along, atol=3)
    assert sorted(track) == [-1, 0, 1]


def test_a_swinging_bat_is_no_streak():
    def match_frame(angle):
        moving, way = np.zeros((120, 120), np.float32), np.array([np.cos(angle), np.sin(angle)])
        cv2.line(moving, *(np.rint(60 + r * way).astype(int).tolist() for r in (15, 55)), 1, 5)
        return MatchFrame(np.dstack([moving] * 3), np.zeros((120, 120, 3), np.float32), moving)

    assert track_streaks(match_frame(0), {-1: match_frame(-1.5), 1: match_frame(1.5)}) == []


def test_the_scan_tells_tripod_hand_cut_and_repeat(studio):
    fixed = studio.filmed(times=tuple(np.arange(0, 13.0)))
    panning = [np.roll(fixed[-1], 9 * step, axis=1) for step in range(1, 14)]
    other = [255 - frame[::-1] for frame in (*fixed[:3], *fixed[2:6])]
    video = studio.video(frames=fixed + panning + other, options={"crf": "20"})
    assert scan(VideoReader.open(video), range(33)) == Scan([29], [26], [(0, 13), (26, 33)])


def test_a_scene_that_rests_has_no_repeats(studio):
    video = studio.video(frames=studio.filmed(times=(3,) * 12 + (4, 5, 6) + (7,) * 12))
    assert scan(VideoReader.open(video), range(27)).repeats == []


@given(st.data())
def test_stretches_give_each_wanted_frame_once_and_keep_to_one_span(data):
    count = data.draw(st.integers(3, 700))
    start = data.draw(st.integers(0, count - 1))
    wanted = range(start, data.draw(st.integers(start + 1, count)))
    info = type("Info", (), {"frame_count": count, "times": np.arange(count), "fps": 1})
    scans = [
        Scan([n for n in block if n % 5 in (2, 3)], [], [(block.start, block[len(block) // 2])])
        for block in plan.blocks(info, wanted)
    ]
    stretches = plan.stretches(info, wanted, scans)
    assert [number for each in stretches for number in each.frames] == list(wanted)
    for each in stretches:
        assert set(each.frames) <= {n for e in each.span or each.exposures for n in e.frames}


def test_repeats_take_no_time():
    found = exposures(range(6), np.arange(6.0), [Scan([2, 3], [5], [])])
    assert found == [
        (range(1), 0, 0),
        (range(1, 4), 1, 0),
        (range(4, 5), 2, 0),
        (range(5, 6), 3, 1),
    ]


def test_the_closing_line_counts_what_changed_and_what_stays_blurred():
    rows = [
        FrameReport(n, float(n > 0), 9.0 * n, n == 3, 0.02, True, n == 2, False) for n in range(4)
    ]
    assert str(Report.of(rows, ["left out the location"])) == (
        "sharpened 3 of 4 frames, with streaks of up to about 27 px (an exposure of about 1/50 s); "
        "1 stays blurred; 1 repeats the frame before; left out the location"
    )
