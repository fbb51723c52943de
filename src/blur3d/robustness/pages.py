"""What the HTML reports share. A page needs no other file, and all text in it is escaped."""

import base64
import io
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import colormaps
from matplotlib.figure import Figure
from PIL import Image

from blur3d.io.files import write_text
from blur3d.robustness.datasets.base import IGNORE, Rgb


def write_page(path: Path, package: str, **values: Any) -> None:
    """Fills the package's report.html."""
    pages = Environment(
        loader=PackageLoader(package, ""), autoescape=True, undefined=StrictUndefined
    )
    pages.filters.update(jpeg=_jpeg, png=_png)
    html = pages.get_template("report.html").render(values)
    write_text(path, html.encode(errors="replace").decode())  # File names need not be UTF-8.


def class_colours(labels: np.ndarray) -> np.ndarray:
    """RGB bytes, and black for what is ignored."""
    colours = colormaps["tab20"](2 * labels.astype(int) % 20 + labels // 10 % 2, bytes=True)
    colours[labels == IGNORE] = 0
    return colours[..., :3]


def _jpeg(image: Rgb) -> str:
    Image.fromarray(image).save(buffer := io.BytesIO(), "JPEG", quality=88)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()


def _png(figure: Figure) -> str:
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=120)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
