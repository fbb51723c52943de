"""Small pieces of the panel, as HTML. All text is escaped."""

import html
from collections.abc import Sequence

import numpy as np

from blur3d.viewer.chart import INK

WARNING = "#ffc266"


def paragraph(text: str, ink: str = INK, size: float = 0.8) -> str:
    style = f"font-size:{size}em;margin:6px 10px;color:{ink};overflow-wrap:anywhere"
    return f'<p style="{style}">{html.escape(text)}</p>'


def colour_key(title: str, colours: np.ndarray, labels: Sequence[str]) -> str:
    """A bar through these colours, with labels spread evenly below it."""
    ramp = ",".join(f"rgb({r},{g},{b})" for r, g, b in colours)
    bar = f'<div style="height:8px;margin:0 10px;background:linear-gradient(90deg,{ramp})"></div>'
    row = f"display:flex;justify-content:space-between;margin:2px 10px;font-size:0.8em;color:{INK}"
    ticks = "".join(f"<span>{html.escape(label)}</span>" for label in labels)
    return f'{paragraph(title)}{bar}<div style="{row}">{ticks}</div>'
