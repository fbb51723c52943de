"""A scene as the guide of `restore`, for one of the videos that it was fitted to."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import torch

from blur3d.deblur.model.cameras import CameraBatch
from blur3d.deblur.model.picture import BLUR_KEYS, MOST_TAPS, far_limit
from blur3d.deblur.rendering.loss import SRGB_LIGHT
from blur3d.deblur.scene.scene import Scene
from blur3d.deblur.scene.storage import identity
from blur3d.errors import Blur3dError
from blur3d.io.video import StoredFrame, VideoInfo, probe_video, read_stored
from blur3d.restore.guide import GuideLayers

_MAP_STEP_PX = 8
_TRIED_FRAMES = 12
_ASIDE_PX = 4
"""Twice what a camera may be off by, in a fit that serves several."""
_NOISE_TONE = 0.02
_TIE = 1.1
"""Errors within this ratio are alike, as those of neighbouring frames are if nothing moves."""


@dataclass(frozen=True)
class SceneGuide:
    folder: Path = field(repr=False)
    scene_identity: str
    camera: str

    @classmethod
    def of(cls, folder: Path | str, video: Path | str) -> "SceneGuide":
        """The camera is the one whose part of the scene shows what the video shows."""
        scene, info = Scene.load(folder), probe_video(Path(video))
        for name in _likely_cameras(scene, info):
            guide = cls(Path(folder).absolute(), identity(scene), name)
            vars(guide)["_scene"] = scene
            if guide._explains(info):
                return guide
        raise Blur3dError(
            f"the scene {folder} was not fitted to the take in {video}, at its size and from its "
            "first frame; fit one to this video, or leave --scene out"
        )

    def __reduce__(self) -> tuple[type, tuple[Path, str, str]]:
        return SceneGuide, (self.folder, self.scene_identity, self.camera)

    def opinion(self, number: int) -> GuideLayers | None:
        scene, recording = self._scene, self._scene.recordings[self.camera]
        movers, index = scene.movers, scene.training_cameras.index(self.camera)
        if not (rows := np.flatnonzero(recording.numbers == number)).size:
            return None
        time = float(recording.instants[rows[0]] - movers.delays[index])
        if not (bodies := [body for body in movers.bodies if round(time) in body.frames]):
            return None
        view, readout = scene.world.normalised(scene.cameras[self.camera]), movers.readouts[index]
        middle = -readout @ torch.tensor([view.camera.cx, view.camera.cy]).float()
        far = far_limit(scene.occluders[self.camera])
        layers = [SRGB_LIGHT[scene.plates[self.camera]]]
        for shutter, taps in (
            (movers.blur.shutter.item() * float(movers.exposures[index]), MOST_TAPS),
            (0, 1),
        ):
            batch = replace(
                CameraBatch.of(view, time, shutter),
                readouts=torch.cat([readout, middle[None]])[None],
            )
            (drawn,) = batch.render(bodies, [far], movers.blur, taps, BLUR_KEYS).layers
            layers.append(drawn.numpy() * np.append(scene.gains[index], np.float32(1)))
        for layer in layers:
            layer[..., :3] *= recording.white
        return GuideLayers(*(_read(layer, self._map).clip(min=0) for layer in layers))

    def _explains(self, info: VideoInfo) -> bool:
        """Whether the fitted subjects are in the video, just where and when the scene has them.

        The fit moved them until they matched best, however well that is. So in its own take they
        beat the bare plate and a place a few pixels aside, and do no worse than a frame away.
        """
        fitted = self._scene.recordings[self.camera].numbers
        numbers = np.random.default_rng(0).permutation(fitted[fitted < info.frame_count]).tolist()
        opinions = ((number, self.opinion(number)) for number in numbers)
        tried = (self._errors(info, n, o) for n, o in opinions if o and o.blurred[..., 3].any())
        if not (errors := list(islice(tried, _TRIED_FRAMES))):
            return bool(numbers)  # It would draw nothing.
        own, bare, before, after, *aside = np.sum(errors, axis=0)
        return bool(_TIE * own <= min(bare, *aside) and own <= _TIE * min(before, after))

    def _errors(self, info: VideoInfo, number: int, opinion: GuideLayers) -> list[float]:
        """Over the subjects: the error as fitted, of the plate, and in other frames and places."""
        plate, blurred = opinion.plate, opinion.blurred
        cover, white = blurred[..., 3:].clip(0, 1), self._scene.recordings[self.camera].white
        fitted, bare = np.sqrt([blurred[..., :3] + (1 - cover) * plate, plate])
        near = np.clip([number - 1, number, number + 1], 0, info.frame_count - 1).tolist()
        before, own, after = (_tones(f, plate.shape, white) for f in read_stored(info, near))
        others = before, after, *_aside(own)
        pairs = [(own, fitted), (own, bare), *((seen, fitted) for seen in others)]
        return [float((cover * (seen - drawn) ** 2).sum()) for seen, drawn in pairs]

    @cached_property
    def _scene(self) -> Scene:
        return Scene.load(self.folder)

    @cached_property
    def _map(self) -> np.ndarray:
        return _undistorted(self._scene, self.camera)


def _likely_cameras(scene: Scene, info: VideoInfo) -> list[str]:
    """Those of the video's size whose plates are most like it, best first."""
    frame, errors = next(read_stored(info)), {}
    for name in (name for name in scene.plates if name in scene.recordings):
        recording, plate = scene.recordings[name], SRGB_LIGHT[scene.plates[name]]
        if (recording.lens.width, recording.lens.height) == (info.width, info.height):
            seen = _tones(frame, plate.shape, recording.white)
            drawn = np.sqrt(recording.white * _read(plate, _undistorted(scene, name)).clip(min=0))
            error, *aside = (np.median(np.abs(each - drawn)) for each in (seen, *_aside(seen)))
            # Seen from the same place, it fits best unshifted, or as well if it is a plain wall.
            if error <= min(aside) * (_TIE if error < _NOISE_TONE else 1 / _TIE):
                errors[name] = error
    best = min(errors.values(), default=0)
    return sorted((name for name in errors if errors[name] <= _TIE * best), key=errors.__getitem__)


def _aside(picture: np.ndarray) -> list[np.ndarray]:
    return [np.roll(picture, px, axis) for px in (-_ASIDE_PX, _ASIDE_PX) for axis in (0, 1)]


def _tones(frame: StoredFrame, shape: tuple[int, ...], white: float) -> np.ndarray:
    """The root of the light that the fit saw, in which errors count about as the eye's do."""
    light = white * SRGB_LIGHT[frame.shown(white)]
    return np.sqrt(cv2.resize(light, shape[1::-1], interpolation=cv2.INTER_AREA))


def _undistorted(scene: Scene, camera: str) -> np.ndarray:
    """For each pixel of the video, at the scene's size, where it lies without distortion."""
    view = scene.cameras[camera]
    lens = scene.recordings[camera].lens.resized(view.width, view.height)
    sides = (range(0, side + _MAP_STEP_PX, _MAP_STEP_PX) for side in (view.width, view.height))
    nodes, pixels = np.dstack(np.meshgrid(*sides)), view.pixels().astype(np.float32)
    flat = lens.straightened(nodes.reshape(-1, 2).astype(float))
    shifts = lens.camera.project(np.c_[flat, np.ones(len(flat))]).reshape(nodes.shape) - nodes
    return pixels + _read(shifts.astype(np.float32), pixels / _MAP_STEP_PX)


def _read(picture: np.ndarray, places: np.ndarray) -> np.ndarray:
    x, y = cv2.split(places)
    return cv2.remap(picture, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
