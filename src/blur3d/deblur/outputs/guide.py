"""A scene as the guide of `restore`, for one of the videos that it was fitted to."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import torch

from blur3d.deblur.kernels.compare import LIGHT
from blur3d.deblur.model.filming import Takes
from blur3d.deblur.model.picture import SLACK
from blur3d.deblur.scene.scene import Scene
from blur3d.deblur.scene.storage import identity
from blur3d.errors import Blur3dError
from blur3d.io.video import probe_video
from blur3d.restore.guide import Opinion

_TAPS, _KEYS = 32, 7
_MAP_STEP_PX = 8


@dataclass(frozen=True)
class SceneGuide:
    folder: Path = field(repr=False)
    scene_identity: str
    camera: str

    @classmethod
    def of(cls, folder: Path | str, video: Path | str) -> "SceneGuide":
        """The camera is the one whose video had this name and size."""
        scene, video = Scene.load(folder), Path(video)
        info, fitted = probe_video(video), {}
        for name in (name for name in scene.plates if name in scene.recordings):
            lens, parts = scene.recordings[name].lens, Path(scene.recordings[name].files[0]).parts
            if (lens.width, lens.height) == (info.width, info.height):
                pairs = zip(parts[::-1], video.resolve().parts[::-1], strict=False)
                fitted[name] = np.cumprod([a == b for a, b in pairs]).sum()
        if not any(fitted.values()):
            raise Blur3dError(
                f"the scene {folder} was not fitted to a video of the name and size of {video}; "
                "fit one with this camera, or leave --scene out"
            )
        return cls(Path(folder).absolute(), identity(scene), max(fitted, key=fitted.__getitem__))

    def __reduce__(self) -> tuple[type, tuple[Path, str, str]]:
        return SceneGuide, (self.folder, self.scene_identity, self.camera)

    def opinion(self, number: int) -> Opinion | None:
        scene, recording = self._scene, self._scene.recordings[self.camera]
        movers, index = scene.movers, scene.training_cameras.index(self.camera)
        if not (rows := np.flatnonzero(recording.numbers == number)).size:
            return None
        time = float(recording.instants[rows[0]] - movers.delays[index])
        if not (bodies := [body for body in movers.bodies if round(time) in body.frames]):
            return None
        view, readout = scene.world.normalised(scene.cameras[self.camera]), movers.readouts[index]
        middle = -readout @ torch.tensor([view.camera.cx, view.camera.cy]).float()
        far = SLACK / scene.occluders[self.camera].astype(np.float32).clip(min=1e-6)
        layers = [LIGHT[scene.plates[self.camera]]]
        for shutter, taps in (
            (movers.blur.shutter.item() * float(movers.exposures[index]), _TAPS),
            (0, 1),
        ):
            takes = replace(
                Takes.of(view, time, shutter), readouts=torch.cat([readout, middle[None]])[None]
            )
            layer = takes.draw(bodies, movers.blur, [far], taps, _KEYS)[0].layer
            layers.append(
                layer[: view.height, : view.width] * np.append(scene.gains[index], np.float32(1))
            )
        for layer in layers:
            layer[..., :3] *= recording.white
        return Opinion(*(_read(layer, self._map).clip(min=0) for layer in layers))

    @cached_property
    def _scene(self) -> Scene:
        return Scene.load(self.folder)

    @cached_property
    def _map(self) -> np.ndarray:
        """For each pixel of the video, at the scene's size, where it lies without distortion."""
        view = self._scene.cameras[self.camera]
        lens = self._scene.recordings[self.camera].lens.resized(view.width, view.height)
        sides = (range(0, side + _MAP_STEP_PX, _MAP_STEP_PX) for side in (view.width, view.height))
        nodes, pixels = np.dstack(np.meshgrid(*sides)), view.pixels().astype(np.float32)
        flat = lens.straightened(nodes.reshape(-1, 2).astype(float))
        shifts = lens.camera.project(np.c_[flat, np.ones(len(flat))]).reshape(nodes.shape) - nodes
        return pixels + _read(shifts.astype(np.float32), pixels / _MAP_STEP_PX)


def _read(picture: np.ndarray, places: np.ndarray) -> np.ndarray:
    x, y = cv2.split(places)
    return cv2.remap(picture, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
