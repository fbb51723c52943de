"""The tracks' colours, which are the same in a plot and in an overlay."""

import colorsys

_GOLDEN = (5**0.5 - 1) / 2


def colour_of(number: int, brightness: float = 1.0) -> tuple[float, float, float]:
    """RGB from 0 to 1. Each hue lies far from those before it."""
    return colorsys.hsv_to_rgb((0.55 + _GOLDEN * number) % 1, 0.85, brightness)
