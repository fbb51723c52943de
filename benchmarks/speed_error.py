"""How often the true speed lies within `motion`'s standard errors.

    python benchmarks/speed_error.py WORK [SCENE ...]

Films and fits small captures into WORK. Further scenes count too, if their captures have a
truth/motion.csv or truth/points.csv. Of what bends, given points are followed, not its centre.
"""

import csv
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from blur3d import deblur
from blur3d.deblur.markers import Marker, picking
from blur3d.deblur.synthetic import Stage, make_capture

STAGES = {
    "two": Stage(cameras=3, seed=2, shutter=0.5),
    "four": Stage(cameras=5, seed=1),
    "through": Stage(action="pass", cameras=5, frames=24, seed=5),
    "rest": Stage(action="rest", cameras=5, frames=16, seed=4),
}


def followed(scene: deblur.Scene) -> Iterator[tuple[Marker, np.ndarray]]:
    """Each true point's marker, and its true speed in every frame."""
    (file,) = (f for f in (scene.capture / "truth").glob("*.csv") if f.stem in ("motion", "points"))
    rows = list(csv.DictReader(file.read_text().splitlines()))
    kind, middle = "object" if file.stem == "motion" else "point", len(scene.frames) // 2
    for name in dict.fromkeys(row[kind] for row in rows):
        own = [row for row in rows if row[kind] == name]
        true = np.array([[row[k] for k in ("x", "y", "z", "vx", "vy", "vz")] for row in own], float)
        if pick := picking.at_place(scene, true[scene.frames[middle], :3], middle):
            is_centre = kind == "object" and not scene.objects[pick.number].bends
            marker = Marker(scene, pick.number, *(() if is_centre else (name, pick.offset)))
            yield marker, np.linalg.norm(true[:, 3:], axis=1)


def row(name: str, misses: list[np.ndarray]) -> str:
    every, ends = np.concatenate(misses), np.concatenate([each[[0, -1]] for each in misses])
    shares = (f"{np.mean(x < limit):.0%}" for x, limit in ((every, 1), (every, 2), (ends, 2)))
    return f"| {name} | {len(every)} | {' | '.join(shares)} |"


def main(work: str, *others: str) -> None:
    for name, stage in STAGES.items():
        if not Path(work, name, "scene.json").exists():
            capture = make_capture(Path(work, f"{name}-capture"), stage)
            deblur.fit(capture, Path(work, name), deblur.FitOptions(hold_out=("cam00",)))
    print("| scene | rows | within 1 | within 2 | ends within 2 |\n" + "| --- " * 5 + "|")
    found = []
    for folder in [*(Path(work, name) for name in STAGES), *map(Path, others)]:
        misses = []
        for marker, speeds in followed(deblur.Scene.load(folder)):
            read = marker.readings
            errors = np.abs(read.speeds - speeds[list(marker.moving.frames)]) / read.speed_errors
            misses += [errors[read.trusted]] * bool(read.trusted.any())
        print(row(folder.name, misses) if misses else f"| {folder.name} | 0 | | | |")
        found += misses
    print(row("all", found))


if __name__ == "__main__":
    main(*sys.argv[1:])
