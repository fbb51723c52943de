"""Objects' paths and velocities as a table, as TUM trajectories, as a plot and in words."""

from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from blur3d.deblur.outputs.guard import guard_scene
from blur3d.deblur.outputs.plot import plot_motion
from blur3d.deblur.scene.moving_object import MovingObject
from blur3d.deblur.scene.scene import Scene
from blur3d.errors import Blur3dError
from blur3d.io.files import write_text

_COLUMNS = "object,frame,time,x,y,z,vx,vy,vz,speed"


def write_motion(scene: Scene, output: Path | str, *, overwrite: bool = False) -> list[Path]:
    """Writes what the suffix names: .csv, .tum or .txt, or a plot as .png, .svg or .pdf.

    A TUM file holds one trajectory, so several objects get NAME-object0.tum, NAME-object1.tum, ….
    Returns the files that were written.
    """
    output = Path(output)
    suffix, files = output.suffix.lower(), [output]
    if suffix in (".tum", ".txt"):
        files = _trajectory_files(output, len(scene.objects))
    elif suffix not in (".csv", ".png", ".svg", ".pdf"):
        raise Blur3dError(
            f"cannot write {output}; end its name with .csv, .tum, .png, .svg or .pdf"
        )
    with guard_scene(*files, scene=scene, overwrite=overwrite) as writing:
        if suffix == ".csv":
            rows = [row for number, body in enumerate(scene.objects) for row in _rows(number, body)]
            write_text(writing.drafts[0], _table(_COLUMNS, rows, ","))
        elif suffix in (".tum", ".txt"):
            for file, body in zip(writing.drafts, scene.objects, strict=True):
                write_text(file, _table("# time tx ty tz qx qy qz qw", _poses(body).tolist(), " "))
        else:
            plot_motion(scene, writing.drafts[0])
    return files


def describe_motion(scene: Scene) -> str:
    lines = []
    for number, body in enumerate(scene.objects):
        speeds = np.linalg.norm(body.velocity(body.times), axis=-1)
        lines.append(
            f"Object {number}, frames {body.frames[0]} to {body.frames[-1]}: travels "
            f"{np.trapezoid(speeds, body.times):.3g} units, at {speeds.mean():.3g} a "
            f"{scene.clock.unit} on average and {speeds.max():.3g} at most "
            f"(frame {body.frames[int(speeds.argmax())]})."
        )
    return "\n".join(lines) or "The scene has no moving object."


def _trajectory_files(output: Path, count: int) -> list[Path]:
    """The file of an object that this scene lacks would pass for one of its own."""
    files = [output.with_stem(f"{output.stem}-object{number}") for number in range(count + 1)]
    if (stale := files[0 if count == 1 else count]).exists():
        raise Blur3dError(f"{stale} is of another scene; delete it, or choose another name")
    return [output] if count == 1 else files[:count]


def _rows(number: int, body: MovingObject) -> list[list[float]]:
    velocities = body.velocity(body.times)
    columns = body.times, body.position(body.times), velocities, np.linalg.norm(velocities, axis=1)
    return np.column_stack([np.full(len(body.frames), number), body.frames, *columns]).tolist()


def _poses(body: MovingObject) -> np.ndarray:
    """The rotation is the turn since the object's first frame, about the world's axes."""
    poses = body.pose(body.times)
    turns = Rotation.from_matrix(poses[:, :3, :3] @ poses[0, :3, :3].T)
    return np.column_stack([body.times, poses[:, :3, 3], turns.as_quat(canonical=True)])


def _table(header: str, rows: list[list[float]], separator: str) -> str:
    """Eleven digits keep the millimetres of a georeferenced capture."""
    return "\n".join([header, *(separator.join(f"{x:.11g}" for x in row) for row in rows)]) + "\n"
