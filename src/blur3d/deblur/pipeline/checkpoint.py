"""The state of a fit after its last finished stage: a scene in SCENE/checkpoint."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import astuple, dataclass, replace
from pathlib import Path

import numpy as np

from blur3d.deblur.capture import Capture, View
from blur3d.deblur.pipeline.options import FitOptions
from blur3d.deblur.scene import storage
from blur3d.deblur.scene.scene import Scene
from blur3d.errors import Blur3dError
from blur3d.io.files import PARTIAL_PREFIX, sha256, write_bytes
from blur3d.io.outputs import in_the_way, locked, remove_partials
from blur3d.progress import progress
from blur3d.text import read_text

Keys = dict[str, str]
_STAGES_OF_FORMAT_1 = {3: 2, 4: 3}
"""Its third stage only tried bends, and its fourth was still coarse."""
RIG = "rig.toml"
"""In a scene's folder: the calibration that was found for a capture that had none."""


@dataclass(frozen=True)
class FitCheckpoint:
    folder: Path
    keys: Keys
    scene: Scene | None
    """The farthest state that these inputs and options have led to."""
    stages: int
    """How many stages that state has done."""
    lacks_small_balls: bool
    """Whether it is of blur3d 0.5 or earlier, which looked for them only in its last stage."""
    rig: str | None

    def save(self, scene: Scene, stages: int) -> Scene:
        fit = self.keys | {"stages": stages, "small_balls": True}
        storage.save_scene(scene, self.folder / storage.CHECKPOINT, fit)
        if not (self.folder / storage.INDEX).exists():
            self._keep_rig()
        return scene

    def finish(self, scene: Scene, stages: int) -> Scene:
        """Returns the scene as it is stored, so that all its renders are alike."""
        storage.save_scene(scene, self.folder, self.keys | {"stages": stages})
        self._keep_rig()
        self.discard()
        return Scene.load(self.folder)

    def _keep_rig(self) -> None:
        if self.rig:
            write_bytes(self.folder / RIG, self.rig.encode())

    def discard(self) -> None:
        (self.folder / storage.CHECKPOINT / storage.INDEX).unlink(missing_ok=True)
        shutil.rmtree(self.folder / storage.CHECKPOINT, ignore_errors=True)


@contextmanager
def claim(
    folder: Path,
    capture: Capture,
    training: Sequence[View],
    options: FitOptions,
    rig: str | None,
    overwrite: bool,
    show: bool,
) -> Iterator[FitCheckpoint]:
    """Locks a scene's folder. Another fit in it, finished or not, gives way only to `overwrite`.

    A fit that differs only in its blur model still lends its static field then.
    """
    inner = folder / storage.CHECKPOINT
    if folder.exists() and not folder.is_dir():
        raise Blur3dError(f"{folder} is a file; name a folder for the scene")
    if folder.resolve() == capture.path.resolve():
        raise Blur3dError(f"{folder} is the capture itself; name a folder of its own for the scene")
    ours = storage.INDEX, "fields-", PARTIAL_PREFIX, ".DS_Store", "._"
    if inner.is_file() or any(not file.name.startswith(ours) for file in inner.glob("*")):
        raise Blur3dError(f"{inner} holds something else than a checkpoint; name another folder")
    with locked(folder):
        if rig and (folder / RIG).exists() and not overwrite and read_text(folder / RIG) != rig:
            raise in_the_way(folder / RIG, "holds another calibration")
        files = {file for view in training for kind in view.files for file in kind}
        with progress("Checking the capture", len(files), show=show) as advance:
            digests = {}
            for file in files:
                digests[file] = sha256(file)
                advance()
        keys, dated = (_keys(capture, training, options, mark) for mark in (digests.get, _date))
        states: list[tuple[Scene | None, int, bool]] = [(None, 0, False)]
        for each in (each for each in (folder, inner) if (each / storage.INDEX).exists()):
            with suppress(*[Blur3dError] * overwrite):
                parts, fit = storage.load_fit(each)
                scene = Scene.of(parts)
                same = {name for name in keys if fit.get(name) in (keys[name], dated[name])}
                if "moving" not in same and not overwrite:
                    raise in_the_way(each, "holds a fit of another capture, or with other options")
                stages = fit.get("stages", 1)
                if fit["format"] == 1 and (each == inner or same == {"static"}):
                    scene, stages = _with_occluders(scene), _STAGES_OF_FORMAT_1.get(stages, stages)
                if same == {"static"}:
                    states.append((scene, 1, False))
                elif same and not (overwrite and each == folder):
                    states.append((scene, stages, "small_balls" not in fit))
        for each in folder, inner:
            remove_partials(each)
        yield FitCheckpoint(folder, keys, *max(states, key=lambda state: state[1]), rig)


def _with_occluders(scene: Scene) -> Scene:
    """Format 1 stored none, since its whole static field hid what moves."""
    views = {name: scene.world.normalised(scene.cameras[name]) for name in scene.training_cameras}
    rendered = (
        (name, scene.backdrop.render(view)[1].half().numpy()) for name, view in views.items()
    )
    return replace(scene, occluders=dict(rendered))


def _keys(
    capture: Capture, training: Sequence[View], options: FitOptions, mark: Callable[[Path], object]
) -> Keys:
    """What the static field depends on, and what the moving parts depend on besides."""
    cameras = [
        (v.name, astuple(v.camera), v.width, v.height, v.world_from_camera.tolist())
        for v in capture.views
    ]
    footage = [
        (view.name, repr(view.lens), *(list(map(mark, files)) for files in view.files))
        for view in training
    ]
    clocks = [
        (v.instants, v.readout, v.exposure)
        for v in training
        if v.exposure or any(v.readout) or v.frame_numbers != capture.frame_numbers
    ]
    frames = repr(capture.frame_numbers), capture.fps
    static = cameras, [*footage, *clocks], *frames, options.seed, float(options.effort)
    moving = static, options.blur, sorted(options.without), *options.subjects
    return {"static": _digest(static), "moving": _digest(moving)}


def _date(file: Path) -> tuple[str, int, int]:
    """How the fits of blur3d 0.2 knew a file."""
    return file.name, (status := file.stat()).st_size, status.st_mtime_ns


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, default=np.ndarray.tolist).encode()).hexdigest()[:16]
