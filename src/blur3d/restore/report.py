"""What `restore` did: frame by frame, and in one line."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median

from blur3d.io.video import VideoInfo


@dataclass(frozen=True)
class FrameReport:
    number: int
    change: float
    """The root mean square over the frame, in 8-bit levels. It is 0 if the frame is as recorded."""
    streak_px: float
    """The longest streaks that were taken out."""
    blurred: bool
    """Whether most of its blur is on things that move too wildly to be followed."""
    exposure_s: float
    """0 where it is not known, as with a moving camera."""
    has_plate: bool
    """Whether the camera stood still, so that the layers could join the network."""
    repeat: bool
    """Whether it shows the same exposure as the frame before."""
    cut: bool
    """Whether it begins a new shot."""


@dataclass(frozen=True)
class Report:
    """What `restore` did. `str` says it in a line."""

    frames: int
    restored: int = 0
    """How many frames were changed."""
    exposure_s: float = 0.0
    """0 unless the layers found it."""
    streak_px: float = 0.0
    """The longest streaks that were restored."""
    unsteady: int = 0
    """Frames without a plate, which the network restored alone. They have black mattes."""
    done_before: bool = False
    blurred: int = 0
    """Frames that stay blurred, though they may have been changed."""
    by_frame: tuple[FrameReport, ...] = field(default=(), repr=False)
    remarks: tuple[str, ...] = ()
    """What else the line says, such as what the result lacks."""

    @classmethod
    def of(cls, rows: Sequence[FrameReport], remarks: Sequence[str] = ()) -> "Report":
        changed = [row for row in rows if row.change]
        return cls(
            frames=len(rows),
            restored=len(changed),
            exposure_s=median([row.exposure_s for row in changed if row.exposure_s] or [0.0]),
            streak_px=max(row.streak_px for row in rows),
            unsteady=sum(not row.has_plate for row in rows),
            blurred=sum(row.blurred for row in rows),
            by_frame=tuple(rows),
            remarks=tuple(remarks),
        )

    def __str__(self) -> str:
        if self.done_before:
            return "done before"
        repeats, cuts = (sum(getattr(r, name) for r in self.by_frame) for name in ("repeat", "cut"))
        asides = {
            f"{self.blurred} stay{'s' * (self.blurred == 1)} blurred": self.blurred,
            f"{repeats} repeat{'s' * (repeats == 1)} the frame before": repeats,
            f"found {cuts} cut{'s' * (cuts > 1)}": cuts,
        }
        return "; ".join([self._changes(), *filter(asides.get, asides), *self.remarks])

    def _changes(self) -> str:
        if not self.restored:
            return f"changed none of {self.frames} frames, which look sharp or still"
        words = f"sharpened {self.restored} of {self.frames} frames"
        if self.streak_px >= 2:
            words += f", with streaks of up to about {self.streak_px:.0f} px"
        if time := self.exposure_s:
            words += (
                f" (an exposure of about {f'1/{1 / time:.0f}' if time < 0.2 else f'{time:.2g}'} s)"
            )
        return words


def table(report: Report, info: VideoInfo) -> str:
    """CSV."""
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    flags = "blurred", "has_plate", "repeat", "cut"
    writer.writerow(["frame", "time", "change", "streak_px", *flags])
    for row in report.by_frame:
        figures = f"{info.times[row.number]:.6f}", f"{row.change:.3g}", f"{row.streak_px:.1f}"
        writer.writerow([row.number, *figures, *(int(getattr(row, flag)) for flag in flags)])
    return text.getvalue()
