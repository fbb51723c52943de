"""A model that we know little about."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

from blur3d.errors import Blur3dError
from blur3d.robustness.datasets.base import Rgb
from blur3d.robustness.tolerance.outputs import Names
from blur3d.robustness.tolerance.settings import TaskName

LEAST_SCORE = 0.001
"""Detections are taken down to this, as mAP needs."""


@dataclass(frozen=True)
class Model:
    name: str
    run: Callable[[Rgb], Any]
    digest: str
    """Of what decides its outputs, as far as that can be known."""
    known_by: Literal["weights", "source", "name"] = "weights"
    """What the digest covers. A function can depend on anything."""
    task: TaskName | None = None
    classes: Names = field(default_factory=dict)
    inverse_depth: bool | None = None
    """None if nothing says."""
    reduce_labels: bool | None = None
    """Whether the user says that in the masks 0 is unlabelled, and n is class n − 1."""
    trained_reduced: bool = False
    """Whether that holds in the masks of the model's own data set."""

    def __call__(self, image: Rgb) -> Any:
        with foreign("raised"):
            return self.run(image.copy())


@contextmanager
def foreign(what: str) -> Iterator[None]:
    """Turns whatever others' code raises into one line. Python's traceback still has the cause."""
    try:
        yield
    except Blur3dError:
        raise
    except (Exception, SystemExit) as error:
        cause = str(error).strip().partition("\n")[0][:240]
        raise Blur3dError(f"{what} {type(error).__name__}{': ' * bool(cause)}{cause}") from error
