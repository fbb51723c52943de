"""The whole measurement, from a model and a folder to the files."""

from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

from blur3d.errors import Blur3dError
from blur3d.io.depth_clues import doubt_about
from blur3d.io.files import write_json, write_text
from blur3d.io.outputs import Folder, guard
from blur3d.jobs.sources import DEFAULT_VIEW
from blur3d.robustness.datasets.survey import evenly
from blur3d.robustness.tolerance.answer import Answer
from blur3d.robustness.tolerance.checks import check, check_early
from blur3d.robustness.tolerance.labels import GroundTruth, open_truth
from blur3d.robustness.tolerance.models import Source, open_model
from blur3d.robustness.tolerance.models.base import Model
from blur3d.robustness.tolerance.outputs import depth_of, task_of
from blur3d.robustness.tolerance.photos import Album, PhotoSurvey
from blur3d.robustness.tolerance.report import write_report
from blur3d.robustness.tolerance.settings import Loading, Question, TaskName
from blur3d.robustness.tolerance.sweep import Sweep
from blur3d.robustness.tolerance.tables import curves_table, losses_table
from blur3d.robustness.tolerance.tasks import TASKS
from blur3d.robustness.tolerance.trials import Trials, blamed
from blur3d.synth.motion import Motion

_TABLES = "tolerance.csv", "versus.csv"
_FILES = r"(tolerance|versus|losses)\.csv|report\.html|motion\.json"
_CACHE = ".blur3d-trials"
_PATHS = "motion", "labels", "classes", "preprocessing"
_GLANCES = 5
"""So many images show whether a model's depth looks like depth."""


@dataclass(frozen=True)
class Tolerance:
    """What `measure_tolerance` found."""

    answers: list[Answer]
    """The model's, and then that of `versus`."""
    motion: Motion
    """The blur up to the first model's limit, for `MotionBlur`."""
    notes: list[str]
    """What was assumed or left out."""


def measure_tolerance(
    model: Source,
    images: Path | str,
    output: Path | str,
    *,
    versus: Source | None = None,
    overwrite: bool = False,
    show: bool = True,
    **options: Any,
) -> Tolerance:
    """Finds how much blur a model takes, and writes report.html, its tables and motion.json.

    `model` and `versus` are what `blur3d tolerance` takes, or any function of an H×W×3 uint8 RGB
    array. `options` are that command's, as in `platform="drone", turn=1.5`.
    """
    question, loading = _settings(options)
    images, output = Path(images), Path(output)
    album = Album(images, question, Sweep.of(question))
    sources = [model] if versus is None else [model, versus]
    models = [open_model(source, loading) for source in sources]
    if models[0].name == models[-1].name and versus is not None:
        models = [replace(m, name=f"{m.name} ({n})") for n, m in enumerate(models, 1)]
    task = _task(models, album)
    truths = [
        open_truth(question, album.root, album.names, task, m) if question.labels else None
        for m in models
    ]
    names = sorted(set(album.names).intersection(*(truth.images for truth in truths if truth)))
    if not names:
        raise Blur3dError(f"the two models share no class of {question.labels}")
    survey = album.survey(evenly(names, question.limit), show)
    runs = []
    for number, (each, truth) in enumerate(zip(models, truths, strict=True)):
        classes = truth.names if truth else each.classes
        if task == "depth" and each.inverse_depth is None and not truth:
            _check_looks_like_depth(each, album, evenly(names, _GLANCES))
        inverse, unlisted = bool(each.inverse_depth), truth.unlisted if truth else ()
        judge = TASKS[task](bool(truth), classes, question.confidence, inverse, unlisted)
        if each.known_by == "name":  # Two lambdas have one name.
            each = replace(each, digest=f"{number}{each.digest}")
        runs.append(Trials.of(each, judge, truth, album, survey, output / _CACHE))

    files = [*(s for s in sources if isinstance(s, str | Path)), images]
    files += filter(None, (getattr(question, n, None) or getattr(loading, n, None) for n in _PATHS))
    job = [(run.model.digest, [file.name for file in run.files.values()]) for run in runs]
    with guard(
        Folder(output, _FILES),
        inputs=map(Path, files),
        job=[job, question.keep],
        recheck=True,
        overwrite=overwrite,
    ) as writing:
        answers, trials = [], []
        for run in runs:
            trials.append(run.run(partial(check_early, run.model.name, run.task), show))
            check(run.model.name, run.task, trials[-1])
            answers.append(
                Answer.of(run.model.name, run.task, survey.sweep, question.keep, trials[-1], show)
            )
        notes = _notes(question, survey, len(album.names) - len(names), truths)
        notes += dict.fromkeys(doubt for answer in answers for doubt in _doubts(answer))
        motion, (draft,) = _matching(answers[0], survey), writing.drafts
        for table, answer in zip(_TABLES, answers, strict=False):
            write_text(draft / table, curves_table(answer))
        write_text(draft / "losses.csv", losses_table(answers))
        write_json(draft / "motion.json", motion.stored_in(output))
        write_report(draft / "report.html", answers, runs, trials, notes)
        for run in runs:
            if run.model.known_by == "name":  # The next function of that name may be any other.
                run.forget()
        with suppress(OSError):
            (output / _CACHE).rmdir()
    return Tolerance(answers, motion, notes)


def _settings(options: dict[str, Any]) -> tuple[Question, Loading]:
    options = {n: Path(v) if n in _PATHS and v is not None else v for n, v in options.items()}
    question, loading = (
        {field.name: options.pop(field.name) for field in fields(kind) if field.name in options}
        for kind in (Question, Loading)
    )
    for name in options:
        raise Blur3dError(f"there is no option {name!r}; see blur3d tolerance --help")
    if loading.get("task") not in (None, *TASKS):
        raise Blur3dError(f"a task is one of {', '.join(TASKS)}, not {loading['task']!r}")
    return Question(**question), Loading(**loading)


def _task(models: list[Model], album: Album) -> TaskName:
    tasks = []
    for model in models:
        image = album.read(album.names[0]).image
        with blamed(model, album.names[0]):
            tasks.append(model.task or task_of(model(image)))
    if tasks[0] != tasks[-1]:
        raise Blur3dError(
            f"{models[0].name} is for {tasks[0]} and {models[1].name} for {tasks[1]}; compare "
            "models of one task"
        )
    return tasks[0]


def _check_looks_like_depth(model: Model, album: Album, names: list[str]) -> None:
    """Where neither the model nor labels tell depth from its inverse."""
    doubts = []
    for photo in map(album.read, names):
        with blamed(model, photo.name):
            doubts.append(doubt_about(depth_of(model(photo.image), False, photo.size)))
    if len(found := [doubt for doubt in doubts if doubt]) > len(names) / 2:
        raise Blur3dError(
            f"the depth from {model.name} {found[0]}; say what it is with --inverse-depth or "
            "--metric-depth"
        )


def _notes(
    question: Question, survey: PhotoSurvey, unlabelled: int, truths: list[GroundTruth | None]
) -> list[str]:
    unknown = sorted({name for truth in truths if truth for name in truth.unknown})
    notes = {
        f"Nothing states the lens, so {DEFAULT_VIEW} is assumed. Blur grows with the focal "
        "length: give --fov or --camera.": DEFAULT_VIEW in survey.lens_from,
        "The camera only turns: the platform's travel needs --depth.": question.platform
        and not (question.depth or question.speed),
        f"Images without labels are left out: {unlabelled}.": unlabelled,
        f"Classes that a model lacks are left out: {', '.join(map(repr, unknown[:20]))}"
        f"{' and more' * (len(unknown) > 20)}.": unknown,
    }
    return [note for note, holds in notes.items() if holds]


def _doubts(answer: Answer) -> list[str]:
    skew, run_length = answer.losses[0].get("skew"), answer.jackknife.run_length
    doubts = {
        f"Neighbouring images look alike, as a video's frames do, so the {answer.images:,} count "
        f"as {answer.images / run_length:,.0f}. Images of other scenes tell more.": run_length
        > 1.1,
        # Where skew takes over half of the loss that is allowed, exposure is the wrong lever.
        f"No exposure wins back what {answer.model} loses to skew. Give your camera's own "
        "--readout, or --readout 0 to see what a global shutter allows.": (
            answer.sweep.swept == "exposure" and skew and skew.value > (1 - answer.keep) / 2
        ),
    }
    return [doubt for doubt, holds in doubts.items() if holds]


def _matching(answer: Answer, survey: PhotoSurvey) -> Motion:
    """The measured motion and lens, up to the limit or else as far as the values keep enough."""
    sweep, verdict = answer.sweep, answer.verdict
    steps = [sweep.steps[n] for n in verdict.passing or verdict.likely or [verdict.top]]
    changes = {sweep.swept: (steps[0] if sweep.swept == "exposure" else 0.0, steps[-1])}
    return Motion.of(sweep.motion, **changes, fov=survey.fov)
