"""Threads for serial `nogil` kernels.

Numba's own `parallel=True` either kills forked data-loader workers or aborts when two threads
call it, so the kernels are serial and this module spreads them.
"""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from threading import current_thread
from typing import TypeVar

import loky

Job = TypeVar("Job")
Result = TypeVar("Result")

_NAME = "blur3d-"


def cores() -> int:
    """How many cores this process may use, within its affinity and a container's CPU quota."""
    return loky.cpu_count()


def spread(
    work: Callable[[Job], Result], jobs: Iterable[Job], threads: int | None = None
) -> list[Result]:
    """`work` of each job, in order, on `threads` threads (default: all cores).

    A job that spreads in its turn runs its parts itself.
    """
    jobs = list(jobs)
    threads = threads or _cores(os.getpid())
    if min(threads, len(jobs)) <= 1 or current_thread().name.startswith(_NAME):
        return [work(job) for job in jobs]
    return list(_pool(os.getpid(), threads).map(work, jobs))


@cache
def _cores(process_id: int) -> int:
    """Counting reads files, which takes longer than many a job."""
    return cores()


@cache
def _pool(process_id: int, threads: int) -> ThreadPoolExecutor:
    """One pool per process: a forked child inherits its parent's pool without the threads."""
    return ThreadPoolExecutor(threads, thread_name_prefix=f"{_NAME}{process_id}")
