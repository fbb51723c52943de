"""The random numbers that scenes are drawn with."""

import math

import numpy as np
from jaxtyping import Float

Span = tuple[float, float]
"""The lowest and the highest value."""
Vector = Float[np.ndarray, "2"]


class Sampler:
    """The same key gives the same numbers."""

    def __init__(self, *key: int) -> None:
        self.rng = np.random.default_rng([len(key), *key])

    def chance(self, share: float) -> bool:
        return self.rng.random() < share

    def uniform(self, low: float, high: float) -> float:
        return self.rng.uniform(low, high)

    def log_uniform(self, low: float, high: float) -> float:
        return low * (high / low) ** self.rng.random()

    def mostly_small(self, most: float) -> float:
        """From 0 to `most`, and under a quarter of it half the time."""
        return most * self.rng.random() ** 2

    def index(self, count: int) -> int:
        return int(self.rng.integers(count))

    def angle(self) -> float:
        return self.uniform(0, math.tau)

    def vector(self, length: float) -> Vector:
        """In any direction."""
        angle = self.angle()
        return length * np.array([math.cos(angle), math.sin(angle)])
