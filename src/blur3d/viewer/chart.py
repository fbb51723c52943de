"""The speed plot, as SVG. viser's own chart loses its ticks when it is made before the panel."""

from collections.abc import Sequence

import numpy as np
from matplotlib.ticker import MaxNLocator

from blur3d.viewer.overlays import Speeds

INK = "#c1c2c5"
_STROKES = ("#56b4e9", "#e69f00", "#00c08b", "#cc79a7", "#f0e442", "#d55e00")
_LEFT, _RIGHT, _TOP, _BOTTOM = 42, 288, 8, 140
_MOST_POINTS = 500


def stroke(number: int) -> str:
    """A marker's colour."""
    return _STROKES[number % len(_STROKES)]


class Chart:
    def __init__(self, speeds: Speeds, unit: str) -> None:
        self._span, self._top = span, top = speeds.times[[0, -1]], 1.1 * speeds.top
        xs = np.interp(speeds.times, span, (_LEFT, _RIGHT))
        curves = np.interp(speeds.values, (0, top), (_BOTTOM, _TOP))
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
        for number, ys in enumerate(curves):
            points = np.column_stack([xs, ys])[:: 1 + len(xs) // _MOST_POINTS]
            known = np.isfinite(points[:, 1])
            moves = np.where(np.append(False, known[:-1]), "L", "M")[known]
            path = "".join(
                f"{m}{x:.1f} {y:.1f}" for m, (x, y) in zip(moves, points[known], strict=True)
            )
            parts.append(f'<path d="{path}" stroke="{stroke(number)}" stroke-width="2"/>')
        self._still = "".join(parts)

    def svg(self, time: float, speeds: Sequence[float]) -> str:
        """With a dot for each of these speeds."""
        x = np.interp(time, self._span, (_LEFT, _RIGHT))
        ys = np.interp(speeds, (0, self._top), (_BOTTOM, _TOP))
        dots = (f'<circle cx="{x}" cy="{y}" r="4" fill="white"/>' for y in ys)
        head = '<svg viewBox="0 0 300 178" fill="none" font-size="11" aria-label="speed plot">'
        return f"{head}{self._still}{''.join(dots)}</svg>"


def _ticks(low: float, high: float) -> list[float]:
    ticks = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low, high)
    return [tick for tick in ticks if low <= tick <= high + 1e-9]


def _rule(path: str) -> str:
    return f'<path d="{path}" stroke="#373a40"/>'


def _label(x: float, y: float, anchor: str, text: str) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{INK}">{text}</text>'
