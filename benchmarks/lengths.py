"""Lengths that are clicked in the demo's scene, against the true ones.

blur3d demo deblur
python benchmarks/lengths.py blur3d-demo/deblur/scene
"""

from collections.abc import Iterator
from itertools import combinations, product
from pathlib import Path

import numpy as np
import tyro

from blur3d.deblur import Scene, Viewpoint
from blur3d.deblur.markers.lengths import Click, end_at, length_between
from blur3d.deblur.synthetic import Stage
from blur3d.deblur.synthetic.actors import movers
from blur3d.deblur.synthetic.solids import Solid
from blur3d.deblur.synthetic.stage import room

SIGNS = np.array(list(product((-1, 1), repeat=3)))
CLICK_PX = 0.5


def main(folder: tyro.conf.Positional[Path], seed: int = 1) -> None:
    scene, random, stage = Scene.load(folder), np.random.default_rng(seed), Stage()
    _, crate, *others = room(stage)
    cases = {
        "the flying block": [(movers(stage)[0].parts(frame)[0], frame) for frame in (1, 4, 7, 10)],
        "pictures on the wall": [(solid, 0) for solid in others if solid.radii[1] < 0.05],
        "a crate before the wall": [(crate, 9)],
    }
    print(
        "| edges of | lengths | bias | miss | stated | within two errors |\n" + "| --- " * 6 + "|"
    )
    for name, boxes in cases.items():
        each = product(scene.cameras.values(), boxes)
        found = [row for view, box in each for row in _edges(scene, view, *box, random)]
        misses, errors = np.transpose(found)
        shares = np.median(misses), np.median(abs(misses)), np.median(errors)
        cells = " | ".join(f"{share:.1%}" for share in shares)
        print(f"| {name} | {len(found)} | {cells} | {np.mean(abs(misses) < 2 * errors):.0%} |")


def _edges(
    scene: Scene, view: Viewpoint, box: Solid, frame: int, random: np.random.Generator
) -> Iterator[tuple[float, float]]:
    """For each edge in view, its miss and its standard error, as shares of its true length."""
    corners = box.centre + (SIGNS * box.radii) @ box.rotation.T
    faces_us = SIGNS * ((view.position - box.centre) @ box.rotation) > box.radii
    ends = {}
    for index in np.flatnonzero(faces_us.any(axis=1) & view.look_up(corners)[2]):
        pixel = view.project(corners)[0][index] + random.normal(0, CLICK_PX, 2)
        spot = end_at(scene, Click(view, pixel, scene.times[frame]))
        if spot and spot.covariance is not None:
            ends[index] = spot.place, spot.covariance
    for a, b in combinations(ends, 2):
        true = np.linalg.norm(corners[a] - corners[b])
        if (SIGNS[a] != SIGNS[b]).sum() == 1 and true > 0.1:
            length, error = length_between(*map(np.array, zip(ends[a], ends[b], strict=True)))
            yield length / true - 1, error / true


if __name__ == "__main__":
    tyro.cli(main)
