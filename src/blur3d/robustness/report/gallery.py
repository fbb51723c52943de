"""Predictions side by side, as in the paper's Figures 3 and 4."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib import colormaps

from blur3d.depth.maps import dense_depth
from blur3d.robustness.datasets.base import Depth, Labels, Rgb
from blur3d.robustness.datasets.pairs import Pair
from blur3d.robustness.datasets.survey import evenly
from blur3d.robustness.judge import Judge
from blur3d.robustness.pages import class_colours
from blur3d.robustness.resizing import resized, scaled_size
from blur3d.robustness.testsets import BlurredSets

EXAMPLES = 3
WIDTH = 400


@dataclass(frozen=True)
class Example:
    """One scene, with a row of pictures for each version of it."""

    name: str
    images: dict[str, Rgb]
    truth: Labels | Depth | None = None


def choose_examples(sets: BlurredSets, pairs: Sequence[Pair]) -> list[Example]:
    """Evenly spaced frames, never picked for their results: sharp, and at the strongest blur."""
    examples = []
    for frame in evenly(sets.data.frames, EXAMPLES):
        images = sets.images(frame)
        shown = [name for name in ("sharp", "L3") if name in images] or list(images)[-1:]
        truth = sets.data.dataset.truth(frame)
        examples.append(Example(frame.name, {name: images[name] for name in shown}, truth))
    for pair in evenly(list(pairs), EXAMPLES):
        blurred, sharp = pair.read()
        examples.append(Example(pair.name, {"sharp": sharp, "real blur": blurred}))
    return examples


def predictions(judge: Judge, example: Example) -> list[Rgb]:
    return [painted(judge.predict(image, image.shape[:2])) for image in example.images.values()]


def painted(output: Labels | Depth) -> Rgb:
    """A colour for each class, black for ignored pixels; or inverse depth, bright when near."""
    if output.dtype == np.uint8:
        colours = class_colours(output)
    else:
        inverse = 1 / dense_depth(output, *output.shape)
        colours = colormaps["magma"](inverse / np.percentile(inverse, 98), bytes=True)
        colours[: np.flatnonzero(output.any(axis=1))[0]] = 0  # Above the lidar's highest beam.
    return thumbnail(colours[..., :3])


def thumbnail(image: Rgb) -> Rgb:
    return resized(image, *scaled_size(image, WIDTH / max(image.shape[:2])))
