"""Progress of long work, on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeRemainingColumn,
)

LOG_INTERVAL_S = 10


@contextmanager
def progress(title: str, total: int, *, show: bool = True) -> Iterator[Callable[..., None]]:
    """Yields `advance(steps=1, note="")`. A terminal gets a bar; a log gets a line now and then."""
    console = Console(stderr=True)
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[note]}", markup=False),
        console=console,
        disable=not (show and console.is_terminal),
    )
    task = bar.add_task(title, total=total, note="")
    logged_s = time.monotonic()

    def advance(steps: int = 1, note: str = "") -> None:
        nonlocal logged_s
        bar.update(task, advance=steps, note=note)
        if show and bar.disable and time.monotonic() - logged_s > LOG_INTERVAL_S:
            logged_s = time.monotonic()
            print(f"{title} {bar.tasks[0].completed}/{total} {note}".rstrip(), file=sys.stderr)

    if bar.disable:
        yield advance
    else:
        with bar:
            yield advance
