"""Draws the README's picture of `restore`, from the results that restore_gain.py left in WORK."""

from pathlib import Path

import numpy as np
import tyro
from matplotlib.figure import Figure

from blur3d.io.video import read_video

CAMERA, FRAME, CROP = "cam04", 5, np.s_[95:330, 20:265]


def main(work: Path, data: Path = Path("../shared/data")) -> None:
    videos = {
        "blurred": data / f"footage/balance/{CAMERA}.mp4",
        "blur3d restore": work / f"balance-{CAMERA}-out.mp4",
        "the sharp original": data / f"footage/balance/truth/{CAMERA}.mkv",
    }
    figure = Figure((12, 4.2), layout="constrained")
    for axes, (title, video) in zip(figure.subplots(1, 3), videos.items(), strict=True):
        (frame,) = read_video(video, [FRAME])
        axes.imshow(frame[CROP], interpolation="lanczos")
        axes.set_title(title, fontsize=15)
        axes.set_axis_off()
    figure.savefig(
        Path(__file__).parents[1] / "docs/images/restore.jpg", pil_kwargs={"quality": 92}
    )


if __name__ == "__main__":
    tyro.cli(main)
