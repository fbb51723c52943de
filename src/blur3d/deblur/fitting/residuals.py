"""What lies behind the bodies in a batch, and how much of the footage they explain."""

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from blur3d.deblur.fitting.batches import Batch, Evidence, Windows
from blur3d.deblur.fitting.bench import ROUND_FRAMES
from blur3d.deblur.model.blur import Taps
from blur3d.deblur.model.light import Shadows, shadow_instants
from blur3d.deblur.model.losses import perceived
from blur3d.deblur.model.movers import Movers


class ShadedPlates:
    """The plates under the bodies' shadows at some times, blurred as the bodies are."""

    def __init__(self, movers: Movers, times: np.ndarray):
        self.movers = movers
        self.shadows = Shadows(movers.bodies, movers.lamps, movers.delays.new_tensor(times), 40)

    @torch.no_grad()
    def behind(self, batch: Batch, rows: np.ndarray) -> Float[Tensor, "group pixel 3"]:
        """`rows` says which of the times each group shows."""
        times = batch.frames - self.movers.delays[batch.cameras]
        instants = shadow_instants(times, self.movers.blur.shutter)
        chosen = torch.as_tensor(rows, device=times.device)
        return self.shadows.dim(batch.plate, batch.sight.surface(), chosen, instants)


@torch.no_grad()
def frame_errors(evidence: Evidence, movers: Movers, index: int) -> Float[np.ndarray, "2 frame"]:
    """The squared error around one body in each of its frames: with it, and without it."""
    body, rng = movers.bodies[index], np.random.default_rng(0)
    others = [other for other in movers.bodies if other is not body]
    frames = body.motion.frames
    errors = np.zeros((2, len(frames)))
    for times in np.array_split(frames, -(-len(frames) // ROUND_FRAMES)):
        windows = Windows(evidence, [body], times, movers.delays, movers.blur.shutter.item())
        if not len(windows):
            continue
        batch = windows.batch(np.arange(len(windows)), 96, rng)
        static = ShadedPlates(movers, times).behind(batch, windows.rows)
        when = batch.frames - movers.delays[batch.cameras]
        for row, bodies in zip(errors, (movers.bodies, others), strict=True):
            light = static
            if bodies:
                light = movers.blur(bodies, batch.sight, when, Taps(9)).over(static)
            error = (perceived(light) - perceived(batch.observed)).square().sum(dim=-1)
            np.add.at(row, times[windows.rows] - frames[0], (error * batch.valid).sum(1).numpy())
    return errors
