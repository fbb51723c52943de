"""Restoring a video from file to file."""

import re
import shutil
from collections.abc import Callable, Iterator, Sequence, Sized
from concurrent.futures import wait
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from blur3d.errors import Blur3dError
from blur3d.io.files import write_text
from blur3d.io.outputs import Folder, guard
from blur3d.io.video import VIDEO_SUFFIXES, check_writable, copy_video, join_parts, left_out
from blur3d.pool import Pool, open_pool
from blur3d.progress import progress
from blur3d.restore import plan
from blur3d.restore.compare import check_name, write_comparison
from blur3d.restore.guide import Guide
from blur3d.restore.instants import OutputOptions
from blur3d.restore.job import FRAMES, MATTES, PART, RestoreJob
from blur3d.restore.network import WEIGHTS
from blur3d.restore.network.runtime import Device, Runtime
from blur3d.restore.reader import VideoReader
from blur3d.restore.report import FrameReport, Report
from blur3d.restore.report import table as report_table
from blur3d.restore.span import no_plate
from blur3d.threads import cores

MOST_SLOW = 100


def restore(
    video: Path | str,
    output: Path | str,
    *,
    fast: bool = False,
    frames: slice = slice(None),
    fps: float | None = None,
    slow: int = 1,
    background: Path | str | None = None,
    mattes: Path | str | None = None,
    compare: Path | str | None = None,
    table: Path | str | None = None,
    guide: Guide | None = None,
    device: Device = "cpu",
    weights: Path | str | None = None,
    overwrite: bool = False,
    pool: Pool | None = None,
    show: bool = False,
    among: Path | None = None,
) -> Report:
    """Takes the motion blur out of a video from any camera.

    Args:
        video: The recording, or a folder of its frames.
        output: A video, or a folder for 000.png, 001.png, ….
        fast: Uses one pass of the network, and no layers.
        frames: The part to write.
        fps: The rate of a folder of frames, or of a stream that has none.
        slow: Draws `slow` − 1 instants between each two frames.
        background: A picture or clip of the empty scene.
        mattes: A folder for the opacity of what moves in each picture.
        compare: A video for the recording and the result, side by side.
        table: A CSV file for what was done to each frame.
        guide: A 3D fit of this video and others, as `blur3d.deblur.SceneGuide.of` gives it.
        device: Where the network runs.
        weights: Other weights for it, as `blur3d train-restorer` writes them.
        overwrite: Whether another result may be replaced.
        pool: Where the work runs; by default on all cores.
        show: Whether to show progress.
        among: A folder of inputs, none of which may be replaced.
    """
    output, empty = Path(output), None if background is None else Path(background).absolute()
    own_weights = None if weights is None else Path(weights).absolute()
    runtime, options = Runtime(own_weights, device), OutputOptions(slow, bool(mattes), guide)
    _check_options(options, fast, frames, empty, compare, table)
    reader, as_video = VideoReader.open(Path(video), fps), is_video_name(output)
    info, wanted = reader.info, plan.selected(reader.info, frames)
    if as_video:
        check_writable(info, output)
    names = "|".join([Folder.names, *(re.escape(f"{file.stem}.png") for file in info.pictures)])
    outputs: dict[str, Path | Folder] = {FRAMES: output if as_video else Folder(output, names)}
    outputs |= {MATTES: Folder(Path(mattes), names)} if mattes else {}
    outputs |= {name: Path(path) for name, path in (("compare", compare), ("table", table)) if path}
    inputs = [*info.files, *filter(None, (empty, among, own_weights))]
    inputs += [guide.folder] if guide else []
    # Stored receipts hold a digest of this very text.
    asked = f"({wanted}, Drawing(slow={slow}, mattes={options.mattes}, guide={guide!r}), {fast})"
    settings = "restore", info.content, asked, empty, own_weights or WEIGHTS
    with (
        guard(*outputs.values(), inputs=inputs, job=settings, overwrite=overwrite) as writing,
        nullcontext(pool) if pool else open_pool() as pool,
    ):
        if writing.done:
            return Report(len(wanted), done_before=True)
        name = output if as_video else None
        job = RestoreJob(reader, wanted, writing.work, name, options, runtime, fast, empty)
        drafts = dict(zip(outputs, writing.drafts, strict=True))
        report = _run(job, drafts, pool, show)
        if compare:
            write_comparison(drafts["compare"], info, wanted, drafts[FRAMES], slow, show)
        if table:
            write_text(drafts["table"], report_table(report, info))
        return report


def is_video_name(output: Path) -> bool:
    """Whether `output` names a video or a folder. Another file's ending is refused."""
    if output.is_dir() or not output.suffix[1:2].isalpha():
        return False
    if output.suffix.lower() not in VIDEO_SUFFIXES:
        raise Blur3dError(f"cannot write {output}; name a video such as sharp.mp4, or a folder")
    return True


def _check_options(
    options: OutputOptions,
    fast: bool,
    frames: slice,
    background: Path | None,
    compare: Path | str | None,
    table: Path | str | None,
) -> None:
    if not 1 <= options.slow <= MOST_SLOW:
        raise Blur3dError(f"--slow is from 1 to {MOST_SLOW}, not {options.slow}")
    if frames.step not in (None, 1):
        raise Blur3dError("--frames is START:STOP here, with no step")
    if fast and (options.mattes or background):
        raise Blur3dError("--mattes and --background need the full method; leave --fast out")
    if background and not background.is_file():
        raise Blur3dError(f"the background {background} is no file; name a picture or a clip")
    if table and Path(table).suffix.lower() != ".csv":
        raise Blur3dError(f"cannot write {table}; --table names a file such as frames.csv")
    if compare:
        check_name(Path(compare))


def _run(job: RestoreJob, drafts: dict[str, Path], pool: Pool, show: bool) -> Report:
    try:
        stretches = _plan(job, pool, show)
    except Blur3dError:
        shutil.rmtree(job.work, ignore_errors=True)  # There is nothing to resume.
        raise
    rows = _restore_stretches(job, stretches, pool, show)
    folders = [job.folder(stretch) for stretch in stretches]
    remarks = _assemble(job, folders, drafts, any(row.change for row in rows))
    if job.options.mattes and (black := sum(not row.has_plate for row in rows)):
        remarks.append(f"the camera moves in {black}, whose mattes are black")
    return Report.of(rows, remarks)


def _plan(job: RestoreJob, pool: Pool, show: bool) -> list[plan.Stretch]:
    """Scans the clip and estimates its plates, and refuses what cannot be done."""
    info = job.reader.info

    def done(title: str, work: Callable[[Any], Any], pieces: Sequence[Sized]) -> Iterator[Any]:
        with progress(f"{title} {info.path.name}", sum(map(len, pieces)), show=show) as advance:
            for piece, future in pool.in_order(work, pieces, job.reader.bytes_at_work):
                yield future.result()
                advance(len(piece))

    pool.executor.submit(job.runtime.check).result()
    scans = list(done("Scanning", job.scan, plan.blocks(info, job.frames)))
    stretches = plan.stretches(info, job.frames, scans)
    spans = list({each.span[0]: each.span for each in stretches if each.span}.values())
    plates = list(
        done(
            "Finding the background of",
            partial(job.has_wanted_plate, threads=_threads_each(pool, spans)),
            spans,
        )
    )
    if (job.background or job.options.mattes) and not any(plates):
        raise no_plate(job.reader, job.background)
    return stretches


def _restore_stretches(
    job: RestoreJob, stretches: list[plan.Stretch], pool: Pool, show: bool
) -> list[FrameReport]:
    rows: list[FrameReport] = []
    work, shown = partial(job.restore, threads=_threads_each(pool, stretches)), 0
    with progress(f"Restoring {job.reader.info.path.name}", len(job.frames), show=show) as advance:
        for index, (_, future) in enumerate(
            pool.in_order(work, stretches, job.reader.bytes_at_work)
        ):
            while not future.done():
                wait([future], timeout=1)
                count = len(rows) + sum(map(job.frames_done, stretches[index:][: pool.capacity()]))
                advance(count - shown)
                shown = count
            rows += future.result()
        advance(len(rows) - shown)
    return rows


def _threads_each(pool: Pool, pieces: Sized) -> int:
    """The threads for each piece, since cores that get none can help those that do."""
    return min(max(pool.capacity() // max(len(pieces), 1), 1), cores())


def _assemble(
    job: RestoreJob, folders: list[Path], drafts: dict[str, Path], changed: bool
) -> list[str]:
    """Joins the stretches into the outputs, and returns remarks for the closing line."""
    info, slow, copied = job.reader.info, job.options.slow, False
    frames = None if len(job.frames) == info.frame_count else job.frames
    if job.video and (changed or slow > 1):
        join_parts(drafts[FRAMES], info, [f / PART for f in folders], slow=slow, frames=frames)
    elif job.video:
        copied = copy_video(drafts[FRAMES], info, frames=frames)
    for kind in FRAMES, MATTES:
        for file in (file for folder in folders for file in folder.glob(f"{kind}/*.png")):
            file.replace(drafts[kind] / file.name)
    lacks = left_out(info, job.video, slow=slow, frames=frames, copied=copied)
    return [f"left out {', '.join(lacks)}"] if lacks else []
