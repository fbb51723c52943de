"""Random numbers that stay fresh, and repeatable, in data-loader workers.

A loader copies its data set into new workers every epoch, so a generator kept in a transform
repeats itself in each of them. Here every worker counts its own starts in memory that it shares
with the parent, and draws from (seed, rank, worker, start).
"""

import multiprocessing
import os
import sys
from multiprocessing.context import get_spawning_popen
from typing import Any

import numpy as np

_SLOTS = 256


class Streams:
    """One generator for each process."""

    def __init__(self, seed: int | None) -> None:
        self.seed = seed
        self._starts = multiprocessing.RawArray("I", _SLOTS)
        self._process: int | None = os.getpid()
        self._generator = self._new_generator(0, 0)

    @property
    def generator(self) -> np.random.Generator:
        if self._process != os.getpid():
            self._process, worker = os.getpid(), _worker_number()
            self._starts[worker % _SLOTS] += 1
            self._generator = self._new_generator(worker, self._starts[worker % _SLOTS])
        return self._generator

    def _new_generator(self, worker: int, start: int) -> np.random.Generator:
        rank = int(os.environ.get("RANK", 0))  # Set by torchrun.
        key = np.random.SeedSequence(self.seed, spawn_key=(rank, worker, start))
        return np.random.default_rng(key)

    def __getstate__(self) -> dict[str, Any]:
        if get_spawning_popen():  # type: ignore[no-untyped-call, unused-ignore]
            return vars(self)
        return {**vars(self), "_starts": list(self._starts)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if isinstance(state["_starts"], list):
            self._starts = multiprocessing.RawArray("I", state["_starts"])


def loader_worker() -> Any:
    """PyTorch's description of this data-loader worker, or None in any other process."""
    data = sys.modules.get("torch.utils.data")
    return data and data.get_worker_info()


def _worker_number() -> int:
    if worker := loader_worker():
        return worker.id
    # Other pools number their processes in the order of their creation.
    return hash(multiprocessing.current_process()._identity) % 2**32
