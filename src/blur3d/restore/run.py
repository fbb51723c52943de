"""Restoring a video from file to file."""

import shutil
from collections.abc import Callable, Iterator, Sequence, Sized
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from blur3d.errors import Blur3dError
from blur3d.io.files import write_text
from blur3d.io.outputs import Folder, guard
from blur3d.io.video.stretches import ClipWriter, threads_each
from blur3d.pool import Pool, open_pool
from blur3d.progress import progress
from blur3d.restore import plan
from blur3d.restore.compare import check_name, write_comparison
from blur3d.restore.guide import Guide
from blur3d.restore.instants import OutputOptions
from blur3d.restore.job import MATTES, RestoreJob
from blur3d.restore.network import WEIGHTS
from blur3d.restore.network.runtime import Device, Runtime
from blur3d.restore.reader import VideoReader
from blur3d.restore.report import Report
from blur3d.restore.report import table as report_table
from blur3d.restore.span import no_plate

MOST_SLOW = 100
_FRAMES = "frames"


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
    reader = VideoReader.open(Path(video), fps)
    info, wanted = reader.info, plan.selected(reader.info, frames)
    writer = ClipWriter.to(output, info, wanted, slow)
    outputs: dict[str, Path | Folder] = {_FRAMES: writer.video or writer.guarded(output)}
    outputs |= {MATTES: writer.guarded(Path(mattes))} if mattes else {}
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
        job = RestoreJob(reader, replace(writer, work=writing.work), options, runtime, fast, empty)
        drafts = dict(zip(outputs, writing.drafts, strict=True))
        report = _run(job, drafts, pool, show)
        if compare:
            write_comparison(drafts["compare"], info, wanted, drafts[_FRAMES], slow, show)
        if table:
            write_text(drafts["table"], report_table(report, info))
        return report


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
        shutil.rmtree(job.writer.work, ignore_errors=True)  # There is nothing to resume.
        raise
    memory = job.reader.bytes_at_work
    results = job.writer.results(job.restore, stretches, pool, memory, "Restoring", show)
    rows = [row for result in results for row in result]
    lacks = job.writer.join(stretches, drafts[_FRAMES], any(row.change for row in rows))
    remarks = [f"left out {', '.join(lacks)}"] if lacks else []
    if job.options.mattes:
        job.writer.gather(stretches, MATTES, drafts[MATTES])
    if job.options.mattes and (black := sum(not row.has_plate for row in rows)):
        remarks.append(f"the camera moves in {black}, whose mattes are black")
    return Report.of(rows, remarks)


def _plan(job: RestoreJob, pool: Pool, show: bool) -> list[plan.PlannedStretch]:
    """Scans the clip and estimates its plates, and refuses what cannot be done."""
    info = job.reader.info

    def done(title: str, work: Callable[[Any], Any], pieces: Sequence[Sized]) -> Iterator[Any]:
        with progress(f"{title} {info.path.name}", sum(map(len, pieces)), show=show) as advance:
            for piece, future in pool.in_order(work, pieces, job.reader.bytes_at_work):
                yield future.result()
                advance(len(piece))

    pool.executor.submit(job.runtime.check).result()
    scans = list(done("Scanning", job.scan, plan.blocks(info, job.writer.frames)))
    stretches = plan.stretches(info, job.writer.frames, scans)
    spans = list({each.span[0]: each.span for each in stretches if each.span}.values())
    plates = list(
        done(
            "Finding the background of",
            partial(job.has_wanted_plate, threads=threads_each(pool, spans)),
            spans,
        )
    )
    if (job.background or job.options.mattes) and not any(plates):
        raise no_plate(job.reader, job.background)
    return stretches
