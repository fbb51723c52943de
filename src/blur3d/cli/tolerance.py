"""`blur3d tolerance`."""

from tyro.conf import Positional

from blur3d.cli._options import Flat, Input, Output, Overwrite
from blur3d.robustness.tolerance.settings import Loading, Question


def main(
    model: Positional[str],
    images: Input,
    output: Output,
    question: Flat[Question],
    loading: Flat[Loading],
    versus: str | None = None,
    overwrite: Overwrite = False,
) -> None:
    """Find how much motion blur your model can take.

    Run the same command again to resume.

    Args:
        model: A hub name or folder (transformers, timm), an ONNX file, Ultralytics' .pt, a folder
            from `blur3d train`, or your own function as module:function or FILE.py:function.
        images: A folder of sharp images.
        output: The folder for report.html, tolerance.csv, losses.csv and motion.json.
        versus: A second model, to compare in the same report.
    """
    from blur3d.robustness.tolerance.run import measure_tolerance

    options = vars(question) | vars(loading)
    found = measure_tolerance(model, images, output, versus=versus, overwrite=overwrite, **options)
    for answer in found.answers:
        print(f"{answer.model}: " * bool(versus) + answer.sentence, answer.basis, sep="\n")
    print(*found.notes, f"Report: {output / 'report.html'}", sep="\n")
