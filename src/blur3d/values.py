"""What NumPy arrays and tensors have in common, without importing PyTorch."""

import sys
from collections.abc import Callable
from functools import wraps
from types import ModuleType
from typing import Any, ParamSpec, TypeVar

import numpy as np

from blur3d.errors import Blur3dError

Array = Any
"""A NumPy array or a tensor."""

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_WHITES = {"uint8": 255, "uint16": 65535, "float16": 1, "bfloat16": 1, "float32": 1, "float64": 1}


def is_tensor(values: object) -> bool:
    return "torch" in sys.modules and isinstance(values, sys.modules["torch"].Tensor)


def uncompiled(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Keeps `torch.compile` out of a function: it cannot trace Numba or NumPy's generators."""

    @wraps(function)
    def call(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        if "torch._dynamo" in sys.modules:
            return sys.modules["torch"].compiler.disable(function)(*args, **kwargs)
        return function(*args, **kwargs)

    return call


def library(values: Array) -> ModuleType:
    """NumPy or PyTorch."""
    return sys.modules["torch"] if is_tensor(values) else np


def to_numpy(values: Array) -> np.ndarray:
    if not is_tensor(values):
        return np.asarray(values)
    return (values.float() if type_name(values) == "bfloat16" else values).numpy(force=True)


def beside(values: Array, other: Array) -> Array:
    """`values` in the library and on the device of `other`."""
    if not is_tensor(other):
        return to_numpy(values)
    if not is_tensor(values):
        values = library(other).from_numpy(np.array(values, order="C"))
    return values.to(other.device)


def type_name(values: Array) -> str:
    return str(values.dtype).removeprefix("torch.") if is_tensor(values) else values.dtype.name


def white(image: Array) -> int:
    """The value of full brightness."""
    if type_name(image) not in _WHITES:
        raise Blur3dError(f"an image is uint8, uint16 or floats in 0..1, not {type_name(image)}")
    return _WHITES[type_name(image)]


def to_unit(image: Array) -> Array:
    """Floats in 0..1, of at least 32 bits."""
    if type_name(image) in ("float32", "float64"):
        return image
    floats = image.float() if is_tensor(image) else image.astype(np.float32)
    return floats / white(image) if white(image) > 1 else floats


def from_unit(values: Array, like: Array) -> Array:
    """The inverse of `to_unit(like)`."""
    if white(like) > 1:
        values = (values.clip(0, 1) * white(like)).round()
    return values.to(like.dtype) if is_tensor(like) else values.astype(like.dtype, copy=False)


def size_of(image: Array) -> tuple[int, int]:
    """The height and width of an H×W or H×W×C array, or of a (…, C, H, W) tensor."""
    if not (is_tensor(image) or isinstance(image, np.ndarray)):
        raise Blur3dError(f"an image is a NumPy array or a tensor, not a {type(image).__name__}")
    if image.ndim < 2 or (image.ndim > 3 and not is_tensor(image)) or 0 in image.shape[-3:]:
        raise Blur3dError(
            "an image is an H×W or H×W×C array or a (…, C, H, W) tensor, "
            f"and this has shape {tuple(image.shape)}"
        )
    return tuple(image.shape[-2:] if is_tensor(image) else image.shape[:2])


def per_pixel(plane: Array, image: Array) -> Array:
    """An H×W map, ready to broadcast against the image."""
    plane = beside(plane, image)
    return plane[..., None] if image.ndim == 3 and not is_tensor(image) else plane
