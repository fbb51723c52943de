"""All that moves in a scene, and how the training cameras timed it."""

from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from blur3d.deblur.model.blur import BlurModel
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.light import Light


@dataclass(frozen=True, eq=False)
class Movers:
    blur: BlurModel
    delays: Float[Tensor, " camera"]
    """Beyond what the capture states: a camera's frame at the time t shows t − delay."""
    exposures: Float[Tensor, " camera"]
    """As multiples of `blur.shutter`."""
    readouts: Float[Tensor, "camera 2"]
    """By how many frames the exposure is later a pixel to the right, and a pixel down."""
    bodies: tuple[Body, ...] = ()
    lights: tuple[Light, ...] = ()
    scraps: tuple[Body, ...] = ()
    """Drawn like bodies, but their motion means nothing."""

    @classmethod
    def none(cls, blur: BlurModel, cameras: int) -> "Movers":
        return cls(blur, torch.zeros(cameras), torch.ones(cameras), torch.zeros(cameras, 2))

    @property
    def frames(self) -> np.ndarray:
        """Those that hold a body."""
        return np.unique([frame for body in self.bodies for frame in body.frames]).astype(int)

    def to(self, device: torch.device) -> "Movers":
        """A copy that can be trained without changing this one."""
        blur = deepcopy(self.blur)
        timing = self.delays, self.exposures, self.readouts
        delays, exposures, readouts = (part.detach().to(device, copy=True) for part in timing)
        bodies = tuple(body.to(device) for body in self.bodies)
        return Movers(
            blur.to(device), delays, exposures, readouts, bodies, self.lights, self.scraps
        )
