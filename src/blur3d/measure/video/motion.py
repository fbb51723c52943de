"""All that was measured in one video, in words and as files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from blur3d.errors import Blur3dError
from blur3d.extras import needs
from blur3d.io.video import read_stored, write_video
from blur3d.measure.overlay import OVERLAY_SUFFIXES, Trail, overlaid
from blur3d.measure.summary import describe_flights, describe_track, runs
from blur3d.measure.tables import write_tracks, write_trc
from blur3d.measure.track import Track, Units
from blur3d.measure.video.footage import RegisteredVideo
from blur3d.measure.video.scale import Scale
from blur3d.progress import progress

_SUFFIXES = ".csv", ".trc", ".png", ".svg", ".pdf", *OVERLAY_SUFFIXES


def check_output(path: Path) -> None:
    if (suffix := path.suffix.lower()) not in _SUFFIXES:
        raise Blur3dError(
            f"cannot write {path}; end its name with .csv, .trc, .mp4, .png, .svg or .pdf"
        )
    if suffix in (".png", ".svg", ".pdf"):
        with needs("preview"):
            import blur3d.measure.plot  # noqa: F401


@dataclass(frozen=True, eq=False)
class VideoMotion:
    """`print` gives its summary.

    Attributes:
        tracks: Positions are in the video's pixels. Velocities are against the background.
        refusals: Why each point that was asked for and has no track has none.
    """

    tracks: Sequence[Track]
    refusals: Sequence[str]
    scales: Sequence[Scale] = field(repr=False)
    footage: RegisteredVideo = field(repr=False)

    @property
    def units(self) -> Units:
        return Units("m" if self.scales[0].is_metric else "px")

    def __str__(self) -> str:
        return "\n".join(self._sentences())

    def write(self, path: Path, title: str) -> None:
        """What the suffix names, with no guard. `title` is the name that it will have."""
        if (suffix := path.suffix.lower()) == ".csv":
            write_tracks(path, self.tracks, "uv")
        elif suffix == ".trc":
            self._write_trc(path, title)
        elif suffix in OVERLAY_SUFFIXES:
            write_video(path, self.overlay(), float(self.footage.info.timeline.rate))
        else:
            self._write_plot(path)

    def overlay(self) -> Iterator[np.ndarray]:
        """The video's frames in 8-bit RGB, with the tracks, their trails and their speeds."""
        footage, white = self.footage, max(self.footage.reader.white, 1)
        frames = ((footage.index_of(f.number), f.shown(white)) for f in read_stored(footage.info))
        trails = list(map(self._trail, self.tracks, self.scales))
        with progress("Drawing", footage.info.frame_count, show=footage.show) as advance:
            for picture in overlaid(frames, trails, self.units.speed, self._carried):
                yield picture
                advance()

    def _sentences(self) -> Iterator[str]:
        footage, units, scale = self.footage, self.units, self.scales[0]
        for track in self.tracks:
            yield from describe_track(track, units, "it is hidden or lost")
            if track.flight:
                yield from describe_flights(track.flight, units, in_picture=True)
        if scale.is_metric:
            source = "the ball" if scale.ball else "--length"
            yield f"Speeds hold only in the plane that faces the camera at {source}."
        else:
            yield "Speeds are across the picture. --length or --diameter gives them in metres."
        if any(map(footage.strays, footage.to_scene)):
            yield "The camera moves, and speeds are against the background."
        if (breaks := np.diff(footage.shots, prepend=0) > 0).any():
            yield (
                "No track crosses a cut, or a frame in which the camera cannot be followed: "
                f"frames {runs(footage.numbers, breaks)}."
            )

    def _indices(self, track: Track) -> np.ndarray:
        return np.searchsorted(self.footage.numbers, track.frames)

    def _carried(self, pixels: np.ndarray, start: int, end: int) -> np.ndarray:
        footage = self.footage
        return footage.to_video(footage.carried(footage.from_video(pixels), start, end))

    def _path(self, track: Track, index: int) -> np.ndarray:
        """Its pixels as they lie on the background of one frame."""
        rows = zip(track.positions, self._indices(track), strict=True)
        return np.array([self._carried(pixel, own, index) for pixel, own in rows])

    def _trail(self, track: Track, scale: Scale) -> Trail:
        rows = np.full((len(self.footage), 6), np.nan)
        steps = track.velocities / scale.size * self.footage.shrink * self.footage.interval_s
        rows[self._indices(track)] = np.c_[track.positions, steps, track.speeds, track.speed_errors]
        return Trail(track.name, rows[:, :2], rows[:, 2:4], rows[:, 4], rows[:, 5])

    def _write_trc(self, path: Path, title: str) -> None:
        """X is to the right and Y up, from the first frame's lower left corner. Z is 0."""
        footage = self.footage
        places = np.full((len(footage), len(self.tracks), 3), np.nan)
        for column, (track, scale) in enumerate(zip(self.tracks, self.scales, strict=True)):
            u, v = self._path(track, 0).T * scale.size / footage.shrink
            floor = (footage.info.height - 1) * scale.size / footage.shrink
            places[self._indices(track), column] = np.c_[u, floor - v, 0 * u]
        names, times = [track.name for track in self.tracks], footage.times * footage.interval_s
        fps, unit = 1 / footage.interval_s, self.units.length
        write_trc(path, names, times, places, title=title, fps=fps, unit=unit)

    def _write_plot(self, path: Path) -> None:
        from blur3d.measure import plot

        index = int(self._indices(first := self.tracks[0])[first.peak])
        (frame,) = read_stored(self.footage.info, [int(self.footage.numbers[index])])
        picture = frame.shown(max(self.footage.reader.white, 1))
        paths = [self._path(track, index) for track in self.tracks]
        with plot.plotting(path) as figure:
            speeds, places = figure.subplots(1, 2)
            plot.draw_speeds(speeds, self.tracks, self.units)
            lines = plot.draw_paths(places, self.tracks, paths, picture)
            figure.colorbar(lines, label=f"speed ({self.units.speed})", shrink=0.7)
