"""Where a job's chunks run: on this machine's threads, or on a Dask cluster."""

import math
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import psutil

from blur3d.errors import Blur3dError
from blur3d.extras import needs
from blur3d.threads import cores

CONNECT_TIMEOUT_S = 10

Chunk = TypeVar("Chunk")


@dataclass(frozen=True)
class Pool:
    """Any executor, and how many chunks it can run at once just now."""

    executor: Executor
    capacity: Callable[[], int]
    memory: float = math.inf
    """The bytes that running chunks share. A cluster's workers mind their own."""

    def in_order(
        self, work: Callable[[Chunk], Any], chunks: Iterable[Chunk], bytes_each: float = 1
    ) -> Iterator[tuple[Chunk, Future]]:
        """Submits only a few chunks ahead, so that memory is flat however many there are.

        Fewer are under way if the memory does not hold that many of `bytes_each`.
        """
        waiting: deque[tuple[Chunk, Future]] = deque()
        try:
            for chunk in chunks:
                waiting.append((chunk, self.executor.submit(work, chunk)))
                capacity, room = self.capacity(), self.memory / bytes_each
                while waiting and len(waiting) >= (4 * capacity if room >= capacity else int(room)):
                    yield waiting.popleft()
            while waiting:
                yield waiting.popleft()
        finally:
            for _, future in waiting:
                future.cancel()


@contextmanager
def open_pool(workers: int | None = None, scheduler: str | None = None) -> Iterator[Pool]:
    """`workers` threads (default: one a core), or the cluster at the `scheduler` address."""
    if workers is not None and (workers < 1 or scheduler):
        raise Blur3dError(
            "--workers is 1 or more, and counts this machine's threads, not a cluster's"
        )
    if scheduler is None:
        count = workers or cores()
        with ThreadPoolExecutor(count) as executor:
            yield Pool(executor, lambda: count, psutil.virtual_memory().available)
        return
    with needs("cluster"):
        from distributed import Client
    try:
        client = Client(scheduler, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError):
        raise Blur3dError(f"no Dask scheduler answers at {scheduler}; is it running?") from None
    with client:
        if not client.nthreads():
            print(f"Waiting for a worker to join {scheduler}", file=sys.stderr)
        executor = client.get_executor(pure=False)
        try:
            yield Pool(executor, lambda: max(sum(client.nthreads().values()), 1))
        except Exception as error:
            if client.status == "running" and not isinstance(error, CancelledError):
                raise
            raise Blur3dError(
                f"lost the Dask scheduler at {scheduler}; the same command finishes the rest"
            ) from None
