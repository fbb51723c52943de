"""Blurring a clip from file to file."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, get_args, get_type_hints

import msgspec

from blur3d.errors import Blur3dError
from blur3d.io.images import IMAGE_SUFFIXES
from blur3d.io.outputs import Folder, guard, locked
from blur3d.io.tree import walk
from blur3d.io.video import (
    VIDEO_SUFFIXES,
    ClipWriter,
    find_videos,
    is_video,
    own_names,
    parse_frames,
    probe_video,
    result_suffix,
)
from blur3d.jobs import manifest, plans
from blur3d.jobs.clips.job import FLOW, ClipJob
from blur3d.jobs.clips.tracks import Tracks
from blur3d.jobs.plans import Facts
from blur3d.jobs.settings import ClipBlurring, method_of
from blur3d.jobs.sources import anchored, named_paths
from blur3d.jobs.tasks import ClipTask
from blur3d.pool import Pool, open_pool
from blur3d.restore.plan import selected
from blur3d.restore.reader import MOST_PIXELS
from blur3d.shutter.exposure import check_shutter


@dataclass(frozen=True)
class ClipReport:
    frames: int
    manifest: Path
    done_before: bool = False
    facts: Facts = field(default_factory=dict)
    """The camera and the drawn move, as the manifest has them."""
    left_out: tuple[str, ...] = ()
    """What of the source the result lacks."""

    def __str__(self) -> str:
        if self.done_before:
            return "done before"
        lacks = f"; left out {', '.join(self.left_out)}" if self.left_out else ""
        return f"blurred {self.frames} frame{'s' * (self.frames > 1)}{lacks}"


def blur_video(
    video: Path | str,
    output: Path | str,
    *,
    write_flow: Path | str | None = None,
    boxes: Path | str | None = None,
    write_boxes: Path | str | None = None,
    overwrite: bool = False,
    pool: Pool | None = None,
    show: bool = False,
    among: Path | None = None,
    **options: Any,
) -> ClipReport:
    """Adds motion blur to a clip, as `blur3d blur` does.

    Args:
        video: The sharp clip, or a folder of its numbered frames.
        output: A video, or a folder for PNGs.
        write_flow: A folder for each frame's motion field.
        boxes: MOTChallenge's text for the sharp clip.
        write_boxes: Where those go, as a rolling shutter leaves them.
        overwrite: Whether another result may be replaced.
        pool: Where the work runs; by default on all cores.
        show: Whether to show progress.
        among: A folder of inputs, none of which may be replaced.
        options: The command's, such as `shutter=0.5`, or `platform="drone", turn=(1, 2)`.
    """
    source, output = Path(os.path.abspath(video)), Path(output)  # noqa: PTH100
    if not source.exists():
        raise Blur3dError(f"{video} does not exist")
    task = ClipTask(source.parent.resolve(), plans.with_depth(anchored(_settings(options))))
    _check_boxes(task.settings, boxes, write_boxes)
    writer = _writer(task, source.name, output)
    tracks = Tracks.read(Path(boxes), writer.info.frame_count) if boxes else None
    record = manifest.beside(output) if writer.video else output / manifest.NAME
    outputs: dict[str, Path | Folder] = {"clip": writer.video or writer.guarded(output)}
    outputs |= {"record": record} if writer.video else {}
    outputs |= {FLOW: writer.guarded(Path(write_flow), ".flo")} if write_flow else {}
    outputs |= {"boxes": Path(write_boxes)} if write_boxes else {}
    files, paths = _inputs(task, writer), set(map(str, named_paths(task.settings)))
    stated = {name: value for name, value in vars(task.settings).items() if value not in paths}
    # The flow is no part of the key, so that it can be added to a finished clip.
    key = "blur", source.name, writer.info.fps, stated, [(f.name, f) for f in files]
    inputs = [*files, *map(Path, filter(None, (boxes, among)))]
    with (
        guard(
            *outputs.values(), inputs=inputs, job=[key, boxes and Path(boxes)], overwrite=overwrite
        ) as writing,
        nullcontext(pool) if pool else open_pool() as pool,
    ):
        if writing.done:
            return ClipReport(len(writer.frames), record, done_before=True)
        drafts = dict(zip(outputs, writing.drafts, strict=True))
        job = ClipJob(task, source.name, replace(writer, work=writing.work), bool(write_flow))
        facts = job.facts()
        stretches = job.stretches(pool, show)
        if tracks:
            stretches = [replace(s, boxes=tracks.by_frame(s.frames)) for s in stretches]
        moved = job.run(stretches, pool, show)
        lacks = job.writer.join(stretches, drafts["clip"])
        if write_flow:
            job.writer.gather(stretches, FLOW, drafts[FLOW])
        if tracks:
            tracks.write(drafts["boxes"], moved)
        made = {output.name: drafts["clip"]} if writer.video else _pictures(writer, drafts["clip"])
        manifest.write(
            drafts.get("record", drafts["clip"] / manifest.NAME),
            manifest.Header(task, records=1),
            [manifest.record(source.name, facts, files, made)],
            home=record.parent,
        )
        return ClipReport(len(writer.frames), record, facts=facts, left_out=tuple(lacks))


def blur_videos(
    source: Path, output: Path, pool: Pool, *, write_flow: Path | None = None, **options: Any
) -> Iterator[tuple[str, ClipReport | Blur3dError]]:
    """Mirrors a tree's videos into `output`, and yields each one's name with how it went."""
    if output.suffix.lower() in VIDEO_SUFFIXES and not output.is_dir():
        raise Blur3dError(f"{source} holds videos, so its output is a folder, and not {output}")
    if options.get("boxes"):
        raise Blur3dError(f"--boxes belongs to one clip, and {source} holds videos; name one")
    if not (names := find_videos(source, output)):
        raise Blur3dError(f"{source} holds no videos and no frames")
    with locked(output):
        for name, own in own_names(names).items():
            try:
                suffix = result_suffix(probe_video(source / name, options.get("fps")))
                target = output / (name if name.endswith(suffix) else own + suffix)
                options |= {"write_flow": write_flow and write_flow / own, "among": source}
                yield name, blur_video(source / name, target, pool=pool, **options)
            except Blur3dError as error:
                yield name, error


def make_again(
    task: ClipTask, name: str, targets: list[Path], threads: int
) -> tuple[list[Path], Facts]:
    """Writes a recorded clip's video, or its frames in their order, for a replay."""
    with tempfile.TemporaryDirectory(dir=targets[0].parent) as work, open_pool(threads) as pool:
        draft = Path(work) if targets[0].suffix == ".png" else targets[0]
        job = ClipJob(task, name, replace(_writer(task, name, draft), work=Path(work)))
        job.run(stretches := job.stretches(pool, show=False), pool, show=False)
        job.writer.join(stretches, draft)
        if not job.writer.video:
            for file, target in zip(_pictures(job.writer, draft).values(), targets, strict=True):
                file.replace(target)
    return _inputs(task, job.writer), {}


def _settings(options: dict[str, Any]) -> ClipBlurring:
    """Numbers, ranges, slices and paths become the text that the command would have had."""

    def text(value: Any) -> str:
        if isinstance(value, slice):
            return ":".join(
                "" if n is None else str(n) for n in (value.start, value.stop, value.step)
            )
        if isinstance(value, tuple | list):
            return (".." if len(value) == 2 else ",").join(map(str, value))
        return str(value)

    kinds = get_type_hints(ClipBlurring)
    for name in options.keys() - kinds.keys():
        raise Blur3dError(f"blur3d blur has no option {name!r}")
    texts = {n for n, kind in kinds.items() if str in (kind, *get_args(kind))}
    plain = {n: text(v) if n in texts and v is not None else v for n, v in options.items()}
    try:
        return msgspec.convert(plain, ClipBlurring)
    except msgspec.ValidationError as error:
        raise Blur3dError(f"these are not the options of blur3d blur: {error}") from None


def _writer(task: ClipTask, name: str, output: Path) -> ClipWriter:
    """Refuses settings, a clip or an output that cannot be done."""
    own, frames = task.settings, parse_frames(task.settings.frames)
    if own.shutter is not None:
        check_shutter(own.shutter)
    if frames.step not in (None, 1):
        raise Blur3dError("--frames is START:STOP here, with no step")
    if (source := task.root / name).suffix.lower() in IMAGE_SUFFIXES and not (
        source.is_dir() or is_video(source)
    ):
        raise Blur3dError(f"{source} is one picture; a clip is a video, or a folder of its frames")
    task.check()
    info = probe_video(source, own.fps)
    if info.width * info.height > MOST_PIXELS:
        raise Blur3dError(
            f"{info.path} is {info.width}×{info.height}; resize it to at most "
            f"{MOST_PIXELS // 10**6} megapixels"
        )
    return ClipWriter.to(output, info, selected(info, frames))


def _check_boxes(settings: ClipBlurring, boxes: object, moved: object) -> None:
    if bool(boxes) != bool(moved):
        raise Blur3dError("--boxes are read and --write-boxes are written; give both")
    if boxes and settings.shutter:
        raise Blur3dError("--shutter leaves boxes where they are; leave --boxes out")


def _inputs(task: ClipTask, writer: ClipWriter) -> list[Path]:
    """The clip's files, and all that its settings name."""
    files = list(writer.info.files)
    for path in named_paths(task.settings):
        files += [path / name for name in walk(path)] if path.is_dir() else [path]
    if log := method_of(task.settings) == "motion" and plans.motion_of(task.settings).log:
        files.append(Path(log))
    return list(dict.fromkeys(files))


def _pictures(writer: ClipWriter, folder: Path) -> dict[str, Path]:
    names = (f"{writer.stem(number)}.png" for number in writer.frames)
    return {name: folder / name for name in names}
