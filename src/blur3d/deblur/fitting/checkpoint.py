"""The state of a fit after its last finished stage: a scene in SCENE/checkpoint."""

import hashlib
import json
import shutil
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np

from blur3d.deblur import storage
from blur3d.deblur.capture import Capture, View
from blur3d.deblur.capture.clips import Clip, ImageClip
from blur3d.deblur.options import FitOptions
from blur3d.deblur.scene import Scene
from blur3d.errors import Blur3dError
from blur3d.io.files import PARTIAL_PREFIX


def fingerprints(capture: Capture, training: Sequence[View], options: FitOptions) -> dict[str, str]:
    """What the static field depends on, and what the moving parts depend on besides."""
    cameras = [
        (v.name, astuple(v.camera), v.width, v.height, v.world_from_camera.tolist())
        for v in capture.views
    ]
    footage = [
        (
            view.name,
            repr(view.lens),
            _stamps(view.clip),
            _stamps(view.mask_clip),
            _stamp(view.valid_masks),
        )
        for view in training
    ]
    static = (
        cameras,
        footage,
        repr(capture.frame_numbers),
        capture.fps,
        options.seed,
        options.effort,
    )
    moving = static, options.blur, sorted(options.without)
    return {"static": _digest(static), "moving": _digest(moving)}


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    keys: dict[str, str]

    def latest(self) -> tuple[Scene, int] | None:
        """The farthest state that these inputs and options led to, and how many stages it has done.

        A fit that differs only in its blur model still lends its static field.
        """
        best: tuple[Path, int] | None = None
        for folder in (self.folder, self.folder / storage.CHECKPOINT):
            try:
                fit = storage.read_index(folder)["fit"]
                if fit["static"] == self.keys["static"]:
                    done = fit["stages"] if fit["moving"] == self.keys["moving"] else 1
                    best = (folder, done) if best is None or done > best[1] else best
            except (Blur3dError, KeyError):
                continue
        try:
            return (storage.load_scene(best[0]), best[1]) if best else None
        except Blur3dError:
            return None

    def save(self, scene: Scene, stages: int) -> None:
        storage.save_scene(scene, self.folder / storage.CHECKPOINT, self.keys | {"stages": stages})

    def finish(self, scene: Scene, stages: int) -> None:
        storage.save_scene(scene, self.folder, self.keys | {"stages": stages})
        shutil.rmtree(self.folder / storage.CHECKPOINT, ignore_errors=True)


def claim(folder: Path) -> None:
    """Makes the output folder. It may hold an earlier fit, but nothing else that would be lost."""
    if folder.exists() and not folder.is_dir():
        raise Blur3dError(f"{folder} is a file; name a folder for the scene")
    inner = folder / storage.CHECKPOINT
    for each in (folder, inner):
        if (each / storage.INDEX).exists():
            storage.read_index(each)
    ours = storage.INDEX, "fields-", PARTIAL_PREFIX
    if inner.is_file() or any(not file.name.startswith(ours) for file in inner.glob("*")):
        raise Blur3dError(f"{inner} holds something else than a checkpoint; name another folder")
    folder.mkdir(parents=True, exist_ok=True)


def _stamps(clip: Clip | None) -> list[tuple[str, int, int]]:
    if clip is None:
        return []
    return _stamp(clip.files if isinstance(clip, ImageClip) else [clip.path])


def _stamp(files: Sequence[Path]) -> list[tuple[str, int, int]]:
    return [(file.name, (stat := file.stat()).st_size, stat.st_mtime_ns) for file in files]


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, default=np.ndarray.tolist).encode()).hexdigest()[:16]
