"""Draws the README's picture of `restore`, from the results that restore_gain.py left in WORK."""

from pathlib import Path

import numpy as np
import tyro
from matplotlib.figure import Figure
from restore_clips import clip
from restore_gain import HANDHELD_FRAMES

from blur3d.io.video import read_video

# title, clip, frame, the first frame of the result, crop
SHOWN = (
    ("hand-held", "handheld-walk", 45, HANDHELD_FRAMES.start, np.s_[60:340, 165:480]),
    ("from a tripod", "balance-cam04", 5, 0, np.s_[95:330, 20:265]),
)


def main(work: Path, data: Path = Path("../shared/data")) -> None:
    pictures = {}
    for title, name, number, first, crop in SHOWN:
        (filmed,) = read_video(clip(name, data, work).video, [number])
        (restored,) = read_video(work / f"{name}-out.mp4", [number - first])
        pictures |= {title: filmed[crop], f"{title}, restored": restored[crop]}
    widths = [picture.shape[1] / picture.shape[0] for picture in pictures.values()]
    figure = Figure((14, 14 / sum(widths) + 0.5), layout="constrained")
    for axes, title in zip(figure.subplots(1, 4, width_ratios=widths), pictures, strict=True):
        axes.imshow(pictures[title], interpolation="lanczos")
        axes.set_title(title, fontsize=15)
        axes.set_axis_off()
    figure.savefig(
        Path(__file__).parents[1] / "docs/images/restore.jpg", pil_kwargs={"quality": 92}
    )


if __name__ == "__main__":
    tyro.cli(main)
