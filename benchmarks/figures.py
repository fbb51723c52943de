"""Draws the blur pictures of the docs."""

import tempfile
from pathlib import Path

import cv2
import numpy as np
import tyro
from matplotlib.figure import Figure
from workload import load_scene

from blur3d import Motion, MotionBlur, MovingObjects, Trajectory, blur
from blur3d.geometry.shake import ANXIETIES, LEVELS
from blur3d.io.images import read_image
from blur3d.jobs import demo

IMAGES = Path(__file__).parents[1] / "docs" / "images"


def paths() -> Figure:
    figure = Figure((9, 3), layout="constrained")
    for axes, anxiety in zip(figure.subplots(len(ANXIETIES)), ANXIETIES, strict=True):
        for seed in range(4):
            for place, (level, size) in enumerate(LEVELS.items()):
                x, y, _ = Trajectory.shake(size / LEVELS["L3"], anxiety, seed).positions.T
                axes.plot(
                    x + 2.4 * seed + (0, 0.5, 1.3)[place], y, f"C{place}", label=level * (not seed)
                )
        axes.set(xlim=(-0.3, 9.2), ylim=(0.5, -0.5), xticks=[], yticks=[], ylabel=anxiety, aspect=1)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    return figure


def models(folder: Path) -> Figure:
    (image, depth, camera), path = load_scene(folder), Trajectory.load(folder / "path.txt")
    panels = {
        "sharp": image,
        "one flat kernel": blur(
            image, np.full_like(depth, np.median(depth)), camera, path, "paper"
        ),
        "paper": blur(image, depth, camera, path, "paper"),
        "physical": blur(image, depth, camera, path),
        "path-traced": read_image(folder / "blurred.png").pixels,
    }
    return _row(panels, np.s_[110:340, 120:310], (14, 3.9))


def motions(folder: Path) -> Figure:
    image, depth, camera = load_scene(folder)
    box = [[355, 195, 505, 355]]
    drive, skew = Motion(1 / 60, speed=25), Motion(1 / 500, 6, readout=0.03, pitch=0, roll=0)
    panels = {
        "sharp": image,
        "streak=25": MotionBlur(25, 1, 3)(image),
        "25 m/s, with depth": MotionBlur(motion=drive, p=1)(image, depth, camera),
        "6 rad/s, 30 ms readout": MotionBlur(motion=skew, p=1, seed=0)(image, None, camera),
        "a moving object": MotionBlur(0, 1, 0, objects=MovingObjects(30, p=1))(
            image, depth, boxes=box
        ),
    }
    return _row(panels, np.s_[:, 300:600], (14, 3.7))


def _row(panels: dict[str, np.ndarray], part: tuple[slice, slice], inches: tuple) -> Figure:
    figure = Figure(inches, layout="constrained")
    for axes, (title, panel) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        axes.imshow(panel[part])
        axes.set_title(title, fontsize=15)
        axes.set_axis_off()
    return figure


def main(scene: Path, with_lamps: Path, /) -> None:
    motions(with_lamps).savefig(IMAGES / "motion.jpg", pil_kwargs={"quality": 88})
    paths().savefig(IMAGES / "paths.png")
    models(scene).savefig(IMAGES / "models.jpg", pil_kwargs={"quality": 90})
    with tempfile.TemporaryDirectory() as folder:
        sheet = cv2.imread(demo.run(Path(folder)))
    small = cv2.resize(sheet, None, fx=0.75, fy=0.75, interpolation=cv2.INTER_AREA)
    cv2.imwrite(IMAGES / "blur.jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 85])


if __name__ == "__main__":
    tyro.cli(main)
