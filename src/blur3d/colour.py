"""The sRGB transfer curve, for NumPy arrays and (differentiably) for tensors."""

from typing import Any, TypeVar

Values = TypeVar("Values", bound=Any)

_ENCODED_KNEE = 0.04045
_LINEAR_KNEE = _ENCODED_KNEE / 12.92


def to_linear(encoded: Values) -> Values:
    """Linear light from sRGB values in 0..1."""
    curve = ((encoded.clip(min=_ENCODED_KNEE) + 0.055) / 1.055) ** 2.4
    return curve * (encoded > _ENCODED_KNEE) + encoded / 12.92 * (encoded <= _ENCODED_KNEE)


def to_srgb(linear: Values) -> Values:
    """sRGB values from linear light in 0..1."""
    curve = 1.055 * linear.clip(min=_LINEAR_KNEE) ** (1 / 2.4) - 0.055
    return curve * (linear > _LINEAR_KNEE) + linear * 12.92 * (linear <= _LINEAR_KNEE)
