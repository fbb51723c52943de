"""The guard of outputs, for commands that must not harm a capture."""

import os
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from blur3d.deblur.capture.clips import ImageClip
from blur3d.deblur.capture.discover import find_clips, find_photographs
from blur3d.deblur.capture.load import has_poses, posed_files
from blur3d.deblur.scene.scene import Scene
from blur3d.errors import Blur3dError
from blur3d.io.images import IMAGE_SUFFIXES
from blur3d.io.outputs import Folder, Writing, guard

_DEEPEST = 4
"""How far below a capture's folder its own files lie, as in frames/cam00/images/0.png."""
_RESERVED = ("truth", "masks", "valid", "sparse")


def guard_scene(
    *outputs: Path | Folder,
    scene: Scene,
    inputs: Iterable[Path] = (),
    job: object = None,
    overwrite: bool = False,
) -> AbstractContextManager[Writing]:
    """As `guard`, with the scene's files and those of its capture among the inputs."""
    inputs = [*inputs, *scene.files, *scene.outside]
    return guard_captures(
        *outputs, capture=scene.capture, inputs=inputs, job=job, overwrite=overwrite
    )


def guard_captures(
    *outputs: Path | Folder,
    capture: Path | None,
    inputs: Iterable[Path] = (),
    job: object = None,
    overwrite: bool = False,
) -> AbstractContextManager[Writing]:
    """As `guard`. A capture may have moved since the fit, so any around an output is an input."""
    roots = {capture.resolve()} if capture and capture.is_dir() else set()
    for output in outputs:
        given = output.path if isinstance(output, Folder) else output
        for path in {Path(os.path.realpath(given)), given.parent.resolve() / given.name}:
            roots |= set(filter(_is_capture, [path, *path.parents[:_DEEPEST]]))
            if any(_passes_for_a_part(root, path) for root in roots if path.is_relative_to(root)):
                raise Blur3dError(
                    f"{given} lies among the capture's own files; choose another name"
                )
    inputs = [*inputs, *roots]
    for root in roots if overwrite else ():
        with suppress(Blur3dError):  # A capture that has become unreadable names no files.
            inputs += posed_files(root)
    return guard(*outputs, inputs=inputs, job=job, overwrite=overwrite)


def _is_capture(folder: Path) -> bool:
    return os.access(folder, os.R_OK | os.X_OK) and folder.is_dir() and has_poses(folder)


def _passes_for_a_part(root: Path, path: Path) -> bool:
    clips = (find_clips(root) or find_photographs(root)).values()
    folders = {file.parent for clip in clips if isinstance(clip, ImageClip) for file in clip.files}
    return (
        path in {clip.path for clip in clips} | folders
        or (path.parent in folders and path.suffix.lower() in IMAGE_SUFFIXES)
        or any(path.is_relative_to(root / name) for name in _RESERVED)
    )
