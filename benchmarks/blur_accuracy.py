"""PSNR against path-traced blur, without a border of 16 px, or of 32 under a rolling shutter."""

from pathlib import Path

import numpy as np
import tyro
from workload import load_scene, psnr

from blur3d import Trajectory, blur
from blur3d.io.images import read_image
from blur3d.io.labels import read_instances
from blur3d.text import read_json


def scores(folder: Path) -> list[float]:
    (image, depth, camera), inner, objects = load_scene(folder), np.s_[16:-16, 16:-16], {}
    if (folder / "imu.csv").exists():
        timing, inner = read_json(folder / "timing.json"), np.s_[32:-32, 32:-32]
        exposure = folder / "imu.csv", timing["exposure_s"], timing["mid_time_s"]
        path = Trajectory.load(*exposure, readout=timing["readout_s"])
        plain = Trajectory.load(*exposure)
    else:
        path = plain = Trajectory.load(folder / "path.txt")
    if (folder / "travel.json").exists():
        objects["instances"] = read_instances(folder / "instances.png")
        objects["travel"] = read_json(folder / "travel.json")
    tries = (
        image,
        blur(image, np.full_like(depth, np.median(depth)), camera, plain, "paper"),
        blur(image, depth, camera, plain, "paper"),
        blur(image, depth, camera, plain, lamps=False),
        blur(image, depth, camera, path, **objects),
    )
    truth = read_image(folder / "blurred.png").pixels
    return [psnr(each[inner], truth[inner]) for each in tries]


def main(scenes: Path, /) -> None:
    """Each folder in `scenes` has sharp.png, depth.png, camera.json, blurred.png and a path."""
    print(
        *(f"{title:>10}" for title in ("", "no blur", "one depth", "paper", "physical", "with all"))
    )
    for folder in sorted(scenes.iterdir()):
        print(f"{folder.name:10}", *(f"{score:10.1f}" for score in scores(folder)))


if __name__ == "__main__":
    tyro.cli(main)
