"""The experiments of the DMBA paper: how much does blur hurt a network, and what training helps?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from blur3d.robustness.settings import Blur

if TYPE_CHECKING:
    from blur3d.robustness.evaluation import evaluate, evaluate_pairs
    from blur3d.robustness.metrics import difference
    from blur3d.robustness.predictor import Predictor

__all__ = ["Blur", "Predictor", "difference", "evaluate", "evaluate_pairs"]

_MODULE_OF = {
    "Predictor": "predictor",
    "difference": "metrics",
    "evaluate": "evaluation",
    "evaluate_pairs": "evaluation",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the command line's help stays quick."""
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
