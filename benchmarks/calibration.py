"""Calibration from the videos alone, against the truth of phones, balance and our own throws."""

import json
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

import numpy as np
import tyro
from scipy.spatial.transform import Rotation

from blur3d.deblur.capture import Capture, load_capture
from blur3d.deblur.rig import Undetermined, calibrate, find_flights, small_paths
from blur3d.deblur.synthetic import PHONES, Throw, film_throws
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


@dataclass(frozen=True)
class Truth:
    videos: dict[str, Path]
    rotations: dict[str, np.ndarray]
    focals: dict[str, float]
    clocks: dict[str, dict[str, float]]
    velocities: Callable[[np.ndarray], np.ndarray] | None = None


def reference(folder: Path) -> Truth:
    frames = json.loads((folder / "truth/transforms.json").read_text())["frames"]
    named = {Path(frame["file_path"]).stem: frame for frame in frames}
    truth = Truth(
        {name: folder / frame["file_path"] for name, frame in named.items()},
        {
            name: np.array(frame["transform_matrix"])[:3, :3] * (1, -1, -1)
            for name, frame in named.items()
        },
        {name: frame["fl_x"] for name, frame in named.items()},
        {name: {"start_s": 0} for name in named},
    )
    if not (folder / "truth/flight.csv").exists():
        return truth
    times, *columns = np.loadtxt(folder / "truth/flight.csv", delimiter=",", skiprows=1).T
    return replace(
        truth,
        clocks=json.loads((folder / "truth/clocks.json").read_text())["cameras"],
        velocities=lambda at: np.transpose([np.interp(at, times, v) for v in columns[3:]]),
    )


def own(folder: Path, options: dict) -> Truth:
    phones = options.get("phones", PHONES)
    throws = [
        replace(throw, gravity=throw.gravity * (1 - 8 * throw.drag * throw.radius))  # Buoyancy.
        for throw in options.get("throws", [Throw()])
    ]
    film_throws(folder, **options | {"throws": throws})
    return Truth(
        {phone.name: folder / f"{phone.name}.mp4" for phone in phones},
        {phone.name: phone.world_from_camera[:3, :3] for phone in phones},
        {phone.name: phone.camera.fx for phone in phones},
        {phone.name: vars(phone) for phone in phones},
        throws[0].velocities,
    )


def measure(truth: Truth, names: tuple[str, ...], folder: Path) -> tuple[str, ...]:
    """The worst camera's errors, and those of the ball's speed."""
    folder.mkdir()
    for name in names:
        (folder / f"{name}.mp4").symlink_to(truth.videos[name].resolve())
    began = time.process_time()
    try:
        cameras = calibrate(folder, folder / "rig.toml").cameras
    except Undetermined as error:
        print(error)
        return ("refused", *[""] * 9)
    cpu_s = time.process_time() - began
    found = Rotation.from_matrix([posed.world_from_camera[:3, :3] for posed in cameras])
    true = Rotation.from_matrix([truth.rotations[posed.name] for posed in cameras])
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
    return *worst, *speeds(load_capture(folder), truth, zero), f"{cpu_s:.0f}"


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


def cases(data: Path, scratch: Path, only: str) -> Iterator[tuple[str, Truth, tuple[str, ...]]]:
    phones, balance = reference(data / "captures/phones"), reference(data / "footage/balance")
    for names in tuple(phones.videos), *combinations(phones.videos, 2):
        yield "phones" + f", {' + '.join(names)}" * (len(names) == 2), phones, names
    yield "balance", balance, tuple(balance.videos)
    for title, options in OWN.items():
        if only in f"own: {title}":
            truth = own(scratch / title, options)
            yield f"own: {title}", truth, tuple(truth.videos)


def main(data: Path, /, only: str = "") -> None:
    """Prints a row for each capture.

    Args:
        data: The folder of the reference data.
        only: A part of the names of the rows to run.
    """
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        rows = [
            (title, *measure(truth, names, scratch / str(index)))
            for index, (title, truth, names) in enumerate(cases(data, scratch, only))
            if only in title
        ]
    print(*aligned([HEADER, *rows]), sep="\n")


if __name__ == "__main__":
    tyro.cli(main)
