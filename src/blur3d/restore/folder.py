"""Restoring every video in a folder tree."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from blur3d.errors import Blur3dError
from blur3d.io.outputs import locked
from blur3d.io.video import VIDEO_SUFFIXES, find_videos, own_names, probe_video, result_suffix
from blur3d.pool import Pool
from blur3d.restore.guide import Guide
from blur3d.restore.report import Report
from blur3d.restore.run import restore


def restore_folder(
    source: Path,
    output: Path,
    pool: Pool,
    *,
    fps: float | None = None,
    background: Path | None = None,
    mattes: Path | None = None,
    compare: Path | None = None,
    table: Path | None = None,
    guides: Callable[[Path], Guide] | None = None,
    **options: Any,
) -> Iterator[tuple[str, Report | Blur3dError]]:
    """Mirrors the videos into `output`, and yields each one's name with how it went.

    A `background` serves them all, or is a folder with one of each video's name. Each video's
    mattes, comparison and table go by its name into those folders. `options` are `restore`'s.
    """
    for path in filter(None, (output, compare, table)):
        if path.suffix.lower() in (*VIDEO_SUFFIXES, ".csv") and not path.is_dir():
            raise Blur3dError(f"{source} is a folder, so its output is one too, and not {path}")
    names = [n for n in find_videos(source, output) if not _is_in(source / n, background)]
    if not names:
        raise Blur3dError(f"{source} holds no videos and no frames")
    with locked(output):
        for name, own in own_names(names).items():
            video, stem = source / name, Path(name).with_suffix("")
            try:
                suffix = result_suffix(probe_video(video, fps))
                report = restore(
                    video,
                    output / (name if suffix == video.suffix else f"{own}{suffix}"),
                    fps=fps,
                    background=_background_of(stem, background),
                    mattes=mattes and mattes / own,
                    compare=compare and compare / f"{own}.mp4",
                    table=table and table / f"{own}.csv",
                    guide=guides(video) if guides else None,
                    pool=pool,
                    show=True,
                    among=source,
                    **options,
                )
                yield name, report
            except Blur3dError as error:
                yield name, error


def _is_in(video: Path, background: Path | None) -> bool:
    return background is not None and video.resolve().is_relative_to(background.resolve())


def _background_of(stem: Path, background: Path | None) -> Path | None:
    if background is None or not background.is_dir():
        return background
    found = [file for file in (background / stem).parent.glob("*") if file.stem == stem.name]
    if len(found) != 1:
        raise Blur3dError(
            f"{background} needs one picture or clip named {stem}, and has {len(found)}"
        )
    return found[0]
