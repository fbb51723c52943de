"""`blur3d motion` on small videos that are means of sharp instants."""

import csv
import re

import cv2
import numpy as np
import pytest

from blur3d.cli import main
from blur3d.colour import to_srgb
from blur3d.errors import Blur3dError
from blur3d.io.video import read_video, write_video
from blur3d.measure import VideoOptions, measure_video
from blur3d.measure.video.footage import RegisteredVideo
from blur3d.restore.reader import VideoReader

SIZE, FRAMES, FPS, RADIUS = (176, 112), np.arange(12), 25, 6
METRES_A_PIXEL = 9.81 / FPS**2 / 2.4


def texture(seed, shape, sigma):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(*shape, 3)), (0, 0), sigma)
    return (0.5 + 0.2 * noise / noise.std()).clip(0.05, 1).astype(np.float32) ** 2


def thrown(t):
    return np.stack([22 + 12 * t, 35 + 1.2 * (t - 5) ** 2], axis=-1)


def swaying(t):
    return np.stack([20 + 12 * t, 56 + 14 * np.sin(t / 2)], axis=-1)


def velocity(path, t):
    return FPS * (path(t + 1e-3) - path(t - 1e-3)) / 2e-3


def film(file, path, *, ball=True, pan=0.0, post=None, arm=None, readout=0.0, repeats=1, count=12):
    """A yellow ball or a patterned card. The camera pans by so many pixels a frame.

    `arm` is a frame and some columns, which a blue thing hides in that frame.
    """
    wall, card = texture(0, (160, 280), 1.5) / 2, texture(1, (64, 64), 2) * (1.6, 0.7, 0.7)
    pixels, frames = np.dstack(np.meshgrid(*map(np.arange, SIZE))).astype(np.float32), []
    for frame in range(count):
        light = 0
        for time in frame + np.linspace(-0.32, 0.32, 9):
            places = pixels + np.float32((pan * time, 0))
            behind = cv2.remap(wall, places + 20, None, cv2.INTER_LINEAR)
            rows = readout * (np.arange(SIZE[1])[:, None] / SIZE[1] - 0.5)
            offsets = (places - path(time + rows)).astype(np.float32)
            reach = (
                np.linalg.norm(offsets, axis=2) if ball else (np.abs(offsets) - (4, 12)).max(axis=2)
            )
            cover = (RADIUS + 0.5 - reach).clip(0, 1)[..., None]
            cover[:, post or slice(0)] = 0
            look = (
                (0.9, 0.8, 0.1) if ball else cv2.remap(card, offsets + 32, None, cv2.INTER_LINEAR)
            )
            light += (behind + cover * (look - behind)) / 9
        if arm and arm[0] == frame:
            light[:, arm[1]] = 0.05, 0.1, 0.6
        frames += [np.rint(255 * to_srgb(light.clip(0, 1))).astype(np.uint8)] * repeats
    write_video(file, frames, FPS * repeats, crf=12)
    return file


@pytest.fixture(scope="module")
def throw(tmp_path_factory):
    return film(tmp_path_factory.mktemp("throw") / "throw.mp4", thrown)


def table(path, text):
    path.write_text(text)
    return path


def test_a_ball_in_metres_with_every_output(throw, tmp_path, capsys):
    files = [tmp_path / f"a.{suffix}" for suffix in ("csv", "trc", "mp4")]
    scale = f"--length {100 * METRES_A_PIXEL} --ends 10,20,70,100".split()
    assert main(["motion", str(throw), *scale, *(f"--output={file}" for file in files)]) == 0
    header, *rows = csv.reader(files[0].read_text().splitlines())
    assert ",".join(header) == "point,frame,time,u,v,vu,vv,speed,speed_error"
    assert [row[:2] for row in rows] == [["ball", str(frame)] for frame in FRAMES]
    values, true = np.array(rows)[:, 2:].astype(float), METRES_A_PIXEL * velocity(thrown, FRAMES)
    np.testing.assert_allclose(values[:, :3], np.c_[FRAMES / FPS, thrown(FRAMES)], atol=0.4)
    np.testing.assert_allclose(values[:, 3:5], true, atol=0.02 * true.max())
    assert np.all(np.abs(values[:, 5] - np.hypot(*true.T)) < 2 * values[:, 6])
    assert np.all(values[:, 6] < 0.1 * values[:, 5])
    told = capsys.readouterr().out
    assert "hold only in the plane" in told
    angle, apex = re.search(r"(\S+)° up; apex \S+ m higher, at (\S+) s", told).groups()
    assert (float(angle), float(apex)) == pytest.approx((45, 0.2), rel=0.03)
    speed, error = map(float, re.search(r"launched at (\S+) ± (\S+)", told).groups())
    assert 0.04 < error / speed < 0.07  # Mostly for the readout, which is not given.
    upright = METRES_A_PIXEL * (thrown(FRAMES) * (1, -1) + (0, SIZE[1] - 1))
    np.testing.assert_allclose(np.loadtxt(files[1], skiprows=6)[:, 2:4], upright, atol=0.003)
    drawn, (u, v) = list(read_video(files[2])), np.rint(5 * thrown(6) + 2).astype(int)
    assert len(drawn) == len(FRAMES)
    assert drawn[6][v + 5, u, 2] > drawn[6][v + 5, u, 0] + 100  # A blue ring on the yellow ball.


def test_a_click_names_a_ball_whose_diameter_is_the_scale(throw, tmp_path):
    points = table(tmp_path / "p.csv", "point;frame;u;v\n=serve;5;84,5;33\nout;5;500;3")
    options = VideoOptions(diameter=2 * RADIUS * METRES_A_PIXEL, fps=FPS / 2)
    motion = measure_video(throw, tmp_path / "a.csv", points=points, options=options)
    (track,), (refusal,) = motion.tracks, motion.refusals
    assert "line 3: u and v lie outside" in refusal
    assert (tmp_path / "a.csv").read_text().splitlines()[1].startswith("'=serve,0,0,")
    np.testing.assert_allclose(track.positions, thrown(FRAMES), atol=0.4)
    true = METRES_A_PIXEL * np.hypot(*velocity(thrown, FRAMES).T) / 2
    np.testing.assert_allclose(track.speeds, true, rtol=0.06)


def test_a_fall_that_leans_in_the_picture_has_no_angle(tmp_path):
    def receding(t):
        return thrown(t) - np.stack([0.3 * (t - 5) ** 2, 0 * t], axis=-1)

    told = str(measure_video(film(tmp_path / "a.mp4", receding)))
    assert "launched at" in told
    assert "° up" not in told
    assert float(re.search(r"falls (\d+)° off", told)[1]) == pytest.approx(14, abs=2)


def test_slow_motion_that_states_no_rate_gives_no_metres(throw):
    with pytest.raises(Blur3dError, match=r"as if it were filmed at (9\d|10\d) frames"):
        measure_video(throw, options=VideoOptions(100 * METRES_A_PIXEL / 16, (0, 0, 100, 0)))


def test_a_pan_a_rolling_shutter_and_repeated_frames_are_taken_out(tmp_path):
    video = film(tmp_path / "a.mp4", thrown, pan=5, readout=0.6, repeats=2)
    motion = measure_video(video, options=VideoOptions(readout=0.6 / FPS))
    (track,) = motion.tracks
    assert "The camera moves" in str(motion)
    assert track.frames.tolist() == (2 * FRAMES).tolist()
    times = FRAMES + 0.6 * (track.positions[:, 1] / SIZE[1] - 0.5)
    np.testing.assert_allclose(track.positions, thrown(times) - np.outer(FRAMES, (5, 0)), atol=0.7)
    np.testing.assert_allclose(track.velocities, velocity(thrown, times), atol=0.03 * 500)


def test_a_slow_ball_is_not_taken_into_a_moving_cameras_plate(tmp_path):
    def rolling(t):
        return np.stack([80 + 2 * t, 30 + t], axis=-1)

    def seen(name, path):
        video = film(tmp_path / name, path, pan=2.5, count=28)
        return RegisteredVideo(VideoReader.open(video)).frame(14)

    ball, empty = seen("a.mp4", rolling), seen("b.mp4", lambda t: rolling(t) - 500)
    under = np.s_[41:48, 70:77]
    assert np.abs(ball.picture - empty.picture)[under].max(axis=2).min() > 0.2
    np.testing.assert_allclose(ball.plate[under], empty.picture[under], atol=0.08)


def test_a_streak_is_measured_past_what_hides_its_end_and_at_the_pictures_edge(tmp_path):
    def late(t):
        return np.add(thrown(t), (19, 0))

    (track,) = measure_video(film(tmp_path / "a.mp4", late, arm=(6, slice(117, 137)))).tracks
    assert track.frames[track.trusted].tolist() == FRAMES.tolist()
    np.testing.assert_allclose(track.positions, late(FRAMES), atol=0.7)


def test_a_speed_at_a_bounce_has_the_error_of_the_corner(tmp_path):
    def bouncing(t):
        return np.stack([22 + 10 * t, 95 - 14 * np.abs(t - 4.72)], axis=-1)

    video = film(tmp_path / "a.mp4", bouncing)
    (track,) = measure_video(video, options=VideoOptions(readout=0)).tracks
    misses = np.abs(track.speeds - FPS * np.hypot(10, 14)) / track.speed_errors
    assert np.nanmax(misses) < 3
    assert not track.bouncing[[0, 1, 2, 3, 8, 9, 10, 11]].any()


def test_a_point_that_vanishes_does_not_jump_to_one_that_looks_alike(tmp_path):
    wall, card = texture(0, (64, 96), 1.5) / 2, texture(1, (16, 16), 2) * (1.6, 0.7, 0.7)
    twin, frames = 0.75 * card + 0.25 * card[::-1], []
    for frame in range(7):
        light, columns = wall.copy(), slice(12 + 6 * frame, 28 + 6 * frame)
        light[38:54, columns] = twin
        if frame < 4:
            light[18:34, columns] = card
        frames.append(np.uint8(255 * to_srgb(light.clip(0, 1))))
    write_video(tmp_path / "a.mp4", frames, FPS, crf=12)
    points = table(tmp_path / "p.csv", "point,frame,u,v\nfoot,1,26,26")
    (track,) = measure_video(
        tmp_path / "a.mp4", points=points, options=VideoOptions(patch=20)
    ).tracks
    assert track.frames[track.trusted].tolist() == [0, 1, 2, 3]


def test_a_point_is_followed_both_ways_and_has_no_rows_behind_a_post(tmp_path):
    video = film(tmp_path / "a.mp4", swaying, ball=False, post=slice(104, 128))
    u, v = np.add(swaying(3), (3, -2))
    points = table(tmp_path / "p.csv", f"point,frame,u,v\ncard,3,{u},{v}")
    (track,) = measure_video(video, points=points, options=VideoOptions(patch=14)).tracks
    seen = track.frames[track.trusted]
    assert {0, 1, 2, 3, 4, 5, 6, 10, 11} <= set(seen)
    assert 8 not in seen
    misses = np.linalg.norm(track.positions[track.trusted] - swaying(seen) - (3, -2), axis=1)
    assert np.median(misses) < 0.4
    assert misses.max() < 2
    speeds = np.hypot(*velocity(swaying, seen).T)
    assert np.median(np.abs(track.speeds[track.trusted] / speeds - 1)) < 0.02


def test_a_detectors_keypoint_is_followed_through_its_jitter(tmp_path):
    video = film(tmp_path / "a.mp4", swaying, ball=False)
    detected = swaying(FRAMES) + np.random.default_rng(0).normal(0, 2, (len(FRAMES), 2))
    rows = [f"{n},{u},{v},{0.9 if n % 4 else 0.1}" for n, (u, v) in enumerate(detected)]
    header = ["scorer,DLC,DLC,DLC", "bodyparts,paw,paw,paw", "coords,x,y,likelihood"]
    points = table(tmp_path / "aDLC_resnet.csv", "\n".join(header + rows))
    (track,) = measure_video(video, points=points, options=VideoOptions(patch=14)).tracks
    assert (track.name, track.trusted.sum()) == ("paw", len(FRAMES))
    assert np.std(track.positions - swaying(FRAMES), axis=0).max() < 0.4


def test_a_large_videos_pixels_are_its_own_and_no_track_crosses_a_cut(throw, tmp_path, monkeypatch):
    monkeypatch.setattr("blur3d.measure.video.footage._MOST_PIXELS", np.prod(SIZE))
    frames = [cv2.resize(frame, None, fx=2, fy=2) for frame in read_video(throw)][:8]
    write_video(tmp_path / "a.mp4", frames + [255 - frame[::-1] for frame in frames], FPS)
    first, second = measure_video(tmp_path / "a.mp4").tracks
    assert (first.frames[-1], second.frames[0]) == (7, 8)
    np.testing.assert_allclose(first.positions, 2 * thrown(FRAMES[:8]) + 0.5, atol=0.8)
    np.testing.assert_allclose(first.velocities, 2 * velocity(thrown, FRAMES[:8]), atol=25)


def test_a_patch_whose_length_is_not_its_motion_is_no_ball(tmp_path):
    wall, frames = texture(0, (96, 176), 1.5) / 2, []
    for frame in range(10):
        middle, half = np.array([30 + 12 * frame, 48]), (2 + 4 * (frame % 2), 0)
        light = cv2.line(wall.copy(), middle - half, middle + half, (0.5, 0.45, 0.1), 12)
        frames.append(np.uint8(255 * to_srgb(light.clip(0, 1))))
    write_video(tmp_path / "a.mp4", frames, FPS, crf=12)
    with pytest.raises(Blur3dError, match="no ball"):
        measure_video(tmp_path / "a.mp4")


def test_a_still_video_is_refused(tmp_path, command):
    write_video(video := tmp_path / "a.mp4", [np.uint8(255 * texture(0, (64, 64), 2))] * 4, FPS)
    status, error = command("motion", video, "-o", tmp_path / "a.csv")
    assert (status, "no ball" in error, (tmp_path / "a.csv").exists()) == (1, True, False)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--length 1", "goes with --ends"),
        ("--length 1 --ends 1,2,3", "four numbers"),
        ("--length 1 --ends 1,2,3,4", "under 10 px apart"),
        ("--length 1 --ends 1,2,3,400", "outside the 176×112"),
        ("--diameter 0", "above 0"),
        ("--readout 15", "in seconds"),
        ("--unit m", "is a video, which takes no --unit"),
        ("-o a.c3d", "end its name with"),
        ("--points late.csv", "line 2: there is no frame 12"),
        ("--points places.csv", "needs the header point,frame,u,v"),
        ("--points good.csv -o good.csv --overwrite", "is an input"),
    ],
)
def test_a_mistake_is_named_before_the_work(
    throw, command, arguments, cause, monkeypatch, tmp_path
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr("blur3d.measure.video.run.RegisteredVideo")
    table(tmp_path / "late.csv", "point,frame,u,v\na,12,5,5")
    table(tmp_path / "good.csv", "point,frame,u,v\na,2,5,5")
    table(tmp_path / "places.csv", "point,frame,x,y,z\na,1,5,5,5")
    status, error = command("motion", throw, *arguments.split())
    assert (status, cause in error) == (1, True), error
