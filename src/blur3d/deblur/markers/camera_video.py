"""Between a camera's own video, as it was recorded, and the scene's pixels and time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float

from blur3d.deblur.capture.lens import Lens
from blur3d.deblur.scene.recording import Recording
from blur3d.deblur.scene.scene import Scene
from blur3d.deblur.viewpoint import Viewpoint

Pixels = Float[np.ndarray, "n 2"]


@dataclass(frozen=True, eq=False)
class CameraVideo:
    scene: Scene
    name: str

    @cached_property
    def view(self) -> Viewpoint:
        return self.scene.camera(self.name)

    @cached_property
    def recording(self) -> Recording:
        """A scene that remembers none is taken to have been filmed as it was fitted."""
        view, frames = self.view, np.array(self.scene.frames)
        lens = Lens(view.camera, view.width, view.height)
        as_fitted = Recording(lens, (), frames, np.arange(len(frames)))
        return self.scene.recordings.get(self.name, as_fitted)

    def fitted(self, recorded: Pixels) -> Pixels:
        """The view's pixels for the video's."""
        straight = self.recording.lens.straightened(recorded)
        return self.view.camera.project(np.c_[straight, np.ones(len(straight))])

    def recorded(self, places: Float[np.ndarray, "n 3"]) -> Pixels:
        """The video's pixels for places in the scene. NaN outside the picture."""
        lens, rays = self.recording.lens, (places - self.view.position) @ self.view.rotation
        is_seen = self.view.look_up(places)[2]
        rays[~is_seen] = 0, 0, 1
        if lens.distortion:
            rays = np.c_[lens.distortion.apply(rays), np.ones(len(rays))]
        return np.where(is_seen[:, None], lens.camera.project(rays), np.nan)

    def counts(self, frames: Float[np.ndarray, " n"], fitted: Pixels) -> Float[np.ndarray, " n"]:
        """When the video's frames exposed these pixels of the view, in the fit's own frames."""
        counts = np.interp(frames, self.recording.numbers, self.recording.instants)
        if self.name not in self.scene.training_cameras:
            return counts
        camera, movers = self.scene.training_cameras.index(self.name), self.scene.movers
        offsets = fitted - (np.array([self.view.width, self.view.height]) - 1) / 2
        return counts + offsets @ movers.readouts[camera].numpy() - movers.delays[camera].item()
