"""One progress bar for a whole fit."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from blur3d.progress import progress

_STAGES = (
    ("reading the videos", 10),
    ("rebuilding the room", 10),
    ("tracking what moves", 32),
    ("shaping it", 8),
    ("refining it", 13),
    ("sharpening it", 22),
    ("measuring the errors", 5),
)
"""Each with its usual percentage of the time. The first is needed by a resumed fit too."""


class FitProgress:
    def __init__(self, advance: Callable[..., None], done: int):
        self._advance, self._shown = advance, 0.0
        self._shares = [0 if 0 < stage <= done else own[1] for stage, own in enumerate(_STAGES)]

    def stage(self, number: int) -> Callable[[float], None]:
        """Starts a stage. The result takes each share of it that is done."""
        unit = 100 / sum(self._shares)
        start, end = (unit * sum(self._shares[:count]) for count in (number, number + 1))

        def advance(share: float) -> None:
            before = self._shown
            self._shown = min(max(before, start) + share * (end - start), end)
            self._advance(round(self._shown) - round(before), _STAGES[number][0])

        advance(0)
        return advance


@contextmanager
def fit_progress(done: int, show: bool) -> Iterator[FitProgress]:
    """For a fit that has `done` stages behind it."""
    with progress("Fitting", 100, show=show) as advance:
        yield FitProgress(advance, done)
