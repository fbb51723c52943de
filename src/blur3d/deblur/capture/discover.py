"""Finding each camera's clip in a folder."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path, PurePosixPath

from blur3d.deblur.capture.clips import Clip, ImageClip, VideoClip
from blur3d.errors import Blur3dError
from blur3d.io.images import IMAGE_SUFFIXES
from blur3d.io.video import VIDEO_SUFFIXES

CAMERA_NAME = re.compile(r"cam(?:era)?[ _-]?\d+", re.IGNORECASE)

_SHRUNK = ("images_2", "images_4", "images_8")
_PHOTO_FOLDERS = ("images", *_SHRUNK, "input")
_CLIP_FOLDERS = (".", "videos", "frames", *_PHOTO_FOLDERS)
_NOT_CAMERAS = {*_CLIP_FOLDERS, "truth", "masks", "valid", "sparse", "colmap", "depth", "__MACOSX"}
_INSTANT = re.compile(r"frame[_-]?\d+", re.IGNORECASE)


def find_clips(root: Path) -> dict[str, Clip]:
    """Videos or runs of frames by camera name, in natural order. Videos win over frames."""
    for folder in _CLIP_FOLDERS:
        clips = clips_in(root / folder)
        if clips:
            return clips
    return {}


def clips_in(folder: Path) -> dict[str, Clip]:
    """Where some names look like cam07, the others are strays, such as a rendered video."""
    runs = _runs_of_frames(folder)
    videos = {file.stem: file for file in _entries(folder) if is_video(file)}
    names = sorted({*runs, *videos}, key=natural_key)
    names = [name for name in names if CAMERA_NAME.search(name)] or names
    return {name: VideoClip(videos[name]) if name in videos else run(runs[name]) for name in names}


def find_photographs(root: Path) -> dict[str, Clip]:
    """The photographs of a still scene by name, each as a clip of one frame."""
    files = next(filter(None, (images_in(root / name) for name in (*_PHOTO_FOLDERS, "."))), [])
    return {file.stem: ImageClip((file,)) for file in files}


def find_file(root: Path, listed: str) -> Path | None:
    """The file that a pose file lists, even if it was listed on another machine or shrunk since."""
    path = PurePosixPath(listed.replace("\\", "/"))
    tails = [Path(*path.parts[start:]) for start in range(path.is_absolute(), len(path.parts))]
    places = [root / path] + [root / top / tail for tail in tails for top in (".", *_PHOTO_FOLDERS)]
    named = (Path(f"{place}{suffix}") for place in places for suffix in ("", ".png", ".jpg"))
    return next((file for file in named if file.is_file()), None)


def clip_name(listed: str, clips: Iterable[str]) -> str | None:
    """The clip that an image was taken from: cam03.png, cam03/0001.png or cam03_0001.png."""
    path = PurePosixPath(listed.replace("\\", "/"))
    names = set(clips)
    prefixes = [path.stem[: mark.start()] for mark in re.finditer(r"[_.\- ]", path.stem)]
    guesses = [*reversed(path.parts[:-1]), path.name, path.stem, *reversed(prefixes)]
    return next((guess for guess in guesses if guess in names), None)


def run(files: list[Path]) -> ImageClip:
    """Numbered frames in order."""
    numbers = [int(found[-1]) for file in files if (found := re.findall(r"\d+", file.stem))]
    steps = [after - before for before, after in pairwise(numbers)]
    broken = len(numbers) == len(files) and steps and min(steps) == 1 and max(steps) > 1
    return ImageClip(tuple(files), files[steps.index(max(steps))] if broken else None)


def protect(root: Path | None, output: Path) -> None:
    """Refuses an output that would replace a part of the capture in `root`, or pass for one."""
    if root is None or not (target := output.resolve()).is_relative_to(root := root.resolve()):
        return
    clips = [*(find_clips(root) or find_photographs(root)).values()]
    stills = [file for clip in clips if isinstance(clip, ImageClip) for file in clip.files]
    folders = {file.parent for file in stills}
    if (
        target in {clip.path for clip in clips} | folders
        or (target.parent in folders and target.suffix.lower() in IMAGE_SUFFIXES)
        or any(target.is_relative_to(root / name) for name in ("truth", "masks", "valid", "sparse"))
    ):
        raise Blur3dError(f"{output} lies among the capture's own files; choose another with -o")


def images_in(folder: Path) -> list[Path]:
    return [file for file in _entries(folder) if file.suffix.lower() in IMAGE_SUFFIXES]


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def natural_key(name: str) -> list[str | int]:
    """Sorts cam2 before cam10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))]


def _runs_of_frames(folder: Path) -> dict[str, list[Path]]:
    """cam03/0001.png, cam03/images/0001.png, frame0001/cam03.png or cam03_0001.png."""
    runs = defaultdict(list)
    for child in _entries(folder):
        if child.is_dir() and child.name not in _NOT_CAMERAS:
            for file in images_in(child / "images") or images_in(child):
                runs[file.stem if _INSTANT.fullmatch(child.name) else child.name].append(file)
    if not runs:
        for file in images_in(folder):
            if (name := CAMERA_NAME.search(file.stem)) and name[0] != file.stem:
                runs[name[0]].append(file)
        return {name: files for name, files in runs.items() if len(runs) > 1}
    return runs


def _entries(folder: Path) -> list[Path]:
    """Hidden files are left out: macOS writes a ._cam00.mp4 beside every video that it copies."""
    entries = folder.iterdir() if folder.is_dir() else ()
    visible = (entry for entry in entries if not entry.name.startswith("."))
    return sorted(visible, key=lambda entry: natural_key(entry.name))
