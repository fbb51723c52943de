"""The user's own code: any callable, or `module:function`."""

import sys
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from blur3d.errors import Blur3dError
from blur3d.io.receipts import job_key
from blur3d.robustness.datasets.base import Rgb
from blur3d.robustness.tolerance.models import yolo
from blur3d.robustness.tolerance.models.base import Model, foreign


def of(function: Callable[..., Any], device: str | None) -> Model:
    if not callable(function):
        raise Blur3dError(f"a model is a name, a path or a function, not {function!r:.60}")
    if any(kind.__module__.startswith("ultralytics.") for kind in type(function).__mro__):
        return yolo.of(function, device)

    def run(image: Rgb) -> Any:
        with sys.modules["torch"].no_grad() if "torch" in sys.modules else nullcontext():
            return function(image)

    name = getattr(function, "__name__", type(function).__name__)
    return Model(name, run, job_key(name), known_by="name")


def imported(source: str, device: str | None) -> Model:
    place, _, name = source.rpartition(":")
    with foreign(f"cannot load {source}:"):
        module = _module(place)
        model = of(attrgetter(name)(module), device)
    file = getattr(module, "__file__", None)
    digest = job_key([name, file and Path(file)])
    return replace(model, name=f"{Path(place).name}:{name}", digest=digest, known_by="source")


def _module(place: str) -> ModuleType:
    """As for a script, its own folder is searched too. It stays so, for imports inside a call."""
    is_file = place.endswith(".py")
    if (folder := str(Path(place).resolve().parent if is_file else Path.cwd())) not in sys.path:
        sys.path.insert(0, folder)
    if not is_file:
        return import_module(place)
    spec = spec_from_file_location(f"blur3d_model_{job_key([folder, place])}", place)
    assert spec
    assert spec.loader
    sys.modules[spec.name] = module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
