"""The results as CSV."""

import numpy as np

from blur3d.robustness.tolerance.answer import Answer


def curves_table(answer: Answer) -> str:
    """With labels, the first row of each metric is the sharp images', at an exposure of 0."""
    lines = ["exposure,turn,speed,streak,metric,value,low,high"]
    for metric, curve in answer.curves.items():
        rows = list(zip(answer.strengths, curve, strict=True))
        for strength, estimate in rows if answer.task.labelled else rows[1:]:
            lines.append(",".join([*_cells(strength), metric, *_cells(estimate)]))
    return "\n".join(lines) + "\n"


def losses_table(answers: list[Answer]) -> str:
    """Shares of the sharp result, which sum to 1 at each step: what is kept, and what is lost."""
    lines = ["model,exposure,turn,speed,streak,part,value,low,high"]
    for number, answer in enumerate(answers, 1):
        steps = zip(answer.strengths[1:], answer.verdict.kept, answer.losses, strict=True)
        for strength, kept, losses in steps:
            for part, estimate in [("kept", kept.estimate), *losses.items()]:
                lines.append(",".join([str(number), *_cells(strength), part, *_cells(estimate)]))
    return "\n".join(lines) + "\n"


def _cells(values: tuple[float, ...]) -> list[str]:
    return [f"{value:.6g}" if np.isfinite(value) else "" for value in values]
