"""`blur3d motion` on one video: against known motion, against OpenCV's trackers, and its time.

    python benchmarks/motion_2d.py WORK [--parts rigid athlete ...]

Its constants were chosen on cam02 and cam09 of the rigid captures, cam02 of flex, cam00 and cam02
of athlete, phones/left, balance/cam02 and cam03, footage/balls, the real clips in `TUNED`, of which
one is gait's, and short stretches of other real footage. The other clips here chose nothing.
"""

import csv
import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import tyro
from restore_clips import tool

from blur3d.background.pixels import downsample
from blur3d.colour import to_linear, to_srgb
from blur3d.io.video import probe_video, read_video, write_video
from blur3d.measure import Track, VideoOptions, measure_video
from blur3d.pool import open_pool
from blur3d.restore import restore

RIGID = "slide", "bounce", "helix", "spin", "pair", "ring"
RIGID_CAMERA, ATHLETE_CAMERAS = 14, (5, 13)
FLEX_CLICKS, FLEX_RADIUS = {14: 12, 5: 14, 11: 0}, 0.15
"""Cameras with their frames, and the metres at which the skin matches in cam00's sharp frames."""
ANKLES = {
    "left": (47, 430, 985, range(75)),
    "right": (12, 516, 927, range(20)),
    "right again": (67, 272, 1050, range(51, 75)),
}
"""Model-labelled in gait/walk: a frame in which the foot stands, u, v, and where it is in view."""
REAL = {
    "walk": ("gait/walk.mp4", range(75), 5, 1),
    "mouse": ("mouse/run.mp4", range(290, 350), 3, 1),
    "hand": ("hand/hand.mp4", range(90, 150), 3, 1),
    "squat": ("gait/squat.mp4", range(200, 340), 7, 1),
    "mouse2": ("mouse/run.mp4", range(600, 660), 3, 1),
    "hand2": ("hand/hand.mp4", range(220, 280), 3, 1),
    "lab": ("lab/videos/cam01.mp4", range(100), 5, 2),
}
"""The video, its frames, how many are averaged into one, and the factor by which it is shrunk."""
LABELS = {
    "walk": (37, "441,617 450,643 446,722 497,674 463,845 440,885 436,933 410,1012"),
    "mouse": (321, "212,236 210,266 110,361 328,300 104,113 335,86 323,139"),
    "hand": (100, "600,440 593,335 553,330 510,322 548,370"),
    "squat": (269, "337,612 344,660 379,678 312,757 392,868 375,908 303,895 358,732"),
    "mouse2": (631, "155,226 238,227 110,322 296,312 108,114 306,84 155,83"),
    "hand2": (250, "648,222 600,318 538,328 496,315 439,300 545,262"),
    "lab": (52, "385,275 335,315 260,375 174,436 135,477 64,562 258,243 327,480"),
}
"""Model-labelled markers, joints, paws and fingertips: a frame of the video, and pixels in it."""
TUNED = "walk", "mouse", "hand"
SURE_PX = 3
GLOBAL_SHUTTER = VideoOptions(readout=0)
WINDOWS = 15, 31
"""Of the other trackers, in pixels of a 400×300 video. Each is credited with its better one."""

Truth = dict[str, tuple[np.ndarray, np.ndarray]]
"""Each point's pixels, NaN where they are not known, and its velocities a second."""


@dataclass
class Case:
    video: Path
    truth: Truth
    clicks: dict[str, int]
    tracks: dict[str, Track]
    centred: bool = False
    """Whether a constant offset is removed, as between an object's origin and its outline's."""


def projected(capture: Path, camera: int, skin: tuple[int, float] = (0, 0)) -> Truth:
    """`skin` is a frame and metres: each point lies so much nearer the camera, as it was then."""
    rows = np.load(capture / "poses_bounds.npy")[camera, :15].reshape(3, 5)
    down, right, back, eye, (height, width, focal) = rows.T
    tables, truth = defaultdict(list), {}
    for name, _, *values in list(csv.reader(next(capture.glob("truth/*.csv")).open()))[1:]:
        tables[name].append(values)
    for name, table in tables.items():
        places, velocities = np.hsplit(np.array(table, float), 2)
        towards = eye - places[skin[0]]
        places += skin[1] * towards / np.linalg.norm(towards)
        rays = (np.array([places, places + 1e-4 * velocities]) - eye) @ np.c_[right, down, -back]
        now, later = focal * rays[..., :2] / rays[..., 2:] + (np.array([width, height]) - 1) / 2
        is_inside = np.all((now >= 0) & (now < (width, height)), axis=1, keepdims=True)
        truth[name] = np.where(is_inside, now, np.nan), (later - now) / 1e-4
    return truth


def found(video: Path, truth: Truth, options: VideoOptions = GLOBAL_SHUTTER) -> Case:
    """With no clicks. The other trackers are started on the truth in the middle frame."""
    tracks = measure_video(video, options=options).tracks

    def hits(track: Track, pixels: np.ndarray) -> int:
        return np.sum(np.linalg.norm(track.positions - pixels[track.frames], axis=1) < 15)

    nearest = {name: max(tracks, key=lambda t: hits(t, p)) for name, (p, _) in truth.items()}
    print(f"  {video.parent.name}/{video.name}: {', '.join(track.name for track in tracks)}")
    seen = {name: np.flatnonzero(np.isfinite(pixels[:, 0])) for name, (pixels, _) in truth.items()}
    return Case(video, truth, {n: f[len(f) // 2] for n, f in seen.items()}, nearest, centred=True)


def clicked(video: Path, truth: Truth, clicks: dict[str, int], work: Path) -> Case:
    rows = [(name, frame, *truth[name][0][frame]) for name, frame in clicks.items()]
    (table := work / "clicks.csv").write_text(
        "\n".join(",".join(map(str, row)) for row in [("point", "frame", "u", "v"), *rows])
    )
    tracks = measure_video(video, points=table, options=GLOBAL_SHUTTER).tracks
    return Case(video, truth, clicks, {track.name: track for track in tracks})


def lucas_kanade(before: np.ndarray, after: np.ndarray, at: np.ndarray, window: int, _: object):
    start = np.float32([at])
    return cv2.calcOpticalFlowPyrLK(before, after, start, None, winSize=(window, window))[0][0]


def template(_: np.ndarray, after: np.ndarray, at: np.ndarray, window: int, look: np.ndarray):
    """The clicked frame's patch, by normalised correlation within two windows."""
    around = cv2.getRectSubPix(after, (5 * window,) * 2, at.tolist())
    best = cv2.minMaxLoc(cv2.matchTemplate(around, look, cv2.TM_CCOEFF_NORMED))[3]
    return np.clip(at + best - 2 * window, 0, np.subtract(after.shape[1::-1], 1))


def stepped(frames: list, step: Callable, click: int, pixel: np.ndarray, window: int) -> np.ndarray:
    path = np.tile(pixel, (len(frames), 1))
    look = cv2.getRectSubPix(frames[click], (window, window), pixel.tolist())
    for way, end in (1, len(frames) - 1), (-1, 0):
        for n in range(click, end, way):
            path[n + way] = step(frames[n], frames[n + way], path[n], window, look)
    return path


def misses(case: Case, name: str, rows: np.ndarray, pixels: np.ndarray, speeds: np.ndarray):
    """Of the position, and of the speed as a share and as it is."""
    true, velocities = (each[rows] for each in case.truth[name])
    gaps, wanted = pixels - true, np.linalg.norm(velocities, axis=1)
    gaps -= np.median(gaps, axis=0) * case.centred
    return np.linalg.norm(gaps, axis=1), np.abs(speeds / wanted - 1), np.abs(speeds - wanted)


def report(title: str, cases: list[Case]) -> None:
    """Medians over the rows that have a truth and that blur3d reports."""
    ours, others, known = [], defaultdict(list), 0
    for case in cases:
        frames, fps = list(read_video(case.video)), probe_video(case.video).fps
        known += sum(np.isfinite(pixels[:, 0]).sum() for pixels, _ in case.truth.values())
        for name, track in case.tracks.items():
            true, click = case.truth[name][0], case.clicks[name]
            own = track.trusted & np.isfinite(true[track.frames, 0])
            rows = track.frames[own]
            raw = np.linalg.norm(track.positions[own] - true[rows], axis=1)
            errors = misses(case, name, rows, track.positions[own], track.speeds[own])
            ours.append([*errors[:2], errors[2] / track.speed_errors[own], raw])
            for step in lucas_kanade, template:
                for window in WINDOWS:
                    side = 2 * round(window * np.sqrt(frames[0][..., 0].size / 120_000) / 2) + 1
                    path = stepped(frames, step, click, true[click], side)
                    speeds = fps * np.linalg.norm(np.gradient(path, axis=0), axis=1)
                    others[step, window].append(misses(case, name, rows, path[rows], speeds[rows]))
    places, shares, scores, raw = np.hstack(ours)
    cells = [f"{len(places)} of {known}", f"{np.median(places):.2f} px, {np.median(shares):.1%}"]
    for step in lucas_kanade, template:
        place, share, _ = np.min([np.median(np.hstack(others[step, w]), 1) for w in WINDOWS], 0)
        cells.append(f"{place:.1f} px, {share:.0%}")
    cells += [f"{np.mean(scores < 2):.0%}", f"over 8 px: {np.mean(places > 8):.0%}"]
    print(f"| {title} | {' | '.join(cells)} | with the offset: {np.median(raw):.2f} px", flush=True)


def rigid(data: Path, work: Path) -> None:
    cases = {}
    for name in RIGID:
        capture = data / "captures" / name
        cases[name] = found(capture / f"cam{RIGID_CAMERA:02}.mp4", projected(capture, RIGID_CAMERA))
        report(name, [cases[name]])
    report("all rigid", [*cases.values()])


def flex(data: Path, work: Path) -> None:
    """A click means the skin, and the bar's origin lies behind that. Its middle does not turn."""
    capture, cases = data / "captures/flex", []
    for camera, frame in FLEX_CLICKS.items():
        truth = projected(capture, camera, (frame, FLEX_RADIUS))
        cases.append(clicked(capture / f"cam{camera:02}.mp4", truth, {"0": frame}, work))
    report("flex", cases)


def slowest(truth: Truth) -> dict[str, int]:
    """Each point is clicked where it is slowest, and so sharpest."""
    return {n: np.nanargmin(np.hypot(*v.T) + 0 * p[:, 0]) for n, (p, v) in truth.items()}


def athletes(data: Path) -> Iterator[tuple[Path, Truth, dict[str, int]]]:
    for camera in ATHLETE_CAMERAS:
        truth = projected(capture := data / "captures/athlete", camera)
        yield capture / f"cam{camera:02}.mp4", truth, slowest(truth)


def athlete(data: Path, work: Path) -> None:
    report("athlete", [clicked(*each, work) for each in athletes(data)])


def averaged(data: Path, work: Path, name: str) -> tuple[Path, list[np.ndarray], int]:
    """A real clip blurred by averaging, its original frames in grey, and how many make one."""
    source, frames, average, shrink = REAL[name]
    video, part = work / f"{name}.mp4", work / f"{name}-original.mkv"
    real_blur, source = tool(data, "real_blur"), data / "footage" / source
    if not video.exists():
        sharp = islice(read_video(source), frames.start, frames.stop)
        sharp = [downsample(frame, shrink) for frame in sharp]
        real_blur["write"](part, sharp, round(probe_video(source).fps))
        real_blur["make"](part, video, work / "middles.mkv", average, crf=16)
    return video, [cv2.cvtColor(f, cv2.COLOR_RGB2GRAY) for f in read_video(part)], average


def flowed(
    frames: list[np.ndarray], start: int, pixel: np.ndarray, seen: range, sure_px: float = np.inf
) -> np.ndarray:
    """A pixel's path by dense optical flow, until the flow back has drifted by `sure_px`."""
    (flow := cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)).setFinestScale(0)

    def step(first: int, second: int, at: np.ndarray) -> np.ndarray:
        pair = (cv2.getRectSubPix(frames[n], (96, 96), at.tolist()) for n in (first, second))
        return flow.calc(*pair, None)[45:51, 45:51].mean(axis=(0, 1))

    path = np.full((len(frames), 2), np.nan)
    path[start] = pixel
    for way, end in (1, seen[-1]), (-1, seen[0]):
        drift = np.zeros(2)
        for n in range(start, end, way):
            at = path[n] + step(n, n + way, path[n])
            drift += at + step(n + way, n, at) - path[n]
            if np.hypot(*drift) > sure_px or np.any((at < 0) | (at > frames[n].shape[::-1])):
                break
            path[n + way] = at
    return path


def at_middles(video: Path, path: np.ndarray, average: int) -> tuple[np.ndarray, np.ndarray]:
    velocities = np.gradient(path, axis=0) * probe_video(video).fps * average
    middles = slice(average // 2, None, average)
    return np.where(np.isnan(velocities), np.nan, path)[middles], velocities[middles]


def walk(data: Path, work: Path) -> tuple[Path, Truth, dict[str, int]]:
    video, frames, average = averaged(data, work, "walk")
    truth = {
        name: at_middles(video, flowed(frames, start, (u, v), seen), average)
        for name, (start, u, v, seen) in ANKLES.items()
    }
    return video, truth, {name: start // average for name, (start, *_) in ANKLES.items()}


def labelled(data: Path, work: Path, name: str) -> tuple[Path, Truth, dict[str, int]]:
    (video, frames, average), (frame, pixels) = averaged(data, work, name), LABELS[name]
    start, truth = REAL[name][1].index(frame), {}
    for pixel in pixels.split():
        path = flowed(frames, start, np.array(pixel.split(","), float), range(len(frames)), SURE_PX)
        truth[pixel.replace(",", "_")] = at_middles(video, path, average)
    return video, truth, slowest(truth)


def real(data: Path, work: Path) -> None:
    cases = {name: clicked(*labelled(data, work, name), work) for name in REAL}
    for name, case in cases.items():
        report(name, [case])
    report("real, tuned", [cases[name] for name in TUNED])
    report("real, held out", [case for name, case in cases.items() if name not in TUNED])


def gait(data: Path, work: Path) -> None:
    report("gait", [case := clicked(*walk(data, work), work)])
    for name, track in case.tracks.items():
        gaps = np.linalg.norm(track.positions - case.truth[name][0][track.frames], axis=1)
        print(f"  {name}, from frame {track.frames[0]}: {gaps.round(1).tolist()} px")


def phones(data: Path, work: Path) -> None:
    """A small ball through a lens that distorts, with a rolling shutter whose time is not given."""
    folder, cases = data / "captures/phones", []
    clocks = json.loads((folder / "truth/clocks.json").read_text())["cameras"]
    flight = np.loadtxt(folder / "truth/flight.csv", delimiter=",", skiprows=1)
    for camera in json.loads((folder / "truth/transforms.json").read_text())["frames"][1:2]:
        video, pose = folder / camera["file_path"], np.array(camera["transform_matrix"])
        rays = (flight[:, 1:4] - pose[:3, 3]) @ pose[:3, :3] * (1, -1, -1)
        flat = rays[:, :2] / rays[:, 2:]
        flat *= 1 + camera.get("k1", 0) * np.vecdot(flat, flat)[:, None]
        path = flat * camera["fl_x"] + (camera["cx"] - 0.5, camera["cy"] - 0.5)
        path, clock = np.c_[path, np.gradient(path, flight[:, 0], axis=0)], clocks[video.stem]
        stamps = flight[:, 0] - clock["readout_s"] * (path[:, 1] / camera["h"] - 0.5)
        times = clock["start_s"] + probe_video(video).times
        pixels, velocities = np.hsplit(np.c_[*(np.interp(times, stamps, own) for own in path.T)], 2)
        pixels[np.any((pixels < 0) | (pixels > (camera["w"], camera["h"])), axis=1)] = np.nan
        cases.append(found(video, {"ball": (pixels, velocities)}, VideoOptions()))
    report("phones", cases)


def panned(video: Path, truth: Truth, work: Path) -> tuple[Path, Truth]:
    """As a camera would film it that swings by up to 6 px a frame, with its own blur."""

    def corner(frames: np.ndarray) -> np.ndarray:
        return np.stack([20 + 18 * np.sin(frames / 3), 10 + 8 * np.cos(frames / 2)], axis=-1)

    frames = []
    for number, frame in enumerate(read_video(video)):
        light, size = to_linear(frame / np.float32(255)), np.array([360, 280])
        middles = corner(number + np.linspace(-0.3, 0.3, 7)) + (size - 1) / 2
        mean = np.mean([cv2.getRectSubPix(light, size, at.tolist()) for at in middles], axis=0)
        frames.append(np.rint(255 * to_srgb(mean)).astype(np.uint8))
    write_video(moved := work / f"{video.parent.name}-panned.mp4", frames, 30)
    return moved, {n: (p - corner(np.arange(len(p))), v) for n, (p, v) in truth.items()}


def moving(data: Path, work: Path) -> None:
    cases = {}
    for name in RIGID:
        truth = projected(capture := data / "captures" / name, RIGID_CAMERA)
        cases[name] = found(*panned(capture / f"cam{RIGID_CAMERA:02}.mp4", truth, work))
        report(f"{name}, panned", [cases[name]])
    report("all rigid, panned", [*cases.values()])
    video, truth, clicks = next(athletes(data))
    report("athlete, panned", [clicked(*panned(video, truth, work), clicks, work)])


def balls(data: Path, work: Path) -> None:
    """A floorball is 72 mm across. Its overlay gave docs/images/speed.jpg."""
    for name, diameter in ("circle_fast", None), ("floorball_color", 0.072):
        video, options = data / f"footage/balls/{name}.avi", VideoOptions(diameter=diameter)
        outputs = work / f"{name}.csv", work / f"{name}.mp4"
        print(name, measure_video(video, *outputs, options=options, overwrite=True), flush=True)


def speed(data: Path, work: Path) -> None:
    """In one process, after both have loaded what they need."""
    video, truth, clicks = next(athletes(data))
    ball, walking = data / f"captures/bounce/cam{RIGID_CAMERA:02}.mp4", walk(data, work)
    jobs = {
        "a ball, 400×300": (ball, lambda: measure_video(ball)),
        "11 points, 400×300": (video, lambda: clicked(video, truth, clicks, work)),
        "3 points, 720×1280": (walking[0], lambda: clicked(*walking, work)),
    }

    def seconds(job: Callable[[], object]) -> float:
        start = time.process_time()
        job()
        return time.process_time() - start

    with open_pool(1) as pool:

        def restored(clip: Path, frames: slice = slice(None)) -> None:
            restore(clip, work / "sharp.mp4", fast=True, frames=frames, pool=pool, overwrite=True)

        restored(ball, slice(3))
        clicked(ball, projected(ball.parent, RIGID_CAMERA), {"0": 12}, work)
        for title, (clip, job) in jobs.items():
            count = probe_video(clip).frame_count
            ours, theirs = seconds(job) / count, seconds(lambda clip=clip: restored(clip)) / count
            print(f"| {title} | {ours:.2f} | {theirs:.2f} |", flush=True)


PARTS = {
    part.__name__: part for part in (rigid, flex, athlete, gait, real, phones, moving, balls, speed)
}


def main(
    work: tyro.conf.Positional[Path],
    parts: tuple[str, ...] = tuple(PARTS),
    data: Path = Path(__file__).parents[2] / "shared/data",
) -> None:
    work.mkdir(parents=True, exist_ok=True)
    cv2.setNumThreads(1)
    print("| clip | rows | blur3d | Lucas-Kanade | template | within two errors |")
    for part in parts:
        PARTS[part](data, work)


if __name__ == "__main__":
    tyro.cli(main)
