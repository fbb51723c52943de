"""Plots of scores."""

import numpy as np
from matplotlib.figure import Figure

from blur3d.robustness.metrics import HEADLINE
from blur3d.robustness.pages import class_colours
from blur3d.robustness.results import Results, title_of
from blur3d.robustness.settings import PAPER_SETS, REAL

AXIS = {"mIoU": "mIoU (%), higher is better", "abs_rel": "Abs Rel, lower is better"}
_MARKERS = "osD^vPX*<>"


def level_plot(results: Results) -> Figure:
    """The headline metric against DMBA's blur level, and beside it on the other blur."""
    results = {name: scores for name, scores in results.items() if "@" not in name}  # No sweep.
    sets = next(iter(results.values()))
    metric = HEADLINE[next(iter(sets.values())).task]
    levels = [name for name in PAPER_SETS if name in sets]
    others = [name for name in sets if name not in (*PAPER_SETS, REAL)]
    panels = {"Blur made by DMBA": levels, "Blur that DMBA did not make": others}
    panels = {title: names for title, names in panels.items() if names}
    figure = Figure((9, 4), layout="constrained")
    widths = [len(names) + 0.5 for names in panels.values()]
    row = figure.subplots(1, len(panels), sharey=True, squeeze=False, width_ratios=widths)[0]
    for axes, (title, names) in zip(row, panels.items(), strict=True):
        for index, (recipe, scores) in enumerate(results.items()):
            shift = 0 if names is levels else 0.6 * ((index + 0.5) / len(results) - 0.5)
            axes.plot(
                [place + shift for place in range(len(names))],
                [scores[name].summary()[metric] for name in names],
                marker=_MARKERS[index % len(_MARKERS)],
                linestyle="-" if names is levels else "",
                color=tuple(class_colours(np.array([index]))[0] / 255),
                label=title_of(recipe),
            )
        axes.set(title=title, xlim=(-0.4, len(names) - 0.6))
        axes.set_xticks(range(len(names)), [name.replace("-", "-\n") for name in names])
        axes.grid(axis="y", alpha=0.3)
    row[0].set_ylabel(AXIS[metric])
    figure.legend(*row[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def sweep_plot(results: Results, probability: float) -> Figure | None:
    """DMBA's headline metric against its blur probability, if that was swept."""
    swept = {float(name[5:]): scores for name, scores in results.items() if name[:5] == "dmba@"}
    if not swept:
        return None
    swept |= {
        p: results[name]
        for name, p in (("pretrained", 0), ("dmba", probability))
        if name in results
    }
    probabilities = sorted(swept)
    figure = Figure((7, 4), layout="constrained")
    axes = figure.subplots()
    for name, first in swept[probabilities[0]].items():
        if name != REAL:
            metric = HEADLINE[first.task]
            values = [swept[p][name].summary()[metric] for p in probabilities]
            axes.plot(probabilities, values, marker="o", label=name)
            axes.set(xlabel="Probability of DMBA in training", ylabel=AXIS[metric])
    axes.grid(axis="y", alpha=0.3)
    figure.legend(loc="outside right center", frameon=False, title="Test set")
    return figure
