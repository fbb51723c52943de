"""Sensor noise. Averaging removes the sharp image's own, and a real blurred photograph has it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from blur3d.colour import to_linear, to_srgb
from blur3d.errors import Blur3dError
from blur3d.synth.cpu import grain
from blur3d.synth.exposure import Encoding
from blur3d.values import Array, from_unit, is_tensor, library, to_unit


@dataclass(frozen=True)
class Noise:
    """Gaussian noise of variance `shot`·x + `read`² on linear light x in 0..1.

    The defaults are ours: about two 8-bit levels at mid-grey, as a phone gives in daylight.
    """

    shot: float = 2e-4
    read: float = 1e-3
    seed: int | None = None

    def __post_init__(self) -> None:
        levels = np.asarray(self.shot), np.asarray(self.read)
        if not all(not n.ndim and n.dtype.kind in "iuf" and 0 <= n < np.inf for n in levels):
            raise Blur3dError(
                f"each noise level is one number, 0 or more, not {self.shot!r} and {self.read!r}"
            )

    @classmethod
    def of(cls, given: "Noise | Mapping[str, Any] | None") -> "Noise | None":
        """From itself or its options."""
        if isinstance(given, Mapping) and given.keys() <= {"shot", "read", "seed"}:
            return cls(**given)
        if not isinstance(given, Noise | None):
            raise Blur3dError(f"noise is a blur3d.Noise, not {given!r:.60}")
        return given

    def add_to(self, values: Array, srgb: bool) -> Array:
        """The noisy copy of floats that are sRGB in 0..1, or else linear."""
        rng = np.random.default_rng(self.seed)
        if is_tensor(values):
            torch = library(values)
            generator = torch.Generator(values.device).manual_seed(int(rng.integers(2**63)))
            normal = torch.randn(values.shape, generator=generator, device=values.device)
        else:
            normal = rng.standard_normal(values.shape, np.float32)
        return self._noisy(values, normal, srgb)

    def add_to_bytes(self, values: np.ndarray, srgb: bool) -> np.ndarray:
        """The noisy copy of uint8 values."""
        self.add_in_place(noisy := values.copy(), Encoding(255, srgb, False))
        return noisy

    def add_in_place(self, values: np.ndarray, encoding: Encoding) -> None:
        """Several times faster than `add_to`: a few random bits pick a quantile from a table."""
        own, bits = np.ascontiguousarray(values), np.random.PCG64(self.seed)
        if own.dtype == np.uint8:
            grain.add_to_bytes(own.reshape(-1), bits, _table(self.shot, self.read, encoding.srgb))
        else:
            grain.add_to_floats(own.reshape(-1), bits, self.shot, self.read, encoding)
        if own is not values:
            values[:] = own

    def _noisy(self, values: Array, normal: Array, srgb: bool) -> Array:
        light = to_linear(values) if srgb else values
        light = light + normal * (self.shot * light.clip(min=0) + self.read**2 + 1e-20) ** 0.5
        return to_srgb(light.clip(0, 1)) if srgb else light


@lru_cache(maxsize=8)
def _table(shot: float, read: float, srgb: bool) -> np.ndarray:
    values = np.arange(256, dtype=np.uint8)[:, None]
    return from_unit(Noise(shot, read)._noisy(to_unit(values), grain.quantiles(256), srgb), values)
