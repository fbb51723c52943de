"""From scenes to what the network is shown, and what it should answer."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from blur3d.restore.network.training.scenes.compositor import Compositor, Seen
from blur3d.restore.network.training.scenes.exposure import FRAMES, spaced
from blur3d.restore.network.training.scenes.scene import TrainingScene
from blur3d.restore.network.training.scenes.textures import Photograph

_STILL_STREAK = 1.5
"""Under about this many pixels of streak, the sharp frame keeps the recording's grain."""


class Clips(NamedTuple):
    """Three recorded frames of each scene and the middle one sharp, in sRGB."""

    before: Float[Tensor, "batch 3 size size"]
    now: Float[Tensor, "batch 3 size size"]
    after: Float[Tensor, "batch 3 size size"]
    sharp: Float[Tensor, "batch 3 size size"]
    flow: Float[Tensor, "batch 8 size/4 size/4"]
    """The true one, laid out as the network's last. To a missing neighbour it is 0."""


def render(scenes: Iterable[TrainingScene], photographs: Sequence[Photograph], size: int) -> Clips:
    """`size` is a multiple of 32. The work is done on the photographs' device."""
    clips = [_clip(scene, photographs, size) for scene in scenes]
    return Clips(*map(torch.stack, zip(*clips, strict=True)))


def _clip(scene: TrainingScene, photographs: Sequence[Photograph], size: int) -> tuple[Tensor, ...]:
    compositor, shutter = Compositor(scene, photographs, size), scene.shutter
    exposed = [_exposed(compositor, frame) for frame in FRAMES]
    clean = torch.stack([scene.response.colours(seen[:3]) for seen in exposed])
    frames = dict(zip(FRAMES, scene.recording.apply(clean), strict=True))

    instants = shutter.wanted * spaced(compositor.instants(0, shutter.wanted))
    sharp = scene.response.colours(compositor.mean(0, instants)[:3])
    # What does not move keeps its noise and its blocks: the network learns to undo blur alone.
    stillness = torch.exp(-exposed[1][3] / _STILL_STREAK)
    sharp = (sharp + stillness * (frames[0] - clean[1])).clip(0, 1)

    half = shutter.exposures[0] / 2
    before, after = (0 if frame in scene.missing else frame for frame in (-1, 1))
    flows = compositor.flows([(before, 0), (after, 0), (0, -half), (0, half)])
    stand_in = render([scene.foreign], photographs, size).now[0] if scene.foreign else frames[0]
    frames |= dict.fromkeys(scene.missing, stand_in)
    return *frames.values(), sharp, flows.flatten(0, 1)


def _exposed(compositor: Compositor, frame: int) -> Seen:
    shutter = compositor.scene.shutter
    count = compositor.instants(frame, shutter.exposures[frame])
    return compositor.mean(frame, shutter.offsets(frame, count))
