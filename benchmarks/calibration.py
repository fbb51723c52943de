"""Calibration from the videos alone, against the truth of phones, balance and our own footage."""

import json
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from pathlib import Path

import cv2
import numpy as np
import tyro
from people_footage import BYSTANDER, CIRCLING, accompany, film_drawn
from scipy.spatial.transform import Rotation

from blur3d.deblur.capture import Capture, load_capture
from blur3d.deblur.capture.rig import Rig
from blur3d.deblur.rig import Known, Undetermined, calibrate, find_flights, small_paths
from blur3d.deblur.rig.cameras import parameters_of
from blur3d.deblur.rig.observations import Observations
from blur3d.deblur.rig.sources import RigSources
from blur3d.deblur.synthetic import PHONES, Phone, Throw, film_throws
from blur3d.deblur.synthetic.people import Projection
from blur3d.text.columns import aligned

HEADER = ("capture", "direction °", "focal %", "start ms", "readout ms", "exposure %", "speed %")
HEADER += ("stated %", "rows", "within 2σ", "CPU s")
SMALL = Throw((-2.4, -1, 1), (13, 2.5, 3), 0.0125, walls=(2.6, 1.5), colours=((0.02,) * 3,) * 2)
LONG_EXPOSURES = tuple(
    replace(p, size=(960, 540), eye=tuple(1.15 * x for x in p.eye), fps=fps, exposure_s=0.9 / fps)
    for p, fps in zip(PHONES, (30, 30, 24), strict=True)
)
OWN = {
    "drag": {},
    "spin, plain room": {
        "throws": [Throw((1, 0, 0.9), (-3, 2.9, 3), lift=(0.03, 0.08, 0.02))],
        "plain": True,
    },
    "light ball": {"throws": [Throw((-1.5, 0.7, 1.4), (6, -3, 1), 0.04, drag=0.12)], "seed": 1},
    "two cameras": {
        "throws": [Throw((1.3, -0.7, 0.7), (-3, 2.5, 4))],
        "phones": PHONES[1:],
        "seed": 3,
    },
    "4 px ball": {
        "throws": [SMALL],
        "phones": [replace(p, start_s=p.start_s / 4, duration_s=1.6) for p in LONG_EXPOSURES],
        "seed": 2,
    },
}
COMPANY = {
    "a bystander": [BYSTANDER],
    "a walker": [CIRCLING],
    "a walker and a bystander": [CIRCLING, BYSTANDER],
    "his twin": [None],
}


@dataclass(frozen=True)
class Truth:
    videos: dict[str, Path]
    poses: dict[str, np.ndarray]
    focals: dict[str, float]
    clocks: dict[str, dict[str, float]]
    velocities: Callable[[np.ndarray], np.ndarray] | None = None
    """Of a ball."""
    head: Callable[[np.ndarray], np.ndarray] | None = None
    """Where a person's is, if there is no ball."""
    projections: dict[str, Projection] | None = None


def pose_in(frame: dict) -> np.ndarray:
    return np.array(frame["transform_matrix"]) * (1, -1, -1, 1)


def project(frame: dict, points: np.ndarray) -> np.ndarray:
    local = (points - pose_in(frame)[:3, 3]) @ pose_in(frame)[:3, :3]
    matrix = np.array(
        [[frame["fl_x"], 0, frame["cx"] - 0.5], [0, frame["fl_y"], frame["cy"] - 0.5], [0, 0, 1]]
    )
    bend = np.array([frame[key] for key in ("k1", "k2", "p1", "p2")])
    pixels = cv2.projectPoints(local, np.zeros(3), np.zeros(3), matrix, bend)[0][:, 0]
    return np.where(local[:, 2:] > np.linalg.norm(local[:, :2], axis=1)[:, None], pixels, np.nan)


def columns_by_time(file: Path, columns: slice) -> Callable[[np.ndarray], np.ndarray]:
    table = np.loadtxt(file, delimiter=",", skiprows=1).T
    return lambda times: np.transpose([np.interp(times, table[0], own) for own in table[columns]])


def reference(folder: Path) -> Truth:
    frames = json.loads((folder / "truth/transforms.json").read_text())["frames"]
    named = {Path(frame["file_path"]).stem: frame for frame in frames}
    truth = Truth(
        {name: folder / frame["file_path"] for name, frame in named.items()},
        {name: pose_in(frame) for name, frame in named.items()},
        {name: frame["fl_x"] for name, frame in named.items()},
        {name: {"start_s": 0} for name in named},
    )
    if (head := folder / "truth/head.csv").exists():
        projections = {name: partial(project, frame) for name, frame in named.items()}
        return replace(truth, head=columns_by_time(head, np.s_[1:]), projections=projections)
    return replace(
        truth,
        clocks=json.loads((folder / "truth/clocks.json").read_text())["cameras"],
        velocities=columns_by_time(folder / "truth/flight.csv", np.s_[4:]),
    )


def own(folder: Path, options: dict) -> Truth:
    phones = options.get("phones", PHONES)
    throws = [
        replace(throw, gravity=throw.gravity * (1 - 8 * throw.drag * throw.radius))  # Buoyancy.
        for throw in options.get("throws", [Throw()])
    ]
    film_throws(folder, **options | {"throws": throws})
    return replace(filmed(folder, phones), velocities=throws[0].velocities)


def people(folder: Path, seed: int) -> Truth:
    (first, *_), phones = film_drawn(folder, seed)
    return replace(
        filmed(folder, phones),
        head=lambda times: np.array([(*first.place(t)[:2], 1.5 + np.sin(t) / 4) for t in times]),
        projections={phone.name: phone.project for phone in phones},
    )


def filmed(folder: Path, phones: Sequence[Phone]) -> Truth:
    return Truth(
        {phone.name: folder / f"{phone.name}.mp4" for phone in phones},
        {phone.name: phone.world_from_camera for phone in phones},
        {phone.name: phone.camera.fx for phone in phones},
        {phone.name: vars(phone) for phone in phones},
    )


def accompanied(folder: Path, truth: Truth, company: list) -> Truth:
    (alone := folder / "alone").mkdir(parents=True)
    for video in truth.videos.values():
        (alone / video.name).symlink_to(video.resolve())
    videos = {name: folder / video.name for name, video in truth.videos.items()}
    for stream in RigSources.of(alone, Known()).streams(None)[0]:
        view = truth.poses[stream.name][:3, 3], truth.projections[stream.name]
        accompany(stream, videos[stream.name], company, *view, truth.head)
    return replace(truth, videos=videos)


def measure(truth: Truth, folder: Path) -> tuple[str, ...]:
    """The worst camera's errors, and those of the ball's or the head's speed."""
    folder.mkdir()
    for name, video in truth.videos.items():
        (folder / f"{name}.mp4").symlink_to(video.resolve())
    began = time.process_time()
    try:
        rig = calibrate(folder, folder / "rig.toml")
    except Undetermined as error:
        print(error)
        return ("refused", *[""] * 9)
    cpu_s, cameras = time.process_time() - began, rig.cameras
    found = Rotation.from_matrix([posed.world_from_camera[:3, :3] for posed in cameras])
    true = Rotation.from_matrix([truth.poses[posed.name][:3, :3] for posed in cameras])
    axes = ((true * found.inv()).mean() * found).apply([0, 0, 1]), true.apply([0, 0, 1])
    clocks = [(posed.timing, truth.clocks[posed.name]) for posed in cameras]
    zero = clocks[0][1]["start_s"]
    errors = [
        np.degrees(np.arccos(np.vecdot(*axes).clip(max=1))),
        [100 * (posed.lens.camera.fx / truth.focals[posed.name] - 1) for posed in cameras],
        [1000 * (got.start_s + zero - clock["start_s"]) for got, clock in clocks],
        [
            1000 * (got.readout_s - clock["readout_s"])
            for got, clock in clocks
            if "readout_s" in clock
        ],
        [
            100 * (got.exposure_s / clock["exposure_s"] - 1)
            for got, clock in clocks
            if got.exposure_s
        ],
    ]
    worst = [f"{np.abs(own).max():.2f}" if len(own) else "-" for own in errors]
    rows = (
        head_speeds(rig, truth, zero) if truth.head else speeds(load_capture(folder), truth, zero)
    )
    return *worst, *rows, f"{cpu_s:.0f}"


def head_speeds(rig: Rig, truth: Truth, zero: float) -> tuple[str, ...]:
    """The RMS share by which the rig moves the head's speed, in the first two cameras' distance."""
    names, first = [posed.name for posed in rig.cameras], rig.cameras[0].clip
    times, xy = zero + np.linspace(0, first.times[-1], 20), []
    for posed in rig.cameras:
        late = truth.clocks[posed.name]["start_s"] - zero - posed.timing.start_s
        xy.append(posed.lens.straightened(truth.projections[posed.name](truth.head(times + late))))
    camera, point = np.indices((len(names), len(times))).reshape(2, -1)
    cameras = np.array([parameters_of(posed.world_from_camera) for posed in rig.cameras])
    found = Observations.still(point, camera, np.vstack(xy), 1).triangulate(cameras)
    true = truth.head(times) / np.linalg.norm(
        (truth.poses[names[0]] - truth.poses[names[1]])[:3, 3]
    )
    found, true = (np.linalg.norm(np.diff(own, axis=0), axis=1) for own in (found, true))
    misses = (found - true) / np.maximum(true, np.median(true))
    rms, within = np.sqrt(np.mean(misses**2)), np.mean(np.abs(misses) < 2 * rig.scale_error)
    return f"{100 * rms:.2f}", f"{100 * rig.scale_error:.2f}", str(len(misses)), f"{within:.0%}"


def speeds(capture: Capture, truth: Truth, zero: float) -> tuple[str, ...]:
    if not (truth.velocities and capture.unit):
        return ("-",) * 4
    first_s, rows = zero + capture.frame_numbers[0] / capture.fps, []
    for path in small_paths(capture):
        times = path.instants / capture.fps
        track = times, path.positions, path.covariances
        if found := find_flights(*track, up=capture.up, scale_error=capture.scale_error):
            state, true = found.at(times), np.linalg.norm(truth.velocities(first_s + times), axis=1)
            rows += list(
                np.c_[np.linalg.norm(state.velocities, axis=1) - true, state.speed_errors]
                / true[:, None]
            )
    misses, stated = np.abs([row for row in rows if np.isfinite(row[0])]).reshape(-1, 2).T
    medians = (f"{100 * np.median(values):.2f}" for values in (misses, stated))
    return *medians, str(len(misses)), f"{np.mean(misses < 2 * stated):.0%}"


def cases(data: Path, seeds: range) -> Iterator[tuple[str, Callable[[Path], Truth]]]:
    """Each row's title, and a function that films it into a folder."""
    phones, balance = reference(data / "captures/phones"), reference(data / "footage/balance")
    yield "phones", lambda _: phones
    for names in combinations(phones.videos, 2):
        pair = replace(phones, videos={name: phones.videos[name] for name in names})
        yield f"phones, {' + '.join(names)}", lambda _, pair=pair: pair
    yield "balance alone", lambda _: balance
    for title, company in COMPANY.items():
        yield f"balance with {title}", partial(accompanied, truth=balance, company=company)
    for title, options in OWN.items():
        yield f"own: {title}", partial(own, options=options)
    for seed in seeds:
        yield f"people {seed}", partial(people, seed=seed)


def main(data: Path, /, only: str = "", first: int = 109, count: int = 9) -> None:
    """Prints a row for each capture.

    Args:
        data: The folder of the reference data.
        only: A part of the names of the rows to run.
        first: The first seed of the rooms with people. Those under 109 are for development.
        count: Of those rooms.
    """
    with tempfile.TemporaryDirectory() as name:
        rows = [
            (title, *measure(film(Path(name, title)), Path(name, str(index))))
            for index, (title, film) in enumerate(cases(data, range(first, first + count)))
            if only in title
        ]
    print(*aligned([HEADER, *rows]), sep="\n")


if __name__ == "__main__":
    tyro.cli(main)
