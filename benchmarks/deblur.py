"""The figures of docs/deblur-method.md: python benchmarks/deblur.py DATA WORK [CASE ...]

DATA holds captures/, footage/ and fox/. Each case is one `blur3d fit`. Its result is kept in WORK,
so a second run only prints it.
"""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import get_args

import deblur_captures as altered
import numpy as np
import torch
from deblur_points import point_errors

from blur3d.deblur import Scene, score
from blur3d.deblur.pipeline.options import Loss

COLUMNS = (
    "case",
    "dynamic dB",
    "static dB",
    "path",
    "velocity",
    "shutter",
    "CPU s",
    "wall s",
    "GB",
    "view ms",
    "fit dB",
)
HOLD_OUT = "--hold-out", "cam00"
QUICK = *HOLD_OUT, "--effort", "0.25"


@dataclass(frozen=True)
class Case:
    capture: str = "captures/slide"
    options: tuple[str, ...] = HOLD_OUT
    alter: Callable[[Path, Path], Path] | None = None
    static_from: str | None = None
    """A case whose static field this one takes over. Its cost then leaves that stage out."""


def with_cameras(*kept: int, capture: str = "captures/slide") -> Case:
    return Case(capture, ("--hold-out", ",".join(f"cam{i:02}" for i in range(17) if i not in kept)))


def with_blur(model: str) -> Case:
    return Case(options=(*HOLD_OUT, "--blur", model), static_from="slide")


def quick_kernel(*options: str) -> Case:
    return Case(options=(*QUICK, "--blur", "kernel", *options), static_from="quick")


CAPTURES = "slide", "bounce", "helix", "spin", "pair", "flex", "ring", "athlete"
CASES = {
    **{name: Case(f"captures/{name}") for name in CAPTURES},
    "athlete-8": with_cameras(1, 3, 6, 8, 9, 11, 14, 16, capture="captures/athlete"),
    **{name: Case(f"footage/{name}", ()) for name in ("balance", "board", "lab")},
    "kernel": with_blur("kernel"),
    "none": with_blur("none"),
    "late-and-dark": Case(alter=altered.late_and_dark),
    "8-cameras": with_cameras(1, 3, 6, 8, 9, 11, 14, 16),
    "4-cameras": with_cameras(2, 7, 10, 15),
    "2-cameras": with_cameras(6, 11),
    "fox": Case("fox", ("--hold-out-every", "8")),
    "quick": Case(options=QUICK),
    "quick-kernel": quick_kernel(),
    **{f"without-{loss}": quick_kernel("--without", loss) for loss in get_args(Loss)},
    "world-0.01": Case(options=QUICK, alter=partial(altered.transformed, scale=0.01)),
    "world-100": Case(options=QUICK, alter=partial(altered.transformed, scale=100)),
    "10x-frames": Case(alter=altered.longer),
    "10x-pixels": Case(options=QUICK, alter=altered.larger),
}


def measure(case: Case, data: Path, folder: Path) -> list[str]:
    capture, output = data / case.capture, folder / "scene"
    shutil.rmtree(folder, ignore_errors=True)
    if case.alter:
        capture = case.alter(capture, folder / "capture")
    if case.static_from and (lender := folder.parent / case.static_from / "scene").exists():
        shutil.copytree(lender, output)
    command = [
        Path(sys.executable).with_name("blur3d"),
        "fit",
        "--overwrite",
        capture,
        "-o",
        output,
        *case.options,
    ]
    start = time.monotonic()
    with subprocess.Popen(command, stdout=sys.stderr) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        return ["the fit fails", *[""] * (len(COLUMNS) - 2)]
    cost = usage.ru_utime + usage.ru_stime, time.monotonic() - start
    scene = Scene.load(output)
    scores = _scores(scene, capture) if scene.held_out else [""] * 4
    scores[2:] = point_errors(scene, capture / "truth", folder) or scores[2:]
    return [
        *scores,
        f"{scene.shutter:.3f}" if scene.shutter else "",
        *(f"{seconds:.0f}" for seconds in cost),
        f"{usage.ru_maxrss * 1024 / 1e9:.2f}",
        f"{1000 * view_seconds(scene):.0f}",
        f"{np.median([psnr for psnr, _ in scene.errors.values()]):.1f}" if scene.errors else "",
    ]


def _scores(scene: Scene, capture: Path) -> list[str]:
    result = score(scene, capture)
    regions = result.images.get("dynamic"), result.images.get("static") or result.images["whole"]
    motions = result.motion.values()
    return [
        *(f"{region.psnr:.1f}" if region else "" for region in regions),
        ", ".join(f"{m.relative_path_error:.2%}" if m else "lost" for m in motions),
        ", ".join(f"{m.relative_velocity_error:.1%}" if m else "lost" for m in motions),
    ]


def view_seconds(scene: Scene) -> float:
    """The median time of a sharp image, each from a new place so that nothing is reused."""
    costs = []
    for view in list(scene.cameras.values())[1:6] * 3:
        pose = view.world_from_camera.copy()
        pose[:3, 3] += scene.distance / 100
        start = time.perf_counter()
        scene.render(replace(view, world_from_camera=pose), np.median(scene.times))
        costs.append(time.perf_counter() - start)
    return float(np.median(costs))


def main(data: str, work: str, *names: str) -> None:
    torch.set_num_threads(1)
    print("|", " | ".join(COLUMNS), "|\n" + "| --- " * len(COLUMNS) + "|")
    for name in names or CASES:
        row = Path(work, name, "row.md")
        if not row.exists():
            row.write_text(
                f"| {name} | {' | '.join(measure(CASES[name], Path(data), row.parent))} |"
            )
        print(row.read_text(), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
