from .evaluation import evaluate as evaluate
from .evaluation import evaluate_pairs as evaluate_pairs
from .metrics import difference as difference
from .predictor import Predictor as Predictor
from .settings import Blur as Blur
from .tolerance.answer import Answer as Answer
from .tolerance.run import Tolerance as Tolerance
from .tolerance.run import measure_tolerance as measure_tolerance
