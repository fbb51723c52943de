"""How well a network does on scenes that it does not train on."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from blur3d.progress import progress
from blur3d.restore.network.definition import DeblurNet
from blur3d.restore.network.training.loss import error_db, squared_endpoint_errors
from blur3d.restore.network.training.scenes import Sampler, draw_scene, render
from blur3d.restore.network.training.scenes.textures import Photograph
from blur3d.restore.network.training.settings import TrainingConfig

_FLOOR = 3e-5
"""45 dB. Without it, any change to a sharp frame would be an endless loss."""


@dataclass(frozen=True)
class ValidationScore:
    gain_db: float
    """The mean over the scenes of what the PSNR gains over the recording's."""
    worst_gain_db: float
    flow_error_px: float
    """The mean distance from the true moves."""

    def __str__(self) -> str:
        return (
            f"a gain of {self.gain_db:.2f} dB ({self.worst_gain_db:.2f} at worst), "
            f"with the motion off by {self.flow_error_px:.2f} px"
        )


@torch.no_grad()
def score(
    network: DeblurNet, photographs: Sequence[Photograph], settings: TrainingConfig, show: bool
) -> ValidationScore:
    """In float32. The scenes are the same for any seed."""
    gains, misses = torch.zeros(2, settings.held_out)
    with progress("Scoring held-out scenes", settings.held_out, show=show) as advance:
        for number in range(settings.held_out):
            scene = draw_scene(Sampler(number), settings.scenes, len(photographs))
            clips = render([scene], photographs, settings.size)
            sharp, flows = network(clips.before, clips.now, clips.after)
            before, after = (
                error_db(f, clips.sharp, _FLOOR) for f in (clips.now, sharp.clip(0, 1))
            )
            gains[number] = (before - after).item()
            misses[number] = squared_endpoint_errors(flows[-1], clips.flow).sqrt().mean().item()
            advance()
    return ValidationScore(gains.mean().item(), gains.min().item(), misses.mean().item())
