"""Threads for serial `nogil` kernels.

Numba's own `parallel=True` either kills forked data-loader workers or aborts when two threads
call it, so the kernels are serial and this module spreads them.
"""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import loky

Job = TypeVar("Job")
Result = TypeVar("Result")


def cores() -> int:
    """How many cores this process may use, within its affinity and a container's CPU quota."""
    return loky.cpu_count()


def spread(
    work: Callable[[Job], Result], jobs: Iterable[Job], threads: int | None = None
) -> list[Result]:
    """`work` of each job, in order, on `threads` threads (default: all cores). Never nest it."""
    jobs = list(jobs)
    threads = threads or cores()
    if min(threads, len(jobs)) <= 1:
        return [work(job) for job in jobs]
    return list(_pool(os.getpid(), threads).map(work, jobs))


@cache
def _pool(process_id: int, threads: int) -> ThreadPoolExecutor:
    """One pool per process: a forked child inherits its parent's pool without the threads."""
    return ThreadPoolExecutor(threads, thread_name_prefix=f"blur3d-{process_id}")
