"""Validating depth settings on a drive without lidar, so that the test set chooses nothing.

The network trains on the start of the training list. It is scored on the last fifth, against
points triangulated from each frame's neighbours.
"""

from pathlib import Path

import numpy as np
import tyro
from triangulation import triangulate
from tyro.conf import OmitArgPrefixes

from blur3d.robustness import Predictor
from blur3d.robustness.datasets.base import read_rgb
from blur3d.robustness.datasets.kitti import Kitti
from blur3d.robustness.datasets.survey import evenly, survey
from blur3d.robustness.evaluation import score
from blur3d.robustness.presets import Setup
from blur3d.robustness.results import print_results
from blur3d.robustness.settings import INDEPENDENT_SETS, PAPER_SETS
from blur3d.robustness.testsets import BlurredSets
from blur3d.robustness.training.loop import train

HELD_OUT, GAP, SCORED = 0.2, 10, 17


class HeldOut(Kitti):
    def frames(self, split):
        frames = super().frames("train")
        first = round((1 - HELD_OUT) * len(frames))
        return frames[: first - GAP] if split == "train" else evenly(frames[first:], SCORED)

    def truth(self, frame):
        before, after = map(read_rgb, frame.neighbours)
        middle = read_rgb(frame.image)
        return triangulate(before, middle, after, self.camera(frame, *middle.shape[1::-1]).matrix)


def main(kitti: Path, run: Path, /, setup: OmitArgPrefixes[Setup]) -> None:
    """Trains a sharp model into `run`."""
    preset, dataset = setup.resolve("depth"), HeldOut(kitti)
    job = preset.job("pretrained", continued=False)
    model = Predictor(train(job, survey(dataset, "train"), run))
    sets = BlurredSets(
        survey(dataset, "val"), PAPER_SETS + INDEPENDENT_SETS, preset.blur, preset.seed, None
    )
    models = {"constant": lambda _: np.ones((2, 2)), "pretrained": model}
    print_results({name: score(model, sets, []) for name, model in models.items()})


if __name__ == "__main__":
    tyro.cli(main)
