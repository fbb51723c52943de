"""What `blur3d restore` gains on real and rendered video, and what it costs, with default options.

    python benchmarks/restore_gain.py --work WORK

Real clips are blurred and scored by the reference data's tools/real_blur.py.
"""

import re
import runpy
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tyro

from blur3d.io.images import read_image, read_mask
from blur3d.io.video import probe_video, read_video

# name: source, frames averaged, frames apart, shrinking, CRF
MADE = {
    "hand": ("hand/hand.mp4", 3, 4, 2, None),
    "hand-full-shutter": ("hand/hand.mp4", 3, 3, 3, 18),
    "hand-long": ("hand/hand.mp4", 5, 7, 3, None),
    "lab-half-shutter": ("lab/videos/cam03.mp4", 3, 6, 4, None),
    "lab-long": ("lab/videos/cam02.mp4", 7, 7, 3, 18),
    "hand-720": ("hand/hand.mp4", 5, 6, 1, 18),
    "unseen-hand": ("hand/hand.mp4", 3, 7, 2, 18),
    "unseen-lab-small": ("lab/videos/cam01.mp4", 5, 8, 6, None),
    "unseen-lab-540": ("lab/videos/cam04.mp4", 3, 4, 2, 18),
    "unseen-lab-1080": ("lab/videos/cam01.mp4", 5, 5, 1, 18),
}
RENDERED = "athlete", "slide", "bounce", "pair", "helix", "spin", "flex", "ring"
# A small process in between, since a child's peak memory starts from its parent's.
_METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


class Cost(NamedTuple):
    frames: int
    cpu_s: float
    peak_mb: float
    exposure: float
    """As a share of the frame interval."""

    def __str__(self) -> str:
        return f"{self.exposure:.2f} | {self.cpu_s / self.frames:.2f} | {self.peak_mb:.0f}"


def restored(video: Path, output: Path, *options: object) -> Cost:
    command = [
        sys.executable,
        "-m",
        "blur3d",
        "restore",
        video,
        "-o",
        output,
        "--overwrite",
        *options,
    ]
    done = subprocess.run(
        [sys.executable, "-c", _METER, *command], stdout=subprocess.PIPE, check=True
    )
    said, usage = done.stdout.decode().splitlines()
    cpu_s, peak_kb = map(float, usage.split())
    info, found = probe_video(video), re.search(r"about (1/)?([\d.]+) s", said)
    exposure_s = float(found[2]) ** (-1 if found[1] else 1) if found else 0
    return Cost(info.frame_count, cpu_s, peak_kb / 1024, exposure_s * info.fps)


def region_gain(capture: Path, result: Path) -> tuple[float, float]:
    """In the dynamic region of cam00: over the clip, and in its worst frame."""
    errors = []
    for number, pair in enumerate(
        zip(read_video(capture / "cam00.mp4"), read_video(result), strict=True)
    ):
        sharp = read_image(capture / f"truth/sharp/{number:03}.png").pixels[..., :3].astype(float)
        moving = read_mask(capture / f"truth/moving/{number:03}.png")
        errors.append([((frame - sharp)[moving] ** 2).sum() for frame in pair])
    before, after = np.transpose(errors)
    return 10 * np.log10(before.sum() / after.sum()), 10 * np.log10(before / after).min()


def main(
    work: Path, data: Path = Path("../shared/data"), only: str = "", scene: Path | None = None
) -> None:
    """Prints a table.

    Args:
        work: Where the clips and results go.
        data: The reference data, with tools/ beside it.
        only: A regular expression for the names of the clips to run.
        scene: A fit of balance, which then guides its four clips.
    """
    tool = runpy.run_path(str(data.parent / "tools/real_blur.py"))
    print("| clip | size | gain, dB | worst frame | shutter found | CPU s a frame | peak MB |")

    def report(name: str, video: Path, score) -> None:
        guide = ("--scene", scene) if scene and name.startswith("balance") else ()
        cost, info = restored(video, work / f"{name}-out.mp4", *guide), probe_video(video)
        gain, worst = score(work / f"{name}-out.mp4")
        size = f"{info.width}×{info.height}×{cost.frames}"
        print(f"| {name} | {size} | {gain:.2f} | {worst:.2f} | {cost} |", flush=True)

    balance = data / "footage/balance"
    pairs = {
        f"balance-{v.stem}": (v, balance / f"truth/{v.stem}.mkv")
        for v in sorted(balance.glob("*.mp4"))
    }
    pairs |= {name: (work / f"{name}.mp4", work / f"{name}.mkv") for name in MADE}
    for name, (video, sharp) in pairs.items():
        if re.search(only, name):
            if not sharp.exists():
                source, average, step, shrink, crf = MADE[name]
                tool["make"](
                    data / "footage" / source, video, sharp, average, step, shrink, crf=crf
                )
            report(name, video, lambda result, both=(video, sharp): tool["score"](*both, result))
    for capture in (data / "captures" / name for name in RENDERED if re.search(only, name)):
        report(
            capture.name, capture / "cam00.mp4", lambda result, c=capture: region_gain(c, result)
        )


if __name__ == "__main__":
    tyro.cli(main)
