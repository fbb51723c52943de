"""Ultralytics' models, through the user's own install. blur3d does not depend on it."""

import os
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from blur3d.errors import Blur3dError
from blur3d.io.files import sha256
from blur3d.io.receipts import job_key
from blur3d.robustness.datasets.base import Rgb
from blur3d.robustness.tolerance.models.base import LEAST_SCORE, Model, foreign
from blur3d.robustness.tolerance.settings import TaskName

_TASKS: dict[str, TaskName] = {
    "detect": "detection",
    "segment": "detection",
    "pose": "detection",
    "classify": "classification",
}


def task_of(kind: str, name: str) -> TaskName:
    """Instance masks and poses are judged by their boxes."""
    if kind not in _TASKS:
        raise Blur3dError(f"{name} is a model for {kind}; wrap it in a function, as FILE.py:NAME")
    return _TASKS[kind]


def load(path: Path, device: str | None) -> Model:
    """A .pt file is a pickle, which can hold code. So only Ultralytics' safe loader may read it."""
    if not find_spec("ultralytics"):
        raise Blur3dError(
            f"{path} needs ultralytics, which is not installed. For another kind of checkpoint, "
            "name a function that runs it, as FILE.py:NAME"
        )
    os.environ.update(ULTRALYTICS_SAFE_LOAD="1", YOLO_AUTOINSTALL="false")  # Read on import.
    with foreign(f"cannot load {path}:"):
        if not getattr(import_module("ultralytics.nn.tasks"), "SAFE_LOAD", False):
            raise Blur3dError(
                f"ultralytics would run any code in {path}, as it is too old or was imported "
                "without ULTRALYTICS_SAFE_LOAD=1; upgrade it, export ONNX, or pass a loaded model"
            )
        network = import_module("ultralytics").YOLO(str(path.resolve()))
    return replace(of(network, device), name=path.name, digest=sha256(path), known_by="weights")


def of(network: Any, device: str | None) -> Model:
    name = Path(str(getattr(network, "model_name", None) or type(network).__name__)).name
    task = task_of(network.task, name)

    def run(image: Rgb) -> Any:
        bgr = np.ascontiguousarray(image[..., ::-1])
        (found,) = network.predict(bgr, conf=LEAST_SCORE, device=device, verbose=False, save=False)
        return found.boxes.data if task == "detection" else found.probs.data

    return Model(name, run, job_key(name), "name", task, dict(network.names))
