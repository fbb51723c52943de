"""How often the true speed lies within `motion`'s standard errors, over whole fits.

Each seed is a rendered capture with two to four cameras. Two in three are a thrown block or a bar
that bends, with the poses given. The third is one of random_rigs.py's, from the videos alone.
"""

import csv
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tyro
from random_rigs import HEADER, Case, summary

from blur3d import deblur
from blur3d.deblur.markers import Marker, picking
from blur3d.deblur.rig import open_capture
from blur3d.deblur.synthetic import Stage, make_capture
from blur3d.errors import Blur3dError
from blur3d.text.columns import aligned


def drawn_stage(seed: int) -> Stage:
    random = np.random.default_rng(seed)
    width = int(random.choice([160, 200, 240]))
    return Stage(
        cameras=int(random.integers(2, 5)),
        frames=int(random.integers(10, 17)),
        width=width,
        height=3 * width // 4,
        action=random.choice(["fly", "fly", "pass", "bend"]).item(),
        turn_deg=random.uniform(0, 90),
        pole=bool(random.random() < 0.25),
        shutter=random.uniform(0.3, 0.95),
        seed=seed,
    )


def fitted(seed: int, work: Path) -> deblur.Scene:
    folder, output = work / f"{seed}-capture", work / str(seed)
    if (output / "scene.json").exists():
        return deblur.Scene.load(output)
    if seed % 3:
        return deblur.fit(make_capture(folder, drawn_stage(seed)), output)
    case = Case.drawn(seed)
    capture, rig = open_capture(case.film(folder), known=case.known)
    return deblur.fit(capture, output, rig=rig)


def of_truth(scene: deblur.Scene) -> Iterator[tuple[Marker, np.ndarray]]:
    """Each marker that the capture's truth has, and its true speed in each of its frames."""
    (file,) = (f for f in (scene.capture / "truth").glob("*.csv") if f.stem in ("motion", "points"))
    rows = list(csv.DictReader(file.read_text().splitlines()))
    kind, middle = "object" if file.stem == "motion" else "point", len(scene.frames) // 2
    for name in dict.fromkeys(row[kind] for row in rows):
        own = [row for row in rows if row[kind] == name]
        true = np.array([[row[k] for k in ("x", "y", "z", "vx", "vy", "vz")] for row in own], float)
        if pick := picking.at_place(scene, true[scene.frames[middle], :3], middle):
            marker = Marker(scene, pick.number, *(() if kind == "object" else (name, pick.offset)))
            yield marker, np.linalg.norm(true[marker.moving.frames, 3:], axis=1)


def of_throw(scene: deblur.Scene, seed: int) -> Iterator[tuple[Marker, np.ndarray]]:
    for marker in (Marker(scene, number) for number in range(len(scene.objects))):
        yield marker, Case.drawn(seed).true_speeds(marker.moving.times, metres=bool(scene.unit))


def scored(scene: deblur.Scene, markers: Iterator[tuple[Marker, np.ndarray]]) -> dict:
    """Each reported speed's miss and stated error, as shares."""
    speeds = []
    for marker, true in markers:
        read = marker.readings
        speeds += np.c_[read.speeds / true - 1, read.speed_errors / read.speeds][
            read.trusted
        ].tolist()
    return {"unit": scene.unit, "speeds": speeds}


def main(work: Path, /, first: int = 3200, count: int = 21, scenes: tuple[Path, ...] = ()) -> None:
    """Prints a row for each fit, and for all.

    Args:
        work: For the captures and the scenes. A second run goes on where the first stopped.
        first: The first seed. Those under 3200 are for development.
        count: Of fits.
        scenes: Other fitted scenes, whose captures have a truth/motion.csv or truth/points.csv.
    """
    results = {}
    for seed in range(first, first + count):
        try:
            scene = fitted(seed, work)
            markers = of_truth(scene) if seed % 3 else of_throw(scene, seed)
            results[f"{seed}, {len(scene.cameras)} cameras"] = scored(scene, markers)
        except Blur3dError as error:
            print(seed, "is refused:", error, flush=True)
    for scene in map(deblur.Scene.load, scenes):
        results[scene.capture.name] = scored(scene, of_truth(scene))
    rows = [summary(name, [own]) for name, own in results.items() if own["speeds"]]
    print(*aligned([HEADER, *rows, summary("all", [*results.values()])]), sep="\n")


if __name__ == "__main__":
    tyro.cli(main)
