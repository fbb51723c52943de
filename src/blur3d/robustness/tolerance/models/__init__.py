"""Opening a model by what it is. No code that comes with a download is run."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from blur3d.errors import Blur3dError
from blur3d.extras import needs
from blur3d.io.files import sha256
from blur3d.robustness.tolerance.models import functions, yolo
from blur3d.robustness.tolerance.models.base import Model
from blur3d.robustness.tolerance.settings import Loading
from blur3d.text import read_text

Source = str | Path | Callable[..., Any]


def open_model(source: Source, loading: Loading) -> Model:
    model = _opened(source, loading)
    says_depth = loading.inverse_depth or loading.metric_depth
    if model.task and loading.task not in (None, model.task):
        raise Blur3dError(f"{model.name} is a model for {model.task}; leave out --task")
    return replace(
        model,
        task=model.task or loading.task or ("depth" if says_depth else None),
        classes=read_names(loading.classes) if loading.classes else model.classes,
        inverse_depth=loading.inverse_depth if says_depth else model.inverse_depth,
        reduce_labels=loading.reduce_labels,
    )


def read_names(path: Path) -> dict[int, str]:
    """One a line; the first line is class 0."""
    return dict(enumerate(map(str.strip, read_text(path).rstrip().split("\n"))))


def _opened(source: Source, loading: Loading) -> Model:
    if not isinstance(source, str | Path):
        return functions.of(source, loading.device)
    path = Path(source)
    if not path.exists() and re.fullmatch(r".+:[\w.]+", str(source)):
        return functions.imported(str(source), loading.device)
    if not path.exists() and (
        path.suffix.lower() in (".onnx", ".pt", ".pth", ".py", ".safetensors")
        or not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", str(source))
    ):
        raise Blur3dError(f"{source} does not exist; give a model's file, folder or hub name")
    if path.suffix.lower() == ".onnx":
        with needs("onnx"):
            from blur3d.robustness.tolerance.models import onnx

            return onnx.load(path, loading)
    if path.suffix.lower() == ".pt":
        return yolo.load(path, loading.device)
    if path.is_file() and path.suffix != ".safetensors":
        raise Blur3dError(
            f"{source} is no ONNX or Ultralytics file; run it in a function, as FILE.py:NAME"
        )
    folder = path.parent if path.is_file() else path
    if path.exists() and not (folder / "config.json").exists():
        return _trained_here(path, loading.device)
    with needs("tolerance"):
        from blur3d.robustness.tolerance.models import hub

        return hub.load(str(folder) if path.exists() else str(source), loading.device)


def _trained_here(path: Path, device: str | None) -> Model:
    if path.is_dir() and not any(path.glob("*.safetensors")):
        raise Blur3dError(f"{path} holds no model, as config.json is missing; MODEL comes first")
    with needs("experiments"):
        from blur3d.robustness.predictor import Predictor

    predictor = Predictor(path, device)
    return Model(
        path.resolve().name,
        predictor,
        sha256(predictor.path),
        task=predictor.network.task,
        classes=dict(enumerate(predictor.classes)),
        inverse_depth=False,
    )
