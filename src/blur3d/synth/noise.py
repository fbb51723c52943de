"""Sensor noise. Averaging removes the sharp image's own, and a real blurred photograph has it."""

from dataclasses import dataclass

import numpy as np

from blur3d.colour import to_linear, to_srgb
from blur3d.errors import Blur3dError
from blur3d.values import Array, is_tensor, library


@dataclass(frozen=True)
class Noise:
    """Gaussian noise of variance `shot`·x + `read`² on linear light x in 0..1.

    The defaults are ours: about two 8-bit levels at mid-grey, as a phone gives in daylight.
    """

    shot: float = 2e-4
    read: float = 1e-3
    seed: int | None = None

    def __post_init__(self) -> None:
        if not all(np.ndim(level) == 0 and 0 <= level < np.inf for level in (self.shot, self.read)):
            raise Blur3dError(
                f"each noise level is one number, 0 or more, not {self.shot} and {self.read}"
            )

    def add_to(self, values: Array, srgb: bool) -> Array:
        """The noisy copy of floats that are sRGB in 0..1, or else linear."""
        rng = np.random.default_rng(self.seed)
        if is_tensor(values):
            torch = library(values)
            generator = torch.Generator(values.device).manual_seed(int(rng.integers(2**63)))
            normal = torch.randn(values.shape, generator=generator, device=values.device)
        else:
            normal = rng.standard_normal(values.shape, np.float32)
        light = to_linear(values) if srgb else values
        light = light + normal * (self.shot * light.clip(min=0) + self.read**2 + 1e-20) ** 0.5
        return to_srgb(light.clip(0, 1)) if srgb else light
