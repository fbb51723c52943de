"""Which form of a kernel runs, and on how many threads."""

from typing import Any

from torch import Tensor

from blur3d.threads import cores

MOST_LANES = 8
"""Each lane holds a gradient as large as the grid."""


def compiled(tensor: Tensor) -> bool:
    """Tensors on the CPU go to the Numba kernels, all others to their PyTorch twins."""
    return tensor.device.type == "cpu"


def lanes() -> int:
    return min(cores(), MOST_LANES)


def shares(count: int, parts: int) -> list[slice]:
    """Cuts range(count) into even parts.

    >>> shares(5, 2)
    [slice(0, 2, None), slice(2, 5, None)]
    """
    return [slice(count * part // parts, count * (part + 1) // parts) for part in range(parts)]


def arrays(*tensors: Tensor) -> tuple[Any, ...]:
    return tuple(tensor.detach().contiguous().numpy() for tensor in tensors)
