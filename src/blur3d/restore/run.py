"""Restoring a video from file to file."""

import shutil
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

from blur3d.errors import Blur3dError
from blur3d.io.outputs import Folder, guard
from blur3d.io.video import VIDEO_SUFFIXES, check_writable, copy_video, join_parts
from blur3d.pool import Pool, open_pool
from blur3d.progress import progress
from blur3d.restore.footage import Footage
from blur3d.restore.guide import Guide
from blur3d.restore.stretch import FRAMES, MATTES, PART, Job, Stretch
from blur3d.restore.survey import SPAN_FRAMES, moving_camera, parts

MOST_SLOW = 100
_STRETCH_FRAMES = 5, 30
_STRETCH_PIXELS = 25_000_000
_STRETCHES = 16
"""What a short clip is cut into, whatever the workers, so that any can resume it."""


@dataclass(frozen=True)
class Report:
    """What `restore` did. `str` says it in a line."""

    frames: int
    restored: int = 0
    """How many frames were changed."""
    exposure_s: float = 0.0
    streak_px: float = 0.0
    """The longest streaks that were restored."""
    unsteady: int = 0
    """Frames left as recorded, because the camera moved or the scene changed."""
    done_before: bool = False

    def __str__(self) -> str:
        if self.done_before:
            return "done before"
        left = f"; the background does not hold still in {self.unsteady}, which stay as recorded"
        left *= bool(self.unsteady)
        if not self.restored:
            return f"found no motion blur to take away in {self.frames} frames{left}"
        if not self.exposure_s:
            return f"restored {self.restored} of {self.frames} frames by the scene alone{left}"
        exposure = (
            f"1/{1 / self.exposure_s:.0f}" if self.exposure_s < 0.2 else f"{self.exposure_s:.2g}"
        )
        return (
            f"restored {self.restored} of {self.frames} frames, with an exposure of about "
            f"{exposure} s and streaks of up to {self.streak_px:.0f} px{left}"
        )


def restore(
    video: Path | str,
    output: Path | str,
    *,
    slow: int = 1,
    background: Path | str | None = None,
    mattes: Path | str | None = None,
    guide: Guide | None = None,
    overwrite: bool = False,
    pool: Pool | None = None,
    show: bool = False,
    among: Path | None = None,
) -> Report:
    """Takes the motion blur out of a fixed camera's video.

    Args:
        video: The recording.
        output: A video, or a folder for 000.png, 001.png, ….
        slow: Draws `slow` − 1 instants between each two frames.
        background: A picture or clip of the empty scene.
        mattes: A folder for the opacity of what moves in each picture.
        guide: A 3D fit of this video and others, as `blur3d.deblur.SceneGuide.of` gives it.
        overwrite: Whether another result may be replaced.
        pool: Where the work runs; by default on all cores.
        show: Whether to show progress.
        among: A folder of inputs, none of which may be replaced.
    """
    video, output = Path(video), Path(output)
    empty = None if background is None else Path(background).absolute()
    if not 1 <= slow <= MOST_SLOW:
        raise Blur3dError(f"--slow is from 1 to {MOST_SLOW}, not {slow}")
    if empty and not empty.is_file():
        raise Blur3dError(f"the background {background} is no file; name a picture or a clip")
    footage, as_video = Footage.open(video), is_video_name(output)
    if as_video:
        check_writable(footage.info, output)
    outputs = [output if as_video else Folder(output), *([Folder(Path(mattes))] if mattes else [])]
    inputs = [path for path in (video, empty, among, guide and guide.folder) if path]
    settings = "restore", video, empty, slow, bool(mattes), *([repr(guide)] if guide else [])
    with (
        guard(*outputs, inputs=inputs, job=settings, overwrite=overwrite) as writing,
        nullcontext(pool) if pool else open_pool() as pool,
    ):
        if writing.done:
            return Report(footage.info.frame_count, done_before=True)
        job = Job(
            footage, writing.work, output if as_video else None, slow, empty, bool(mattes), guide
        )
        return _run(job, writing.drafts, pool, show)


def is_video_name(output: Path) -> bool:
    """Whether `output` names a video or a folder. Another file's ending is refused."""
    if output.is_dir() or not output.suffix[1:2].isalpha():
        return False
    if output.suffix.lower() not in VIDEO_SUFFIXES:
        raise Blur3dError(f"cannot write {output}; name a video such as sharp.mp4, or a folder")
    return True


def _run(job: Job, drafts: tuple[Path, ...], pool: Pool, show: bool) -> Report:
    info, shutters = job.footage.info, _survey(job, pool, show)
    unsteady = sum(len(span) for span, shutter in shutters.items() if shutter is None)
    blurred = [shutter for shutter in shutters.values() if shutter]
    if job.video and job.slow == 1 and not (blurred or job.mattes or job.guide):
        copy_video(drafts[0], info)
        return Report(info.frame_count, unsteady=unsteady)
    size = min(info.frame_count // _STRETCHES, _STRETCH_PIXELS // (info.width * info.height))
    size = sorted([size, *_STRETCH_FRAMES])[1]
    stretches = [Stretch(frames, span) for span in shutters for frames in parts(span, size)]
    restored, streak_px = 0, 0.0
    with progress(f"Restoring {info.path.name}", info.frame_count, show=show) as advance:
        for stretch, future in pool.in_order(job.restore, stretches, job.footage.bytes_at_work):
            note = future.result()
            restored, streak_px = restored + note.restored, max(streak_px, note.streak_px)
            unsteady += note.strays
            advance(len(stretch.frames))
    _assemble(job, [job.folder(stretch) for stretch in stretches], drafts, bool(restored))
    exposure_s = median(blurred) / info.fps if restored and blurred else 0.0
    return Report(info.frame_count, restored, exposure_s, streak_px, unsteady)


def _survey(job: Job, pool: Pool, show: bool) -> dict[range, float | None]:
    """Each span's shutter. Refuses as soon as the camera has moved in half of them."""
    info, shutters = job.footage.info, {}
    spans = parts(range(info.frame_count), SPAN_FRAMES)
    work = partial(job.shutter, threads=max(pool.capacity() // len(spans), 1))
    with progress(f"Surveying {info.path.name}", info.frame_count, show=show) as advance:
        for span, future in pool.in_order(work, spans, job.footage.bytes_at_work):
            shutters[span] = future.result()
            if 2 * list(shutters.values()).count(None) >= len(spans):
                shutil.rmtree(job.work, ignore_errors=True)  # There is nothing to resume.
                raise moving_camera(job.footage)
            advance(len(span))
    return shutters


def _assemble(job: Job, folders: list[Path], drafts: tuple[Path, ...], changed: bool) -> None:
    if job.video and (changed or job.slow > 1):
        join_parts(drafts[0], job.footage.info, [f / PART for f in folders], slow=job.slow)
    elif job.video:
        copy_video(drafts[0], job.footage.info)
    for kind, draft in zip((FRAMES, MATTES), drafts, strict=False):
        for file in (file for folder in folders for file in sorted(folder.glob(f"{kind}/*.png"))):
            file.replace(draft / file.name)
