"""All that moves in a scene."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from blur3d.deblur.model.blur import Blur
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.light import Lamp


@dataclass(frozen=True, eq=False)
class Movers:
    blur: Blur
    delays: Float[Tensor, " camera"]
    """Of the training cameras: a camera's frame f shows the time f − delay."""
    bodies: tuple[Body, ...] = ()
    lamps: tuple[Lamp, ...] = ()
    remainders: tuple[Body, ...] = ()
    """What moved and fitted no body, as it was recorded. Each lasts one frame."""

    @property
    def frames(self) -> np.ndarray:
        """Those that hold a body."""
        return np.unique([frame for body in self.bodies for frame in body.motion.frames])

    def to(self, device: torch.device) -> "Movers":
        """A copy whose motion, blur and delays can be trained without changing this one's."""
        blur = type(self.blur)()
        blur.load_state_dict(self.blur.state_dict())
        return replace(
            self,
            blur=blur.to(device),
            delays=self.delays.detach().to(device, copy=True),
            bodies=tuple(body.to(device) for body in self.bodies),
            lamps=tuple(lamp.to(device) for lamp in self.lamps),
        )
