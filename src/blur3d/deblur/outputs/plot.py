"""Each point's speed over time, and its path in 3D."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from mpl_toolkits.mplot3d import Axes3D
from mpl_toolkits.mplot3d.art3d import Line3DCollection

from blur3d.deblur.markers import Marker, markers_of
from blur3d.deblur.outputs.tracks import track_of, units_of
from blur3d.deblur.scene.scene import Scene
from blur3d.measure import plot

_ROWS_A_FRAME = 6


def plot_motion(path: Path, scene: Scene, markers: Sequence[Marker]) -> None:
    with plot.plotting(path) as figure:
        draw_speeds(figure.add_subplot(1, 2, 1), scene, markers)
        if markers:
            paths = _draw_paths(figure.add_subplot(1, 2, 2, projection="3d"), scene, markers)
            figure.colorbar(paths, label=f"speed ({scene.speed_unit})", shrink=0.7, pad=0.1)


def draw_speeds(axes: Axes, scene: Scene, markers: Sequence[Marker] | None = None) -> None:
    """Points beside their objects' centres are a spread, and get thin lines."""
    markers = markers_of(scene) if markers is None else markers
    tracks = {marker: track_of(marker, _ROWS_A_FRAME) for marker in markers}
    has_centres = not all(marker.name for marker in markers)
    spread = [track for marker, track in tracks.items() if has_centres and marker.name]
    plot.draw_speeds(axes, [*tracks.values()], units_of(scene), spread)


def _draw_paths(axes: Axes3D, scene: Scene, markers: Sequence[Marker]) -> Line3DCollection:
    """In the capture's own axes, with the one nearest to up drawn upwards."""
    tracks = {m: track for m in markers if (track := track_of(m, _ROWS_A_FRAME)).trusted.any()}
    norm = plot.speed_scale([*tracks.values()])
    for marker, track in tracks.items():
        segments, speeds = plot.segments_of(track, track.positions)
        width = 1.5 if marker.name else 3
        line = Line3DCollection(segments, array=speeds, cmap="plasma", norm=norm, linewidth=width)
        axes.add_collection3d(line)
        if not marker.name:
            axes.text(*track.positions[track.trusted][0], f" {marker.number} starts")
    points = np.vstack([track.positions[track.trusted] for track in tracks.values()])
    middle, half = (points.min(0) + points.max(0)) / 2, 0.55 * np.ptp(points, axis=0).max() or 1
    vertical = int(np.abs(scene.up).argmax())
    for name, centre in zip("xyz", middle, strict=True):
        axes.set(**{f"{name}lim": (centre - half, centre + half), f"{name}label": name})
        axes.locator_params(axis=name, nbins=3, min_n_ticks=2)
    axes.view_init(25, -65, 180 * (scene.up[vertical] < 0), "xyz"[vertical])
    axes.set_box_aspect((1, 1, 1), zoom=0.92)
    return line
