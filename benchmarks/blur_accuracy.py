"""PSNR of both models against path-traced blur, with a 16-pixel border left out."""

from pathlib import Path

import numpy as np
import tyro
from workload import load_scene, psnr

from blur3d import Trajectory, blur
from blur3d.io.images import read_image

INNER = np.s_[16:-16, 16:-16]


def main(scenes: Path, /) -> None:
    """Each folder in `scenes` has sharp.png, depth.png, camera.json, path.txt and blurred.png."""
    print(f"{'':10}{'no blur':>10}{'one depth':>10}{'paper':>10}{'physical':>10}")
    for folder in sorted(scenes.iterdir()):
        (image, depth, camera), path = load_scene(folder), Trajectory.load(folder / "path.txt")
        truth = read_image(folder / "blurred.png").pixels
        flat = blur(image, np.full_like(depth, np.median(depth)), camera, path, "paper")
        tries = image, flat, *(blur(image, depth, camera, path, m) for m in ("paper", "physical"))
        print(f"{folder.name:10}" + "".join(f"{psnr(t[INNER], truth[INNER]):10.1f}" for t in tries))


if __name__ == "__main__":
    tyro.cli(main)
