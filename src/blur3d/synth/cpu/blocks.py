"""A picture's blocks, shared out among threads, and each thread's work space."""

import math
import os
import threading
from collections.abc import Callable
from functools import cache
from itertools import pairwise, product

import numpy as np

from blur3d.threads import cores, spread

BLOCK = 256  # Fixed, so that the result does not depend on the number of threads.

Span = tuple[int, int]
"""A block's start and length along one axis."""

_LINE = 16
"""Floats in a cache line."""
_MOST_KEPT = 1 << 23
"""Floats that a thread keeps between blocks: 32 MB."""


class _WorkSpace(threading.local):
    """Fresh memory costs a page fault for every 4 kB, a fifth of a small picture's time."""

    memory = np.empty(0, np.float32)
    used = 0


_space = _WorkSpace()


def over_blocks(
    work: Callable[[Span, Span], None],
    height: int,
    width: int,
    rim: int,
    side: int,
    threads: int | None,
) -> None:
    """Calls `work` with each block's rows and columns. With their rims, blocks are `side` long."""

    def run(block: tuple[Span, Span]) -> None:
        _space.used = 0
        work(*block)
        if len(_space.memory) < _space.used <= _MOST_KEPT:
            _space.memory = _fresh(min(2 * _space.used, _MOST_KEPT))

    # The bottom of a picture is usually its nearest and costliest part, so it starts first.
    blocks = product(_spans(height, rim, side)[::-1], _spans(width, rim, side))
    small = height * width <= 2 * BLOCK**2  # Threads would only queue for Python.
    spread(run, blocks, 1 if small else threads or _cores(os.getpid()))


def aligned(*shape: int) -> np.ndarray:
    """An empty float32 array that starts on a cache line, and lasts until its block is done."""
    start, size = _space.used, math.prod(shape)
    _space.used += (size // _LINE + 1) * _LINE
    memory = _space.memory[start:] if _space.used <= len(_space.memory) else _fresh(size)
    return memory[:size].reshape(shape)


def rows_of(image: np.ndarray) -> np.ndarray:
    """(height, width · channels), and read-only, or else Numba compiles for both kinds."""
    rows = np.ascontiguousarray(image).reshape(len(image), -1)
    rows.flags.writeable = False
    return rows


def _spans(size: int, rim: int, side: int) -> list[Span]:
    """A sliver at the end joins the block before."""
    starts = range(0, max(size - side // 4, 1), side - 2 * rim)
    return [(start, stop - start) for start, stop in pairwise([*starts, size])]


def _fresh(size: int) -> np.ndarray:
    memory = np.empty(size + _LINE, np.float32)
    return memory[-memory.ctypes.data // 4 % _LINE :][:size]


@cache
def _cores(process_id: int) -> int:
    """Counting them takes a quarter of a millisecond."""
    return cores()
