"""Turning the capture's axes to those of a format in which y is up."""

from typing import Literal

import numpy as np
from jaxtyping import Float

Axis = Literal["x", "y", "z", "-x", "-y", "-z"]
_AXES: tuple[Axis, ...] = "x", "y", "z", "-x", "-y", "-z"


def nearest_axis(direction: Float[np.ndarray, " 3"]) -> Axis:
    return _AXES[np.append(direction, -direction).argmax()]


def upright_axes(up: Axis) -> tuple[Axis, Axis, Axis]:
    """The capture's axes that become X, Y and Z. A z-up capture is turned as Pose2Sim turns it.

    >>> upright_axes("z"), upright_axes("y"), upright_axes("-y")
    (('y', 'z', 'x'), ('x', 'y', 'z'), ('x', '-y', '-z'))
    """
    sign, index = divmod(_AXES.index(up), 3)
    return _AXES[(index - 1) % 3], up, _AXES[3 * sign + (index + 1) % 3]


def vector_of(axis: Axis) -> Float[np.ndarray, " 3"]:
    return np.vstack([np.eye(3), -np.eye(3)])[_AXES.index(axis)]
