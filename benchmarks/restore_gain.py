"""What `blur3d restore` gains on real and rendered video, and what it costs.

    python benchmarks/restore_gain.py --work WORK

The tuning clips and the held-out ones are printed apart.
"""

import csv
import re
import subprocess
import sys
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import tyro
from restore_clips import HELD_OUT, TUNING, Clip, clip, tool

from blur3d.background.pixels import warp
from blur3d.io.video import probe_video

SHARP = "phone-indoors02", "handheld-windmill", "gait-walk"
"""Held-out clips whose truth is also restored, and should stay as it is."""
HANDHELD_FRAMES = range(41, 51)
# A small process in between, since a child's peak memory starts from its parent's.
_METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


class Cost(NamedTuple):
    cpu_s: float
    peak_mb: float


def restored(video: Path, output: Path, *options: object, env: dict | None = None) -> Cost:
    command = (
        "-m",
        "blur3d",
        "restore",
        video,
        "-o",
        output,
        "--overwrite",
        "--workers",
        1,
        *options,
    )
    metered = [sys.executable, "-c", _METER, sys.executable, *map(str, command)]
    cpu_s, peak_kb = map(float, subprocess.check_output(metered, env=env).split()[-2:])
    return Cost(cpu_s, peak_kb / 1024)


def errors(source: Clip, numbers: range, clips: list[list], data: Path) -> np.ndarray:
    """Each frame's squared error before and after."""
    if not source.aligned:
        return np.array([tool(data, "unaligned")["errors"](*f) for f in zip(*clips, strict=True)])
    return np.array(
        [
            [((frame - sharp.astype(float))[source.scored(n)] ** 2).sum() for frame in (was, now)]
            for n, was, sharp, now in zip(numbers, *clips, strict=True)
        ]
    )


def flicker(frames: list[np.ndarray]) -> float:
    """The root mean square by which frames differ from the next, along their optical flow."""
    finder, squares = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM), []
    for own, other in pairwise(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames):
        brought = warp(other.astype(np.float32), finder.calc(own, other, None))
        squares.append(np.mean((brought - own) ** 2))
    return float(np.sqrt(np.mean(squares)))


def row(name: str, data: Path, work: Path, options: list) -> str:
    source, output, table = clip(name, data, work), work / f"{name}-out.mp4", work / f"{name}.csv"
    info = probe_video(source.video)
    numbers = HANDHELD_FRAMES if name.startswith("handheld") else range(info.frame_count)
    part = f"{numbers.start}:{numbers.stop}"
    cost = restored(source.video, output, "--frames", part, "--table", table, *options)
    read, wanted = tool(data, "real_blur")["read"], slice(numbers.start, numbers.stop)
    filmed, sharp = (list(read(path))[wanted] for path in (source.video, source.truth))
    clips = [filmed, sharp, list(read(output))]
    before, after = errors(source, numbers, clips, data).T
    if name.endswith("-sharp"):
        before = np.full_like(after, 255**2 * sharp[0].size)
    gain, worst = 10 * np.log10([before.sum() / (after.sum() + 1), np.min(before / (after + 1))])
    rows = list(csv.DictReader(table.read_text().splitlines()))
    changed, blurred = (sum(float(r[key]) > 0 for r in rows) for key in ("change", "blurred"))
    return (
        f"| {name} | {info.width}×{info.height}×{len(numbers)} | {gain:.2f} | {worst:.2f} | "
        f"{flicker(clips[2]) / flicker(sharp):.2f} | {changed}, {blurred} | "
        f"{cost.cpu_s / len(numbers):.2f} | {cost.peak_mb:.0f} |"
    )


def main(
    work: Path,
    data: Path = Path("../shared/data"),
    only: str = "",
    fast: bool = False,
    scene: Path | None = None,
) -> None:
    """Prints a table. For a sharp clip, the gain's place is taken by the PSNR against itself.

    Args:
        work: Where the clips and results go.
        data: The reference data, with tools/ beside it.
        only: A regular expression for the names of the clips to run.
        fast: Adds --fast.
        scene: A fit of balance, which then guides its four clips.
    """
    work.mkdir(parents=True, exist_ok=True)
    print(
        "| clip | size | gain, dB | worst frame | flicker | changed, blurred | CPU s a frame | MB |"
    )
    halves = {"tuning": TUNING, "held out": HELD_OUT, "sharp": [f"{n}-sharp" for n in SHARP]}
    for half, names in halves.items():
        print(f"| **{half}** |")
        for name in (name for name in names if re.search(only, name)):
            guide = ["--scene", scene] if scene and name.startswith("balance") else []
            print(row(name, data, work, ["--fast"] * fast + guide), flush=True)


if __name__ == "__main__":
    tyro.cli(main)
