"""The rig from above and from the front, among the points that its cameras agree on."""

from pathlib import Path

import numpy as np
from jaxtyping import Float
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from blur3d.deblur.capture import View
from blur3d.deblur.inspection.checks import CameraCheck, Inspection
from blur3d.io.images import write_image

_COLOURS = {"sound": "#0072b2", "unchecked": "#888888", "misposed": "#d55e00", "moving": "#cc79a7"}
_MOST_POINTS = 20_000
_MOST_NAMES = 30


def draw_rig(inspection: Inspection, path: Path) -> None:
    """Writes a picture in the capture's own units, turned so that the cameras stand upright."""
    views = inspection.capture.views
    poses = np.array([view.world_from_camera for view in views])
    upright, centre = _upright(poses), poses[:, :3, 3].mean(0)
    spread = np.linalg.norm(poses[:, :3, 3] - centre, axis=1).max()
    points, colours = _near((inspection.points - centre) @ upright, inspection.colours)
    figure = Figure((13, 6.5), dpi=110, layout="constrained")
    for axes, title, plane in zip(
        figure.subplots(1, 2), ("from above", "from behind"), ([0, 1], [0, 2]), strict=True
    ):
        axes.scatter(*points[:, plane].T, c=colours / 255, s=3, linewidths=0)
        for view, check in zip(views, inspection.cameras, strict=True):
            outline = ((_frustum(view, 0.12 * spread) - centre) @ upright)[:, plane]
            state = _state(check)
            axes.plot(*outline.T, color=_COLOURS[state], linewidth=1, label=state)
            if len(views) <= _MOST_NAMES or state != "sound":
                axes.text(*outline[0], view.name, fontsize=8, va="top", parse_math=False)
        axes.set(title=title, xlabel=inspection.capture.unit or "capture units")
        axes.set_aspect("equal", "datalim")
    legend = {line.get_label(): line for line in axes.lines}
    figure.legend(handles=list(legend.values()), loc="outside lower center", ncols=len(legend))
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    write_image(path, np.asarray(canvas.buffer_rgba())[..., :3])


def _state(check: CameraCheck) -> str:
    if check.moving or check.misposed:
        return "moving" if check.moving else "misposed"
    return "unchecked" if check.misfit_px is None else "sound"


def _upright(poses: Float[np.ndarray, "n 4 4"]) -> Float[np.ndarray, "3 3"]:
    """Columns right, ahead and up: the rotation nearest to the cameras' mean."""
    right, down, ahead = poses[:, :3, :3].mean(0).T
    left, _, turn = np.linalg.svd(np.column_stack([right, ahead, -down]))
    left[:, -1] *= np.linalg.det(left @ turn)
    return left @ turn


def _near(points: np.ndarray, colours: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Far strays would shrink the rig to a dot."""
    distances = np.linalg.norm(points, axis=1)
    kept = np.flatnonzero(distances < 2 * np.median(distances) if len(points) else [])
    kept = kept[:: 1 + len(kept) // _MOST_POINTS]
    return points[kept], colours[kept]


def _frustum(view: View, depth: float) -> Float[np.ndarray, "n 3"]:
    """One stroke along all edges of the camera's pyramid, from its eye."""
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * (view.width, view.height)
    vertices = np.vstack([np.zeros(3), depth * view.camera.rays(corners)])
    stroke = vertices[[0, 1, 2, 0, 3, 4, 0, 2, 3, 4, 1]]
    return stroke @ view.world_from_camera[:3, :3].T + view.world_from_camera[:3, 3]
