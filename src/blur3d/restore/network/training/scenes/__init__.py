"""Training clips: cut-outs of photographs move over a photograph, filmed through an exposure.

`draw_scene` draws a few hundred numbers with NumPy. `render` turns them into frames, on the device
that holds the photographs. Times are in frames from the middle of the middle exposure. Lengths are
in the pixels of a scene that is `SIDE` across, from its centre, whatever size it is rendered at.
"""

from blur3d.restore.network.training.scenes.rendering import Clips, render
from blur3d.restore.network.training.scenes.sampler import Sampler
from blur3d.restore.network.training.scenes.scene import SceneConfig, TrainingScene, draw_scene

__all__ = ["Clips", "Sampler", "SceneConfig", "TrainingScene", "draw_scene", "render"]
