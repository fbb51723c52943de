"""Speeds over time, and paths in a picture."""

import io
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from blur3d.io.files import write_bytes
from blur3d.measure.palette import colour_of
from blur3d.measure.track import Track, Units

PLOT_SUFFIXES = ".png", ".svg", ".pdf"

_MOST_NAMED, _LONGEST_NAME = 26, 24
_ON_WHITE = 0.75


@contextmanager
def plotting(path: Path) -> Iterator[Figure]:
    """A figure for two plots side by side, which is then saved. Names in it stay text."""
    with rc_context({"text.parse_math": False}):
        yield (figure := Figure((13, 5), dpi=110, layout="constrained"))
        save_figure(figure, path)


def save_figure(figure: Figure, path: Path) -> None:
    """With no date or random name in it, so that the same figure gives the same bytes."""
    kind, content = path.suffix[1:].lower(), io.BytesIO()
    with rc_context({"svg.hashsalt": "blur3d"}):
        date = {"pdf": "CreationDate", "svg": "Date"}.get(kind)
        figure.savefig(content, format=kind, metadata={date: None} if date else None)
    write_bytes(path, content.getbuffer())


def draw_speeds(
    axes: Axes, tracks: Sequence[Track], units: Units, thin: Collection[Track] = ()
) -> None:
    """With a band of two standard errors, but for the `thin` ones. The legend stands beside."""
    lines = []
    for number, track in enumerate(tracks):
        speeds, colour = np.where(track.trusted, track.speeds, np.nan), colour_of(number, _ON_WHITE)
        alone = track.trusted & ~np.convolve(track.trusted, [1, 0, 1])[1:-1].astype(bool)
        width = 0.7 if track in thin else 1.8
        lines += axes.plot(track.times, speeds, ".-", markevery=alone, color=colour, lw=width)
        if track not in thin:
            low, high = speeds - 2 * track.speed_errors, speeds + 2 * track.speed_errors
            axes.fill_between(track.times, low, high, color=colour, alpha=0.2, linewidth=0)
    axes.set(xlabel=f"time ({units.time}s)", ylabel=f"speed ({units.speed})", ylim=(0, None))
    axes.locator_params(axis="x", nbins=6)
    axes.grid(alpha=0.3)
    if not tracks:
        axes.set_title("no moving object")
        return
    names = [_shortened(track.name) for track in tracks[:_MOST_NAMED]]
    axes.legend(lines[: len(names)], names, loc="upper left", bbox_to_anchor=(1, 1), fontsize=8)


def draw_paths(
    axes: Axes, tracks: Sequence[Track], paths: Sequence[np.ndarray], picture: np.ndarray
) -> LineCollection:
    """Each track's path in a picture's pixels, coloured by its speed."""
    parts = [segments_of(track, path) for track, path in zip(tracks, paths, strict=True)]
    segments, speeds = map(np.concatenate, zip(*parts, strict=True))
    lines = LineCollection(list(segments), array=speeds, cmap="plasma", norm=speed_scale(tracks))
    axes.imshow(picture, alpha=0.6)
    axes.use_sticky_edges = False
    axes.add_collection(lines)
    axes.autoscale(tight=True)
    axes.set(xlabel="u (px)", ylabel="v (px)")
    axes.locator_params(nbins=4)
    return lines


def segments_of(track: Track, path: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ends of its steps between trusted rows, and their speeds."""
    known, speeds = track.trusted[:-1] & track.trusted[1:], track.speeds
    return np.stack([path[:-1], path[1:]], axis=1)[known], (speeds[:-1] + speeds[1:])[known] / 2


def speed_scale(tracks: Sequence[Track]) -> Normalize:
    return Normalize(0, max(track.speeds[track.trusted].max(initial=0) for track in tracks))


def _shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"
