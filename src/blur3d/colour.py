"""Transfer curves: sRGB for arrays and (differentiably) tensors, and video's for large frames."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np

Values = TypeVar("Values", bound=Any)

_ENCODED_KNEE = 0.04045
_LINEAR_KNEE = _ENCODED_KNEE / 12.92


def to_linear(encoded: Values, power: Callable = pow) -> Values:
    """Linear light from sRGB values in 0..1."""
    curve = power((encoded.clip(min=_ENCODED_KNEE) + 0.055) / 1.055, 2.4)
    return curve * (encoded > _ENCODED_KNEE) + encoded / 12.92 * (encoded <= _ENCODED_KNEE)


def to_srgb(linear: Values, power: Callable = pow) -> Values:
    """sRGB values from linear light in 0..1."""
    curve = 1.055 * power(linear.clip(min=_LINEAR_KNEE), 1 / 2.4) - 0.055
    return curve * (linear > _LINEAR_KNEE) + linear * 12.92 * (linear <= _LINEAR_KNEE)


SRGB_FROM_BT2020 = np.array(
    [[1.6605, -0.5876, -0.0729], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1188]], np.float32
)
"""For linear light (ITU-R BT.2407)."""

_BLOCK = 1 << 15
"""Values worked on at once, so that a formula's steps stay in cache."""
_Formula = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Curve:
    """Coded values in 0..1 against float32 light. Both directions clip what is out of range.

    >>> HLG.to_linear(np.array([0.75, 1])).round(2).tolist() == [1, np.float32(3.77)]
    True
    """

    name: str
    peak: float
    """The light of the highest code. Diffuse white is 1 (ITU-R BT.2408)."""
    _decode: _Formula = field(repr=False, compare=False)
    _encode: _Formula = field(repr=False, compare=False)

    def to_linear(self, coded: np.ndarray) -> np.ndarray:
        return _in_blocks(self._decode, coded, 1)

    def from_linear(self, light: np.ndarray) -> np.ndarray:
        return _in_blocks(self._encode, light, self.peak)


def _in_blocks(formula: _Formula, values: np.ndarray, most: float) -> np.ndarray:
    flat = np.asarray(values, np.float32).reshape(-1)
    result = np.empty_like(flat)
    for start in range(0, len(flat), _BLOCK):
        result[start : start + _BLOCK] = formula(flat[start : start + _BLOCK].clip(0, most))
    return result.reshape(np.shape(values))


def _power(base: np.ndarray, exponent: float) -> np.ndarray:
    """NumPy has vector code for exp and log on more processors than for powers."""
    return np.exp(exponent * np.log(np.maximum(base, 1e-30)))


# ITU-R BT.2100. HLG's light is the scene's, in twelfths of the peak.
_A, _B, _C, _HLG_WHITE = 0.17883277, 0.28466892, 0.55991073, 3.17955072
_M1, _M2, _C2, _C3 = 2610 / 16384, 2523 / 32, 2413 / 128, 2392 / 128
_C1, _PQ_PEAK = _C3 - _C2 + 1, 10_000 / 203


def _hlg_decode(coded: np.ndarray) -> np.ndarray:
    return np.where(coded > 0.5, np.exp((coded - _C) / _A) + _B, 4 * coded**2) / _HLG_WHITE


def _hlg_encode(light: np.ndarray) -> np.ndarray:
    scene = light * _HLG_WHITE
    return np.where(scene > 1, _A * np.log(np.maximum(scene, 1) - _B) + _C, np.sqrt(scene) / 2)


def _pq_decode(coded: np.ndarray) -> np.ndarray:
    root = _power(coded, 1 / _M2)
    return _PQ_PEAK * _power(np.maximum(root - _C1, 1e-5) / (_C2 - _C3 * root), 1 / _M1)


def _pq_encode(light: np.ndarray) -> np.ndarray:
    root = _power(light / _PQ_PEAK, _M1)
    return _power((_C1 + _C2 * root) / (1 + _C3 * root), _M2)


SRGB = Curve("sRGB", 1.0, partial(to_linear, power=_power), partial(to_srgb, power=_power))
HLG = Curve("HLG", 12 / _HLG_WHITE, _hlg_decode, _hlg_encode)
PQ = Curve("PQ", _PQ_PEAK, _pq_decode, _pq_encode)
