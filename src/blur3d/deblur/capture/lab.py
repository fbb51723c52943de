"""The folders of motion labs: where calibration and clips lie, and which belong together."""

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from blur3d.deblur.capture.clips import SAME_RATE, Clip, VideoClip
from blur3d.deblur.capture.discover import clips_in, entries_in, subfolders
from blur3d.deblur.capture.lens import Lens
from blur3d.deblur.capture.names import casefold
from blur3d.deblur.capture.pairing import pair
from blur3d.deblur.capture.rig import PosedClip, Rig, listing
from blur3d.deblur.capture.timestamps import with_timestamps
from blur3d.deblur.capture.upright import turned_by_tag
from blur3d.errors import Blur3dError
from blur3d.io.calibration.anipose import AniposeProject
from blur3d.io.calibration.labs import LabCamera, LabFile, Timing, read_lab_file
from blur3d.io.receipts import job_key
from blur3d.io.video.folder import natural_key
from blur3d.text import read_text

_CALIBRATION = ".*calib.*"
_CLIPS = "videos|videos[-_]raw|synchronized_videos|images|frames"
_SUFFIXES = ".toml", ".txt", ".yml", ".yaml"
_CALISCOPE = "camera_array.toml"
OWN_NAME = "rig.toml"
"""A calibration of this name is read before any other."""


class NoPoses(Blur3dError):
    """The folder holds no poses, though it may hold lenses."""


def find_calibration(root: Path, without: Collection[Path] = ()) -> Path | None:
    """The calibration in a project, or in the project that `root` is a trial or a recording of.

    `without` holds resolved paths of files to pass over.
    """
    here = root.resolve()
    above = [here.parent / "calibration"]
    if re.fullmatch(_CLIPS, casefold(here.name)):
        above = [here.parent, *above, here.parent.parent / "calibration"]
    elif casefold(here.parent.name) in ("recordings", "calibration"):
        above = [here.parent.parent]
    if project := AniposeProject.around(here):
        above += [up / "calibration" for up in here.parents if up.is_relative_to(project.root)]
    readable = (folder for folder in above if os.access(folder, os.R_OK | os.X_OK))
    for folder in root, *subfolders(root, _CALIBRATION), *readable:
        match _calibrations_in(folder, without):
            case [file]:
                return file
            case [_, *_] as files:
                names = listing([file.name for file in files])
                raise Blur3dError(f"{folder} holds the calibrations {names}; choose one with --rig")
    return None


def is_project(folder: Path) -> bool:
    """Whether it holds both a calibration and clips."""
    places = folder, *subfolders(folder, _CALIBRATION)
    try:
        return any(map(_calibrations_in, places)) and bool(find_take(folder))
    except (Blur3dError, OSError):
        return False


def project_of(file: Path) -> Path:
    """The folder whose clips a calibration is for."""
    folder = file.parent
    inside = file.suffix.lower() not in (".npy", ".json") and casefold(folder.name) == "calibration"
    return folder.parent if inside else folder


def find_take(root: Path, names: tuple[str, ...] = ()) -> dict[str, Clip]:
    """The clips of a project, or of its only trial or recording."""
    for folders in _places(root):
        takes = {folder: clips for folder in folders if len(clips := clips_in(folder, names)) > 1}
        if len(takes) > 1:
            found = listing([folder.relative_to(root).as_posix() for folder in takes], 3)
            raise Blur3dError(f"{root} holds the recordings {found}; name the folder of one")
        if takes:
            return takes.popitem()[1]
    return {}


def read_lab(root: Path, file: Path, take: Path | None = None) -> Rig:
    """Reads a lab's project. `take` is one video of the recording, if there are several."""
    stated = read_lab_file(file)
    if all(camera.world_from_camera is None for camera in stated.cameras):
        raise NoPoses(f"{file} has lenses but no camera poses; find them with `blur3d calibrate`")
    clips = find_take(root, tuple(camera.name for camera in stated.cameras))
    rig = lab_rig(stated, file, clips, take)
    if not file.resolve().is_relative_to(root.resolve()):
        rig.notes.insert(0, f"the calibration is {file}")
    return rig


def lab_rig(stated: LabFile, file: Path, clips: dict[str, Clip], take: Path | None = None) -> Rig:
    rig = Rig(stated.layout, file, unit=stated.unit, scale_error=stated.scale_error, up=stated.up)
    owners, clips = pair(stated, clips, file, take, rig.notes)
    for name, clip in clips.items():
        camera = owners.get(name)
        if camera is None or camera.world_from_camera is None:
            rig.unregistered.append(name)
            continue
        rig.cameras.append(
            replace(with_clip(camera, name, clip), timing=_timing(camera, clip, rig))
        )
    if rig.foreign_clocks:
        rig.notes.append(f"the clocks in {file} are those of other clips, and are not used")
    rig.cameras = with_timestamps(rig.cameras)
    return rig


def with_clip(camera: LabCamera, name: str, clip: Clip) -> PosedClip:
    """Joins a camera and its clip. A file that states no size is for the clip's."""
    stated, corner = camera.calibration, camera.corner or (0.0, 0.0)
    width, height = map(round, clip.size if camera.corner else stated.size or clip.size)
    if not stated.size:
        stated.for_image(width, height)
    lens = Lens(stated.camera.cropped(*corner), width, height, stated.distortion)
    pose = np.eye(4) if camera.world_from_camera is None else camera.world_from_camera
    posed = PosedClip(name, clip, lens, pose, corner=corner)
    return turned_by_tag(posed) if camera.as_stored else replace(posed, alias=camera.name)


def _timing(camera: LabCamera, clip: Clip, rig: Rig) -> Timing:
    """Keeps a stored start only for its own clip, and a stored rate for clips of that rate."""
    if camera.clip_bytes in (None, clip_bytes(clip)) and (
        camera.clip_digest is None or camera.clip_digest == clip_digest(clip)
    ):
        return camera.timing
    rig.foreign_clocks = True
    fps, before, now = camera.timing.fps, camera.clip_fps, clip_fps(clip)
    if before and now and abs(now / before - 1) > SAME_RATE:
        fps = None
    note = (
        f"the clips are taken as {fps or 0:g} frames a second, as the rig's were; else give --fps"
    )
    if fps and note not in rig.notes:
        rig.notes.append(note)
    return replace(camera.timing, start_s=None, fps=fps, exposure_s=None)


def clip_digest(clip: Clip) -> str:
    return job_key(clip.files)


def clip_fps(clip: Clip) -> float | None:
    return clip.fps if isinstance(clip, VideoClip) and clip.info.timeline.timed else None


def clip_bytes(clip: Clip) -> int:
    return sum(file.stat().st_size for file in clip.files)


def _places(root: Path) -> Iterator[list[Path]]:
    yield from ([folder] for folder in sorted(subfolders(root, _CLIPS), key=_videos_first))
    yield [root]
    yield [
        folder for parent in subfolders(root, "recordings") for folder in subfolders(parent, ".*")
    ]
    yield [folder for trial in subfolders(root, ".*") for folder in subfolders(trial, "videos")]
    yield [root / "calibration" / "extrinsic"]


def _videos_first(folder: Path) -> tuple[bool, list[str | int]]:
    return "videos" not in casefold(folder.name), natural_key(folder.name)


def _calibrations_in(folder: Path, without: Collection[Path] = ()) -> list[Path]:
    """Lists the calibrations of the first kind there: tools keep converted copies beside."""
    there = (file for file in entries_in(folder) if file.suffix.lower() in _SUFFIXES)
    files = {casefold(f.name): f for f in there if f.is_file() and f.resolve() not in without}
    if first := [files[name] for name in (OWN_NAME, _CALISCOPE) if name in files]:
        return first[:1]
    tomls = [file for name, file in files.items() if name.endswith(".toml") and _has_lenses(file)]
    others = [
        file for name, file in files.items() if re.fullmatch(r".*\.qca\.txt|intri\.ya?ml", name)
    ]
    return tomls or others


def _has_lenses(file: Path) -> bool:
    return bool(re.search(r"^\s*matrix\s*=", read_text(file), re.MULTILINE))
