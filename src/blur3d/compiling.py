"""Numba kernels that compile once for all processes, say so, and run from a read-only install."""

import logging
import os
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from filelock import FileLock
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock

# Without reference counts, threads that share an array do not fight over its counter.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}

log = logging.getLogger(__name__)


def cached(function: Callable[..., Any], **options: Any) -> Any:
    """`numba.njit(cache=True)`. While one process compiles, the others wait for its result."""
    try:
        dispatcher: Any = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # Neither the install nor the home folder can be written.
        vars(numba.config)["CACHE_DIR"] = _private_folder()
        dispatcher = numba.njit(cache=True, **options)(function)
    load_or_compile = dispatcher.compile

    def alone(signature: Any) -> Any:
        lock = FileLock(Path(dispatcher.stats.cache_path, f"{function.__name__}.lock"))
        with global_compiler_lock, lock, event.install_listener("numba:compile", _Announcer()):
            return load_or_compile(signature)

    dispatcher.compile = alone
    return dispatcher


def kernel(function: Callable[..., Any]) -> Any:
    """A cached function that releases the GIL and allocates nothing."""
    return cached(function, nogil=True, **OPTIONS)


class _Announcer(event.Listener):
    def on_start(self, _: event.Event) -> None:
        _announce()

    def on_end(self, _: event.Event) -> None: ...


@cache
def _announce() -> None:
    log.warning("blur3d is compiling its kernels. Other workers and later runs will reuse them.")


@cache
def _private_folder() -> str:
    """Numba's cache holds code, so a folder that another user made or can write is not used."""
    if hasattr(os, "getuid"):
        folder = Path(tempfile.gettempdir(), f"blur3d-kernels-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
        if status.st_uid == os.getuid() and not status.st_mode & 0o022:
            return str(folder)
    return tempfile.mkdtemp(prefix="blur3d-kernels-")
