"""The speed plot, as SVG. viser's own chart loses its ticks when it is made before the panel."""

import numpy as np
from matplotlib.ticker import MaxNLocator

from blur3d.viewer.overlays import Speeds

INK = "#c1c2c5"
_STROKES = ("#56b4e9", "#e69f00", "#00c08b", "#cc79a7", "#f0e442", "#d55e00")
_LEFT, _RIGHT, _TOP, _BOTTOM = 42, 288, 8, 140
_MOST_POINTS = 500


def stroke(number: int) -> str:
    """An object's colour."""
    return _STROKES[number % len(_STROKES)]


class Chart:
    def __init__(self, speeds: Speeds, unit: str) -> None:
        span, top = speeds.times[[0, -1]], 1.1 * speeds.top
        self._xs = np.interp(speeds.times, span, (_LEFT, _RIGHT))
        self._ys = np.interp(speeds.values, (0, top), (_BOTTOM, _TOP))
        parts = [_label(165, _BOTTOM + 32, "middle", f"{unit}s")]
        for time in _ticks(*span):
            x = np.interp(time, span, (_LEFT, _RIGHT))
            parts += [
                _rule(f"M{x} {_TOP}V{_BOTTOM}"),
                _label(x, _BOTTOM + 16, "middle", f"{time:g}"),
            ]
        for speed in _ticks(0, top):
            y = np.interp(speed, (0, top), (_BOTTOM, _TOP))
            parts += [
                _rule(f"M{_LEFT} {y}H{_RIGHT}"),
                _label(_LEFT - 5, y + 4, "end", f"{speed:g}"),
            ]
        for number, ys in enumerate(self._ys):
            points = np.column_stack([self._xs, ys])[np.isfinite(ys)]
            path = " ".join(
                f"{x:.1f},{y:.1f}" for x, y in points[:: 1 + len(points) // _MOST_POINTS]
            )
            parts.append(f'<polyline points="{path}" stroke="{stroke(number)}" stroke-width="2"/>')
        self._still = "".join(parts)

    def svg(self, now: int) -> str:
        """With a dot on each curve at this sample."""
        dots = (
            f'<circle cx="{self._xs[now]}" cy="{y}" r="4" fill="white"/>'
            for y in self._ys[:, now]
            if np.isfinite(y)
        )
        head = '<svg viewBox="0 0 300 178" fill="none" font-size="11" aria-label="speed plot">'
        return f"{head}{self._still}{''.join(dots)}</svg>"


def _ticks(low: float, high: float) -> list[float]:
    ticks = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low, high)
    return [tick for tick in ticks if low <= tick <= high + 1e-9]


def _rule(path: str) -> str:
    return f'<path d="{path}" stroke="#373a40"/>'


def _label(x: float, y: float, anchor: str, text: str) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{INK}">{text}</text>'
