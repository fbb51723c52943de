"""Each point's speed over time, and its path in 3D."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from mpl_toolkits.mplot3d import Axes3D
from mpl_toolkits.mplot3d.art3d import Line3DCollection

from blur3d.deblur.markers import Marker, Readings, markers_of
from blur3d.deblur.scene.scene import Scene
from blur3d.io.files import write_bytes

_SAMPLES_A_FRAME = 6
_MOST_NAMED = 16


def plot_motion(path: Path, scene: Scene, markers: Sequence[Marker]) -> None:
    with rc_context({"text.parse_math": False}):
        figure = Figure((12, 5), dpi=110, layout="constrained")
        draw_speeds(figure.add_subplot(1, 2, 1), scene, markers)
        if markers:
            paths = _draw_paths(figure.add_subplot(1, 2, 2, projection="3d"), scene, markers)
            figure.colorbar(paths, label=f"speed ({scene.speed_unit})", shrink=0.7, pad=0.1)
        save_figure(figure, path)


def save_figure(figure: Figure, path: Path) -> None:
    """With no date or random name in it, so that the same figure gives the same bytes."""
    kind, content = path.suffix[1:].lower(), io.BytesIO()
    with rc_context({"svg.hashsalt": "blur3d"}):
        date = {"pdf": "CreationDate", "svg": "Date"}.get(kind)
        figure.savefig(content, format=kind, metadata={date: None} if date else None)
    write_bytes(path, content.getbuffer())


def draw_speeds(axes: Axes, scene: Scene, markers: Sequence[Marker] | None = None) -> None:
    """With a band of two standard errors, but for the thin lines of a spread of points."""
    markers = markers_of(scene) if markers is None else markers
    has_centres = not all(marker.name for marker in markers)
    for marker in markers:
        times, read = _sampled(marker)
        speeds, is_spread = np.where(read.trusted, read.speeds, np.nan), has_centres and marker.name
        (line,) = axes.plot(times, speeds, linewidth=0.7 if is_spread else 1.8)
        if not is_spread:
            low, high = speeds - 2 * read.speed_errors, speeds + 2 * read.speed_errors
            axes.fill_between(times, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    axes.set(
        xlabel=f"time ({scene.clock.unit}s)", ylabel=f"speed ({scene.speed_unit})", ylim=(0, None)
    )
    axes.grid(alpha=0.3)
    if markers:
        names = [marker.name or f"object {marker.number}" for marker in markers[:_MOST_NAMED]]
        axes.legend(axes.lines[: len(names)], names, ncols=1 + len(names) // 6, fontsize="small")
    else:
        axes.set_title("no moving object")


def _draw_paths(axes: Axes3D, scene: Scene, markers: Sequence[Marker]) -> Line3DCollection:
    """In the capture's own axes, with the one nearest to up drawn upwards."""
    series = {marker: read for marker in markers if (read := _sampled(marker)[1]).trusted.any()}
    norm = Normalize(0, max(read.speeds[read.trusted].max() for read in series.values()))
    for marker, read in series.items():
        known = read.trusted[:-1] & read.trusted[1:]
        segments = np.stack([read.positions[:-1], read.positions[1:]], axis=1)[known]
        width, speeds = 1.5 if marker.name else 3, read.speeds[1:][known]
        line = Line3DCollection(segments, array=speeds, cmap="plasma", norm=norm, linewidth=width)
        axes.add_collection3d(line)
        if not marker.name:
            axes.text(*read.positions[read.trusted][0], f" {marker.number} starts")
    points = np.vstack([read.positions[read.trusted] for read in series.values()])
    middle, half = (points.min(0) + points.max(0)) / 2, 0.55 * np.ptp(points, axis=0).max() or 1
    vertical = int(np.abs(scene.up).argmax())
    for name, centre in zip("xyz", middle, strict=True):
        axes.set(**{f"{name}lim": (centre - half, centre + half), f"{name}label": name})
    axes.view_init(25, -65, 180 * (scene.up[vertical] < 0), "xyz"[vertical])
    axes.set_box_aspect((1, 1, 1))
    return line


def _sampled(marker: Marker) -> tuple[np.ndarray, Readings]:
    times = np.linspace(*marker.moving.span, len(marker.moving.frames) * _SAMPLES_A_FRAME)
    return times, marker.at(times)
