"""Options that are a number, or a range to draw from."""

from fractions import Fraction
from typing import Any

import numpy as np

from blur3d.errors import Blur3dError

Range = float | tuple[float, float]
"""A number, or the lowest and highest of those to draw evenly from."""


def ends(given: Any, option: str) -> tuple[float, float]:
    """The lowest and highest. Text may hold fractions, and two dots between them.

    >>> ends(3, "streak"), ends("1/500..1/100", "exposure")
    ((3.0, 3.0), (0.002, 0.01))
    """
    try:
        parts = given.split("..") if isinstance(given, str) else np.atleast_1d(given).tolist()
        numbers = [float(Fraction(part) if isinstance(part, str) else part) for part in parts]
        low, high = np.broadcast_to(numbers, 2).tolist()
    except (TypeError, ValueError, ArithmeticError):
        form = "such as 1/120, or LOW..HIGH" if isinstance(given, str) else "or (low, high)"
        raise Blur3dError(f"{option} is a number {form}, not {given!r:.60}") from None
    if low > high:
        raise Blur3dError(f"{option}'s range runs from low to high, not {given!r}")
    return low, high


def checked(given: Any, option: str, least: float, most: float, unit: str) -> Range:
    """As one number or a tuple."""
    low, high = ends(given, option)
    if not least <= low <= high <= most:
        raise Blur3dError(f"{option} is in {unit}, from {least:g} to {most:g}, not {given!r}")
    return low if low == high else (low, high)


def drawn(given: Range, rng: np.random.Generator) -> float:
    """It takes one number from `rng` in any case, so that later draws do not depend on it."""
    low, high = given if isinstance(given, tuple) else (given, given)
    return low + (high - low) * rng.random()
