"""One picture that shows what the settings do: sharp and blurred, with the depth and the path."""

from pathlib import Path

import cv2
import numpy as np

from blur3d.depth.maps import dense_depth, near_depth
from blur3d.errors import Blur3dError
from blur3d.extras import needs
from blur3d.geometry.shake import LEVELS
from blur3d.geometry.trajectory import Trajectory
from blur3d.io.images import to_rgb8, write_image
from blur3d.io.outputs import guard
from blur3d.io.tree import walk
from blur3d.jobs.plans import plan
from blur3d.jobs.run import make_task
from blur3d.jobs.settings import Blurring, Shaking, method_of
from blur3d.jobs.sources import Shot, named_paths, read_shot
from blur3d.jobs.tasks import BlurTask

with needs("preview"):
    from matplotlib.axes import Axes
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

_PANEL_PX = 720
_TITLE_PX = 44
_DPI = 100


def preview(source: Path, output: Path, settings: Blurring, overwrite: bool = False) -> None:
    """Of an image, or of the first in a folder."""
    task = make_task(source, settings)
    assert isinstance(task, BlurTask)
    names = filter(task.takes, walk(task.root)) if source.is_dir() else iter([source.name])
    if (name := next(names, None)) is None:
        raise Blur3dError(f"{source} holds no images")
    task.check_output(output)
    task.check()
    shot, paths = read_shot(task.root, name, task.settings), named_paths(task.settings)
    options = {k: v for k, v in vars(task.settings).items() if v not in map(str, paths)}
    job = "preview", name, options, shot.files, list(filter(Path.is_file, paths))
    with guard(output, inputs=[source, *paths], job=job, overwrite=overwrite) as writing:
        if not writing.done:
            draw_preview(writing.drafts[0], shot, task.root, name, task.settings)


def draw_preview(output: Path, shot: Shot, root: Path, name: str, settings: Shaking) -> None:
    """The blurred panels are what the file called `name` would get."""
    height, width = shot.picture.pixels.shape[:2]
    panel_height = int(np.clip(_PANEL_PX * height / width, _PANEL_PX / 3, _PANEL_PX * 1.5))
    by_level, panels = method_of(settings) == "level", {"sharp": _small(shot.picture.pixels)}
    if shot.depth:
        depth = dense_depth(shot.depth.values, height, width)
        panels["depth (bright is near)"] = _small((near_depth(depth) / depth).clip(max=1))[..., 0]
    for level in LEVELS if by_level else ["L2"]:
        made = plan(root, name, settings, shot, level)
        panels[level if by_level else "blurred"] = _small(made.render(settings.model, None))

    rows, columns = 2 if shot.depth else 1, 3 if by_level else 2
    inches = np.array([columns * _PANEL_PX, rows * (panel_height + _TITLE_PX)]) / _DPI
    figure = Figure(tuple(inches), _DPI, layout="constrained")
    for place, (title, picture) in zip((1, 2, 4, 5, 6), panels.items(), strict=False):
        axes = figure.add_subplot(rows, columns, place)
        axes.imshow(picture, cmap="magma", vmin=0, vmax=255)
        axes.set_title(title, fontsize=20)
        axes.set_axis_off()
    if shot.depth:
        axes = figure.add_subplot(rows, columns, 3, projection="3d")
        _draw_path(axes, made.path, metric=not shot.depth.needs_for_metres)
        axes.set_title("camera path at L3" if by_level else "camera path", fontsize=20)

    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    write_image(output, np.asarray(canvas.buffer_rgba())[..., :3])


def _small(pixels: np.ndarray) -> np.ndarray:
    rgb = to_rgb8(pixels)
    factor = min(2 * _PANEL_PX / max(rgb.shape[:2]), 1)
    size = [max(round(side * factor), 1) for side in rgb.shape[1::-1]]
    return cv2.resize(rgb, size, interpolation=cv2.INTER_AREA)


def _draw_path(axes: Axes, path: Trajectory, metric: bool) -> None:
    """With z into the page and y down, as the camera sees it."""
    points = path.positions * (1000 if metric else 1)
    x, y, z = points.T
    axes.plot(x, z, y, linewidth=3)
    axes.plot(x[:1], z[:1], y[:1], "o", color="C0")
    reach, unit = np.abs(points).max() or 1, " (mm)" if metric else ""
    axes.set(xlim=(-reach, reach), ylim=(-reach, reach), zlim=(reach, -reach))
    axes.set(xlabel=f"right{unit}", ylabel=f"forward{unit}", zlabel=f"down{unit}")
    axes.locator_params(nbins=4)
