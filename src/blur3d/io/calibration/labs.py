"""Calibrations of Pose2Sim, Anipose, FreeMoCap, Caliscope, EasyMocap and Qualisys, and ours."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, get_args
from xml.etree import ElementTree

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera
from blur3d.geometry.distortion import Distortion
from blur3d.io.calibration.anipose import AniposeProject
from blur3d.io.calibration.parsing import parse_yaml, reading
from blur3d.io.calibration.poses import check_count, rigid
from blur3d.io.calibration.value import Calibration, camera_of
from blur3d.io.video.folder import natural_key
from blur3d.text import read_text

_QUALISYS_SUBPIXELS = 64
_LONGEST_READOUT_S = 1.0
_CALISCOPE_EXPORT = "camera_array_aniposelib.toml"

Unit = Literal["m", "mm", ""]
"""Empty where the format does not say, or the scale is arbitrary."""


@dataclass(frozen=True)
class Timing:
    """What a calibration tells of one camera's clock. Times are in seconds."""

    start_s: float | None = None
    """The mid-exposure of the first frame's middle row, on a clock that all cameras share."""
    fps: float | None = None
    """The rate of recording, where the clip states none or another."""
    exposure_s: float | None = None
    readout_s: float = 0.0
    """From the first stored row to the last."""


@dataclass(frozen=True, eq=False)
class LabCamera:
    """One camera as a file states it."""

    name: str
    calibration: Calibration
    world_from_camera: Float[np.ndarray, "4 4"] | None
    timing: Timing = field(default_factory=Timing)
    clip_bytes: int | None = None
    """The size of the clip whose start and exposure `timing` gives."""
    clip: str = ""
    """The name of that clip, where it is not the camera's."""
    corner: tuple[float, float] | None = None
    """Where the clips' top left pixel lies, if they are a part of the calibrated picture."""
    clip_digest: str | None = None
    """Of its content. Older files have only its size."""
    clip_fps: float | None = None
    """The rate that it states, where `timing` has another."""
    as_stored: bool = False
    """As in Caliscope, which ignores a video's rotation tag, and exports the clips' names."""


@dataclass(frozen=True)
class LabFile:
    layout: str
    unit: Unit
    cameras: list[LabCamera]
    names: list[str]
    """In the tool's own order, with the cameras that have no lens or are to be ignored."""
    scale_error: float = 0.0
    up: Float[np.ndarray, " 3"] | None = None
    filming: tuple[list[str], ...] = ()
    """Where not all cameras film video, each choice of them that may have."""


def read_lab_file(file: Path) -> LabFile:
    readers = {".toml": _toml, ".yml": _easymocap, ".yaml": _easymocap, ".txt": _qualisys}
    if file.suffix.lower() not in readers:
        raise Blur3dError(
            f"{file} is one file, and no rig's calibration; name the folder with all the videos"
        )
    with reading(file):
        found = readers[file.suffix.lower()](file)
        names = [camera.name for camera in found.cameras]
        if not names:
            raise ValueError("it holds no camera")
        if twice := {name for name in names if names.count(name) > 1}:
            raise ValueError(f"two of its cameras are named {min(twice)}")
    check_count(len(names), file)
    return found


def _toml(file: Path) -> LabFile:
    stated = parse_toml(read_text(file), file)
    if stated.layout == "Anipose" and (project := AniposeProject.around(file.parent)):
        cameras = [replace(c, corner=project.offsets.get(c.name)) for c in stated.cameras]
        return replace(stated, cameras=cameras)
    return stated


def parse_toml(text: str, file: Path) -> LabFile:
    document = tomllib.loads(text.replace("\xa0", " "))
    tables = {
        key: table
        for key, table in document.get("cameras", document).items()
        if isinstance(table, dict) and table.keys() & {"matrix", "cam_id", "port", "rotation"}
    }
    named = [
        (str(t.get("name") or t.get("cam_id", t.get("port", key))), t) for key, t in tables.items()
    ]
    usable = {n for n, t in named if not t.get("ignore") and ("matrix" in t or "rotation" in t)}
    metadata = document.get("metadata", {})
    if "made_from" in metadata:  # Its tables stand in Pose2Sim's order, and clips are in ours.
        named.sort(key=lambda each: natural_key(str(each[1].get("clip", each[0]))))
    layout, unit = _maker(metadata, list(tables.values()), file)
    cameras = [
        replace(_table(name, table, file), as_stored=layout == "Caliscope")
        for name, table in named
        if name in usable
    ]
    (error,) = _numbers(metadata.get("scale_error", 0), "its scale_error", 1).tolist()
    up = _numbers(metadata["up"], "its up", 3) if "up" in metadata else None
    return LabFile(layout, unit, cameras, [name for name, _ in named], error, up)


def _maker(
    metadata: Mapping[str, Any], tables: list[dict[str, Any]], file: Path
) -> tuple[str, Unit]:
    """The tool that wrote a TOML, and its unit. Anipose's is that of the user's board."""
    if "unit" in metadata:
        if metadata["unit"] not in get_args(Unit):
            raise ValueError(f'its unit is {metadata["unit"]!r}; give "m", "mm" or ""')
        return "rig.toml", metadata["unit"]
    if file.name == _CALISCOPE_EXPORT or any(t.keys() & {"cam_id", "port"} for t in tables):
        return "Caliscope", "m"
    square = metadata.get("charuco_square_size", metadata.get("board", {}).get("square_length_mm"))
    if square is not None:
        return "FreeMoCap", "mm" if square > 1 else ""
    if all(table.get("fisheye") is False for table in tables):
        return "Pose2Sim", "m"
    return "Anipose", ""


def _table(name: str, table: Mapping[str, Any], file: Path) -> LabCamera:
    width, height = _numbers(table["size"], f"the size of {name}", 2)
    distortion = _distortion(table["distortions"], name, fisheye=table.get("fisheye") is True)
    calibration = Calibration(camera_of(table["matrix"]), (width, height), distortion=distortion)
    pose = None
    if any(table.get(key, "null") != "null" for key in ("rotation", "translation")):
        pose = _pose(table["rotation"], table["translation"], name, file)
    times = {
        key: float(_numbers(table[key], f"the {key} of {name}", 1)[0])
        for key in ("start_s", "fps", "exposure_s", "readout_s", "clip_fps")
        if key in table
    }
    if min(times.get(key, 1) for key in ("fps", "exposure_s", "clip_fps")) <= 0:
        raise ValueError(f"the fps and exposure_s of {name} must be above 0")
    if abs(times.get("readout_s", 0)) > _LONGEST_READOUT_S:
        raise ValueError(f"the readout_s of {name} is {times['readout_s']:g}; give it in seconds")
    clip = table.get("clip_bytes") and int(table["clip_bytes"]), str(table.get("clip", ""))
    clip_fps = times.pop("clip_fps", None)
    camera = LabCamera(name, calibration, pose, Timing(**times), *clip)
    camera = replace(camera, clip_digest=table.get("clip_digest"), clip_fps=clip_fps)
    if "offset" not in table:
        return camera
    left, top = _numbers(table["offset"], f"the offset of {name}", 2).tolist()
    return replace(camera, corner=(left, top))


def _easymocap(file: Path) -> LabFile:
    """Reads intri.yml, and the extri.yml beside it."""
    fields: dict[str, Any] = {}
    for stem in "extri", "intri":
        if (part := file.with_stem(stem)).is_file():
            with reading(part):
                fields |= parse_yaml(read_text(part)) or {}
    if not fields:
        raise ValueError("it is empty, or not EasyMocap's intri.yml or extri.yml")

    def stated(name: str) -> LabCamera:
        def data(key: str) -> Any:
            return fields[f"{key}_{name}"]["data"]

        size = float(fields.get(f"W_{name}", -1)), float(fields.get(f"H_{name}", -1))
        terms = (data(key) for key in ("dist", "D") if f"{key}_{name}" in fields)
        distortion = _distortion(next(terms, [0] * 5), name)
        calibration = Calibration(
            camera_of(data("K")), size if min(size) > 0 else None, distortion=distortion
        )
        camera = LabCamera(name, calibration, None)
        if not any(f"{key}_{name}" in fields for key in ("R", "Rot", "T")):
            return camera
        rotation = data("R") if f"R_{name}" in fields else data("Rot")
        return replace(camera, world_from_camera=_pose(rotation, data("T"), name, file))

    names = [name for name in fields["names"] if name != "none"]
    return LabFile("EasyMocap", "m", list(map(stated, names)), names)


def _qualisys(file: Path) -> LabFile:
    """Reads its cameras by rising serial. A Hybrid films either video or markers."""
    found = ElementTree.fromstring(read_text(file).strip()).findall("cameras/camera")
    found.sort(key=lambda camera: natural_key(camera.attrib["serial"]))

    def of_model(pattern: str) -> list[ElementTree.Element]:
        return [c for c in found if re.search(pattern, c.get("model", "none").lower())]

    video, able = of_model("video|none|color"), of_model("video|none|color|hybrid")
    cameras = [
        _qualisys_camera(camera, file)
        for camera in able
        if camera.get("active") != "0" and camera.get("calibrated") != "false"
    ]
    names, fewer = ([camera.attrib["serial"] for camera in each] for each in (able, video))
    return LabFile("Qualisys", "mm", cameras, names, filming=(names, fewer))


def _qualisys_camera(camera: ElementTree.Element, file: Path) -> LabCamera:
    name, parts = camera.attrib["serial"], {part.tag: part.attrib for part in camera}

    def numbers(tag: str, keys: str) -> np.ndarray:
        values = [parts[tag][key] for key in keys.split()]
        return _numbers(values, f"the {tag} of {name}", len(values))

    left, top, right, bottom = numbers("fov_video", "left top right bottom")
    pinhole = numbers("intrinsic", "focalLengthU focalLengthV centerPointU centerPointV")
    lens = Camera(*pinhole / _QUALISYS_SUBPIXELS).cropped(left, top)
    terms = numbers(
        "intrinsic",
        "radialDistortion1 radialDistortion2 tangentalDistortion1 tangentalDistortion2 "
        "radialDistortion3",
    )
    turn = numbers("transform", "r11 r12 r13 r21 r22 r23 r31 r32 r33").reshape(3, 3)
    where = f"the pose of {name} in {file}"
    pose = rigid(turn.T * (1, -1, -1), numbers("transform", "x y z"), where)
    size = right - left + 1, bottom - top + 1
    return LabCamera(name, Calibration(lens, size, distortion=_distortion(terms, name)), pose)


def _pose(rotation: Any, translation: Any, name: str, file: Path) -> Float[np.ndarray, "4 4"]:
    """Inverts x_camera = R·X + t, with R as a matrix or a Rodrigues vector."""
    turn = _numbers(rotation, f"the rotation of {name}", 3, 9)
    matrix = Rotation.from_rotvec(turn).as_matrix() if len(turn) == 3 else turn.reshape(3, 3)
    shift = _numbers(translation, f"the translation of {name}", 3)
    return rigid(matrix.T, -matrix.T @ shift, f"the pose of {name} in {file}")


def _distortion(values: Any, name: str, *, fisheye: bool = False) -> Distortion | None:
    what = f"the distortion of {name}"
    if fisheye:
        return Distortion("OPENCV_FISHEYE", tuple(_numbers(values, what, 4).tolist()))
    given = _numbers(values, what, 4, 5, 8).tolist()
    return Distortion("FULL_OPENCV", (*given, *[0.0] * (8 - len(given)))) if any(given) else None


def _numbers(values: Any, what: str, *counts: int) -> np.ndarray:
    numbers = np.array(values, float).ravel()
    if len(numbers) not in counts or not np.isfinite(numbers).all():
        raise ValueError(f"{what} needs {' or '.join(map(str, counts))} finite numbers")
    return numbers
