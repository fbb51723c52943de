"""Threads for serial `nogil` kernels.

Numba's own `parallel=True` either kills forked data-loader workers or aborts when two threads
call it, so the kernels are serial and this module spreads them.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from functools import cache, partial
from typing import TypeVar

import loky

Job = TypeVar("Job")
Result = TypeVar("Result")

_SHARE = ContextVar("cores", default=0)


def cores() -> int:
    """How many cores this process may use, within its affinity and a container's CPU quota."""
    return loky.cpu_count()


def own_cores() -> int:
    """The cores that this thread may count on: a job of `spread` shares them with the others."""
    return _SHARE.get() or _cores(os.getpid())


def spread(
    work: Callable[[Job], Result], jobs: Iterable[Job], threads: int | None = None
) -> list[Result]:
    """`work` of each job, in order, on `threads` threads (default: all cores).

    The calling thread is one of them, and never waits for a job that has not started. So a job
    may spread in its turn, and then gets whichever threads are idle.
    """
    waiting = deque(enumerate(partial(work, job) for job in jobs))
    count, threads, results = len(waiting), threads or _cores(os.getpid()), dict[int, Result]()
    share = max(own_cores() // max(min(threads, count), 1), 1)

    def drain() -> None:
        """It ends up holding nothing, since a cancelled one stays in the pool's queue."""
        before = _SHARE.set(share)
        try:
            while True:
                try:
                    number, call = waiting.popleft()
                except IndexError:
                    return
                results[number] = call()
        finally:
            waiting.clear()  # After an error, no further job starts.
            _SHARE.reset(before)

    others = range(min(threads, count) - 1)
    helpers = [_pool(os.getpid(), threads - 1).submit(drain) for _ in others]
    try:
        drain()
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return [results.pop(number) for number in range(count)]


@cache
def _cores(process_id: int) -> int:
    """Counting reads files, which takes longer than many a job."""
    return cores()


@cache
def _pool(process_id: int, threads: int) -> ThreadPoolExecutor:
    """One pool per process: a forked child inherits its parent's pool without the threads."""
    return ThreadPoolExecutor(threads, "blur3d")
