"""What the cameras really filmed, from a capture that may have moved since the fit."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path

import numpy as np

from blur3d.deblur.capture import load_capture
from blur3d.deblur.capture.lens import Rectifier
from blur3d.deblur.capture.load import has_poses
from blur3d.deblur.scene.recording import Recording
from blur3d.deblur.scene.scene import Scene
from blur3d.errors import Blur3dError
from blur3d.io.video import Frame

_UP, _DOWN, _MOST_FOLDERS = 2, 3, 3000
"""A moved capture is looked for so many levels above the scene, and below those."""


@dataclass(frozen=True)
class Take:
    """One recorded frame."""

    camera: str
    index: int
    number: int
    time: float


class CaptureFrames:
    def __init__(self, scene: Scene, folder: Path, recordings: dict[str, Recording]):
        self._scene, self.folder, self.recordings = scene, folder, recordings
        self.frame = lru_cache(16)(self._frame)
        self._rectifier = lru_cache(4)(self._new_rectifier)

    @classmethod
    def find(cls, scene: Scene, given: Path | None = None) -> "CaptureFrames | None":
        for folder in [given] if given else _places(scene):
            with suppress(OSError, Blur3dError):
                if recordings := _recordings_in(folder, scene):
                    return cls(scene, folder, recordings)
        if given:
            raise Blur3dError(f"{given} does not hold the videos of this scene; name their folder")
        return None

    def take(self, camera: str, time: float) -> Take:
        """The camera's frame that is nearest to a time."""
        scene, recording = self._scene, self.recordings[camera]
        times = scene.clock.seconds(recording.instants) - scene.delays.get(camera, 0)
        index, half = int(np.abs(times - time).argmin()), 0.5 / scene.fps
        shown = np.clip(times[index], scene.times[0] - half, scene.times[-1] + half)
        return Take(camera, index, int(recording.numbers[index]), float(shown))

    def _frame(self, take: Take) -> Frame:
        """Undistorted, as the fit saw it."""
        return self._rectifier(take.camera)(
            self.recordings[take.camera].read(self.folder, take.index)
        )

    def _new_rectifier(self, camera: str) -> Rectifier:
        view = self._scene.cameras[camera]
        return Rectifier(self.recordings[camera].lens.resized(view.width, view.height))


def _recordings_in(folder: Path, scene: Scene) -> dict[str, Recording]:
    """Empty if the folder is not the capture. A scene of format 1 knows only its poses."""
    if scene.recordings:
        return scene.recordings if all(r.is_in(folder) for r in scene.recordings.values()) else {}
    if not (folder.is_dir() and has_poses(folder)):
        return {}
    capture = load_capture(folder, slice(scene.frames.start, scene.frames.stop, scene.frames.step))
    views = [capture.view(name) for name in scene.cameras]
    is_same = all(
        np.allclose(view.world_from_camera, scene.cameras[view.name].world_from_camera)
        for view in views
    )
    return {view.name: Recording.of(view, capture.path) for view in views if is_same}


def _places(scene: Scene) -> Iterator[Path]:
    """Where it was, then the folders around the scene and around that place, nearest first.

    A scene of format 1 cannot tell two takes of one rig apart, so it asks for the old name too.
    """
    if scene.capture:
        yield scene.capture
    starts = [*(scene.files[0].parents[: _UP + 1] if scene.files else ())]
    starts += [scene.capture.parent] if scene.capture else []
    for start in dict.fromkeys(starts):
        for folder in islice(_below(start), _MOST_FOLDERS):
            if scene.recordings or (scene.capture and folder.name == scene.capture.name):
                yield folder


def _below(start: Path) -> Iterator[Path]:
    waiting = deque([(start, 0)])
    while waiting:
        folder, depth = waiting.popleft()
        yield folder
        if depth < _DOWN and folder.parent != folder:
            with suppress(OSError), os.scandir(folder) as entries:
                names = sorted(e.name for e in islice(entries, _MOST_FOLDERS) if e.is_dir())
                waiting += [(folder / name, depth + 1) for name in names if name[0] != "."]
