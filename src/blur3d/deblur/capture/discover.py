"""Finding each camera's clip in a folder."""

import re
from collections import defaultdict
from collections.abc import Collection
from itertools import pairwise
from pathlib import Path

from blur3d.deblur.capture.clips import Clip, ImageClip, VideoClip
from blur3d.deblur.capture.names import CAMERA_NAME, casefold, clip_name
from blur3d.errors import Blur3dError
from blur3d.io.images import IMAGE_SUFFIXES
from blur3d.io.tree import is_output
from blur3d.io.video import VIDEO_SUFFIXES
from blur3d.io.video.folder import natural_key

_SHRUNK = r"(_\d+(x\d+)?)?"
_NOT_CAMERAS = re.compile(
    f"(images|masks|depths?|normals){_SHRUNK}"
    "|input|videos|frames|truth|valid|sparse|dense|distorted|colmap|__macosx|@eadir"
)
_INSTANT = re.compile(r"frame[ _-]?\d+", re.IGNORECASE)
_NUMBERED = re.compile(r"(.*\S)[ _.-]+\(?(\d+)\)?")


def find_clips(root: Path, listed: Collection[str] = ()) -> dict[str, Clip]:
    """Videos or runs of frames by camera name, in natural order. Videos win over frames.

    Args:
        listed: The images that a pose file lists. Their clips are cameras, whatever their names.
    """
    doubtful = []
    for folder in (
        root,
        *subfolders(root, "videos"),
        *subfolders(root, "frames"),
        *photo_folders(root),
    ):
        clips = clips_in(folder, listed)
        if _owners(listed, clips) if listed else any(map(CAMERA_NAME.search, clips)):
            return clips
        doubtful += [clips] if clips else []
    return min(doubtful, key=lambda clips: len(clips) < 2, default={})


def clips_in(folder: Path, listed: Collection[str] = ()) -> dict[str, Clip]:
    """Finds a folder's clips, less earlier outputs, and other names if some are like cam07."""
    runs, videos = _runs_of_frames(folder), defaultdict(list)
    for file in filter(is_video, entries_in(folder)):
        videos[file.stem].append(file)
    if sum(not all(map(is_output, files)) for files in videos.values()) < 2:
        videos |= _videos_in_folders(folder, runs)
    names = sorted({*runs, *videos}, key=natural_key)
    likely = [n for n in names if not all(map(is_output, videos.get(n, [folder / n])))] or names
    likely = [name for name in likely if CAMERA_NAME.search(name)] or likely
    cameras = {*likely, *_owners(listed, names)}
    return {
        name: _video(videos[name]) if name in videos else numbered_clip(runs[name])
        for name in names
        if name in cameras
    }


def find_photographs(root: Path) -> dict[str, Clip]:
    """The photographs of a still scene by name, each as a clip of one frame."""
    files = next(filter(None, map(images_in, (*photo_folders(root), root))), [])
    return {file.stem: ImageClip((file,)) for file in _without_outputs(files)}


def may_be_photographs(clips: dict[str, Clip]) -> bool:
    """Whether these are only guessed from names like left_1.png, which stills can have too."""
    runs = [clip for clip in clips.values() if isinstance(clip, ImageClip)]
    flat = len(runs) == len(clips) and len({f.parent for clip in runs for f in clip.files}) <= 1
    return flat and not any(map(CAMERA_NAME.search, clips))


def numbered_clip(files: list[Path]) -> ImageClip:
    """Numbered frames in order."""
    numbers = [int(found[-1]) for file in files if (found := re.findall(r"\d+", file.stem))]
    steps = [after - before for before, after in pairwise(numbers)]
    broken = len(numbers) == len(files) and steps and min(steps) == 1 and max(steps) > 1
    return ImageClip(tuple(files), files[steps.index(max(steps))] if broken else None)


def photo_folders(root: Path) -> list[Path]:
    """images, then its shrunk copies, then input."""
    return subfolders(root, f"images{_SHRUNK}|input")


def images_in(folder: Path) -> list[Path]:
    return [file for file in entries_in(folder) if file.suffix.lower() in IMAGE_SUFFIXES]


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def _owners(listed: Collection[str], names: Collection[str]) -> set[str]:
    return {owner for image in listed if names and (owner := clip_name(image, names))}


def _video(files: list[Path]) -> VideoClip:
    first, *others = _without_outputs(files)
    if others:
        raise Blur3dError(
            f"both {first} and {others[0].name} could be that camera's clip; keep one"
        )
    return VideoClip(first)


def _without_outputs(files: list[Path]) -> list[Path]:
    return [file for file in files if not is_output(file)] or files


def _videos_in_folders(folder: Path, runs: dict[str, list[Path]]) -> dict[str, list[Path]]:
    """back/take.mp4 and top/take.mp4, as SLEAP has them. Folders of frames are no such."""
    found = {
        child.name: _without_outputs(videos)
        for child in entries_in(folder)
        if not _NOT_CAMERAS.fullmatch(casefold(child.name))
        and "calib" not in casefold(child.name)
        and sum(not file.name.startswith("reprojection") for file in runs.get(child.name, ())) < 2
        and (videos := list(filter(is_video, entries_in(child))))
    }
    return found if sum(len(videos) == 1 for videos in found.values()) > 1 else {}


def _runs_of_frames(folder: Path) -> dict[str, list[Path]]:
    """cam03/0001.png, cam03/images/0001.png, frame0001/cam03.png or cam03_0001.png."""
    runs: dict[str, list[Path]] = defaultdict(list)
    for child in entries_in(folder):
        if child.is_dir() and not _NOT_CAMERAS.fullmatch(casefold(child.name)):
            files = next(filter(None, map(images_in, (*subfolders(child, "images"), child))), [])
            by_camera = child.name.isdigit() and all(CAMERA_NAME.fullmatch(f.stem) for f in files)
            instant = by_camera or _INSTANT.fullmatch(child.name)
            for file in files:
                runs[file.stem if instant else child.name].append(file)
    return runs or _flat_runs(images_in(folder))


def _flat_runs(files: list[Path]) -> dict[str, list[Path]]:
    """Groups files by camera: cam03_1.png, or left_1.png if all have the same numbers."""
    runs, numbers = defaultdict(list), defaultdict(list)
    for file in files:
        if (name := CAMERA_NAME.search(file.stem)) and name[0] != file.stem:
            runs[name[0]].append(file)
    if runs:
        return runs if len(runs) > 1 else {}
    for file in files:
        if found := _NUMBERED.fullmatch(file.stem):
            runs[found[1]].append(file)
            numbers[found[1]].append(found[2])
    alike = len(set(map(tuple, numbers.values()))) == 1
    return runs if alike and 1 < len(runs) < sum(map(len, runs.values())) else {}


def subfolders(folder: Path, pattern: str) -> list[Path]:
    found = (entry for entry in entries_in(folder) if re.fullmatch(pattern, casefold(entry.name)))
    return sorted(filter(Path.is_dir, found), key=lambda child: natural_key(casefold(child.name)))


def entries_in(folder: Path) -> list[Path]:
    """Hidden files are left out: macOS writes a ._cam00.mp4 beside every video that it copies."""
    entries = folder.iterdir() if folder.is_dir() else ()
    visible = (entry for entry in entries if not entry.name.startswith("."))
    return sorted(visible, key=lambda entry: natural_key(entry.name))
