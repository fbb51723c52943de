"""The experiments of the DMBA paper: how much does blur hurt a network, and what training helps?"""

from typing import TYPE_CHECKING

from blur3d.lazy import exports
from blur3d.robustness.settings import Blur

if TYPE_CHECKING:
    from blur3d.robustness.evaluation import evaluate, evaluate_pairs
    from blur3d.robustness.metrics import difference
    from blur3d.robustness.predictor import Predictor

__all__ = ["Blur", "Predictor", "difference", "evaluate", "evaluate_pairs"]

__getattr__ = exports(
    __name__,
    {
        "Predictor": "predictor",
        "difference": "metrics",
        "evaluate": "evaluation",
        "evaluate_pairs": "evaluation",
    },
)
