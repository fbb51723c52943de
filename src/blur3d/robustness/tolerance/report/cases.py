"""The images that lose most, sharp and blurred side by side."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex

from blur3d.robustness.datasets.base import Rgb
from blur3d.robustness.pages import class_colours
from blur3d.robustness.resizing import resized, resized_labels, scaled_size
from blur3d.robustness.tolerance.answer import Answer
from blur3d.robustness.tolerance.tasks.base import Tally, VisionTask
from blur3d.robustness.tolerance.trials import Trial, Trials

_CASES, _SIDE_PX, _MOST_BOXES = 4, 640, 200
_RED = "#ff2d2d"
_BOX_COLOURS = {"found": "#19d45b", "lost": _RED, "new": "#ffc400"}


class Mark(NamedTuple):
    corners: list[float]
    colour: str
    text: str
    captioned: bool = True
    """Else the text shows only under the pointer, so that what changed stands out."""


@dataclass(frozen=True)
class Exhibit:
    title: str
    picture: Rgb
    marks: list[Mark] = field(default_factory=list)


@dataclass(frozen=True)
class Case:
    name: str
    size: tuple[int, int]
    panels: list[Exhibit]
    key: dict[str, str]
    """What each colour means."""


def worst_cases(answer: Answer, run: Trials, trials: list[Trial]) -> list[Case]:
    step, names = 1 + answer.failing, list(run.files)
    losses = np.array([_held(answer.task, t[0]) - _held(answer.task, t[step]) for t in trials])
    worst = np.argsort(-losses, kind="stable")[:_CASES]
    return [_case(run, names[number], step) for number in worst if losses[number] > 0]


def _held(task: VisionTask, tally: Tally) -> float:
    """Objects count one by one, and a map by its score."""
    return tally["kept"].sum() if task.things == "objects" else task.agreed([tally])


def _case(run: Trials, name: str, step: int) -> Case:
    photo, sweep, trial = run.album.read(name), run.survey.sweep, run.stored(name)
    assert trial
    value, sharp, blurred = sweep.steps[step - 1], trial[0], trial[step]
    size = scaled_size(photo.image, min(1, _SIDE_PX / max(photo.size)))
    titles = "Sharp", f"{sweep.words(value)}, a streak of {blurred['strength'][3]:.1f} px"
    pictures = [resized(image, *size) for image in (photo.image, photo.blurred(sweep, value)[0])]
    pairs = list(zip(titles, pictures, (sharp, blurred), strict=True))
    against = "the labels" if run.task.labelled else "the sharp prediction"
    if "shown_own_boxes" in sharp:
        panels = [_with_boxes(*pair) for pair in pairs]
        meanings = "found", f"in {against}, but not found", f"found, but not in {against}"
        return Case(
            name, photo.size, panels, dict(zip(meanings, _BOX_COLOURS.values(), strict=True))
        )
    if "shown_own_name" in sharp:
        panels = [
            Exhibit(f"{title}: {tally['shown_own_name'][0]}", image)
            for title, image, tally in pairs
        ]
        label = f" (labelled {sharp['classes'][0]})" if run.task.labelled else ""
        return Case(name + label, photo.size, panels, {})
    wrong = resized_labels(blurred["shown_wrong"], *size)[..., None] > 0
    marked = np.where(wrong, np.array([255, 45, 45], np.uint8), pictures[1] // 2)
    panels = [Exhibit(title, _tinted(image, tally)) for title, image, tally in pairs]
    panels.append(Exhibit(f"Where it differs from {against}", marked))
    if "shown_own_labels" in sharp:
        present = np.union1d(sharp["shown_own_labels"], blurred["shown_own_labels"])
        names = (run.task.names.get(n, str(n)) for n in present.tolist())
        key = dict(zip(names, map(to_hex, class_colours(present) / 255), strict=True))
    else:
        key = {"near": to_hex(colormaps["magma"](1.0)), "far": to_hex(colormaps["magma"](0.0))}
    return Case(name, photo.size, panels, key | {"differs (last picture)": _RED})


def _with_boxes(title: str, image: Rgb, tally: Tally) -> Exhibit:
    lost = tally["kept"] == 0
    marks = [
        Mark(corners, _BOX_COLOURS["lost"], name)
        for corners, name in zip(
            tally["shown_due"][lost].tolist(), tally["classes"][lost], strict=True
        )
    ]
    marks += [
        Mark(
            corners, _BOX_COLOURS["found" if matched else "new"], f"{name} {score:.2f}", not matched
        )
        for (*corners, score), name, matched in zip(
            tally["shown_own_boxes"].tolist(),
            tally["shown_own_classes"],
            tally["shown_matched"],
            strict=True,
        )
    ]
    return Exhibit(f"{title}: {(~lost).sum()} of {len(lost)}", image, marks[:_MOST_BOXES][::-1])


def _tinted(image: Rgb, tally: Tally) -> Rgb:
    size = image.shape[1], image.shape[0]
    if "shown_own_labels" in tally:
        colours = class_colours(resized_labels(tally["shown_own_labels"], *size))
    else:
        colours = colormaps["magma"](resized(tally["shown_own_nearness"], *size), bytes=True)[
            ..., :3
        ]
    return (0.4 * image + 0.6 * colours).astype(np.uint8)
