"""Each object's speed over time, and its path in 3D."""

import io
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from mpl_toolkits.mplot3d import Axes3D
from mpl_toolkits.mplot3d.art3d import Line3DCollection

from blur3d.deblur.scene.moving_object import MovingObject
from blur3d.deblur.scene.scene import Scene
from blur3d.io.files import write_bytes

_SAMPLES_A_FRAME = 6


def plot_motion(scene: Scene, path: Path) -> None:
    figure = Figure((12, 5), dpi=110, layout="constrained")
    draw_speeds(figure.add_subplot(1, 2, 1), scene)
    if scene.objects:
        paths = _draw_paths(figure.add_subplot(1, 2, 2, projection="3d"), scene)
        figure.colorbar(paths, label=f"speed (units a {scene.clock.unit})", shrink=0.7, pad=0.1)
    save_figure(figure, path)


def save_figure(figure: Figure, path: Path) -> None:
    """With no date or random name in it, so that the same figure gives the same bytes."""
    kind, content = path.suffix[1:].lower(), io.BytesIO()
    with rc_context({"svg.hashsalt": "blur3d"}):
        date = {"pdf": "CreationDate", "svg": "Date"}.get(kind)
        figure.savefig(content, format=kind, metadata={date: None} if date else None)
    write_bytes(path, content.getbuffer())


def draw_speeds(axes: Axes, scene: Scene) -> None:
    for number, body in enumerate(scene.objects):
        axes.plot(*_speeds(body), label=f"object {number}")
    unit = scene.clock.unit
    axes.set(xlabel=f"time ({unit}s)", ylabel=f"speed (units a {unit})", ylim=(0, None))
    axes.grid(alpha=0.3)
    if scene.objects:
        axes.legend()
    else:
        axes.set_title("no moving object")


def _draw_paths(axes: Axes3D, scene: Scene) -> Line3DCollection:
    """In the capture's own axes, with the one nearest to up drawn upwards."""
    series = [(body.position(times), v) for body in scene.objects for times, v in [_speeds(body)]]
    norm = Normalize(0, max(speeds.max() for _, speeds in series))
    for number, (points, speeds) in enumerate(series):
        segments = np.stack([points[:-1], points[1:]], axis=1)
        line = Line3DCollection(segments, array=speeds[1:], cmap="plasma", norm=norm, linewidth=3)
        axes.add_collection3d(line)
        axes.text(*points[0], f" {number} starts")
    points = np.vstack([points for points, _ in series])
    middle, half = (points.min(0) + points.max(0)) / 2, 0.55 * np.ptp(points, axis=0).max() or 1
    vertical = int(np.abs(scene.up).argmax())
    for name, centre in zip("xyz", middle, strict=True):
        axes.set(**{f"{name}lim": (centre - half, centre + half), f"{name}label": name})
    axes.view_init(25, -65, 180 * (scene.up[vertical] < 0), "xyz"[vertical])
    axes.set_box_aspect((1, 1, 1))
    return line


def _speeds(body: MovingObject) -> tuple[np.ndarray, np.ndarray]:
    times = np.linspace(*body.span, len(body.frames) * _SAMPLES_A_FRAME)
    return times, np.linalg.norm(body.velocity(times), axis=-1)
