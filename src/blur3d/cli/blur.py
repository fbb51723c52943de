"""`blur3d blur`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from blur3d.cli._jobs import Running, print_facts, run
from blur3d.cli._options import Flat, Input, Output
from blur3d.errors import Blur3dError, print_error
from blur3d.jobs.settings import Blurring, ClipBlurring, given


def main(
    source: Input,
    output: Output,
    settings: Flat[ClipBlurring],
    running: Flat[Running],
    clip: bool = False,
    write_flow: Path | None = None,
    boxes: Path | None = None,
    write_boxes: Path | None = None,
    preview: bool = False,
) -> int:
    """Add motion blur to an image, a video or a folder tree.

    Args:
        source: An image or a video, or a folder of them.
        output: The blurred image or video, or a folder: for a clip's frames, or to mirror a tree.
        clip: Take a folder's numbered pictures as one clip, or take its videos and not its images.
        write_flow: A folder for each pixel's travel over the exposure, as .flo files.
        boxes: A clip's boxes as MOTChallenge's text, to follow a rolling shutter.
        write_boxes: The file for those boxes, where the blurred clip shows them.
        preview: Write one picture of the first image, sharp and blurred, with any depth and path.
    """
    asked = clip or boxes or write_boxes or given(settings, "shutter", "fps", "frames")
    if asked or _is_clip(source, output):
        if preview:
            raise Blur3dError("--preview shows an image; try a clip's settings with --frames 0:30")
        labels = {"write_flow": write_flow, "boxes": boxes, "write_boxes": write_boxes}
        return _run_clips(source, output, settings, running, labels)
    still = Blurring(**{name: vars(settings)[name] for name in vars(Blurring())})
    if not preview:
        return run(source, output, still, running, write_flow)
    if write_flow:
        raise Blur3dError("--preview writes one picture; leave --write-flow out")
    from blur3d.jobs import preview as previews

    previews.preview(source, output, still, running.overwrite)
    print(f"Preview: {output}")
    return 0


def _is_clip(source: Path, output: Path) -> bool:
    """Pictures are separate images unless they are to become a video."""
    from blur3d.io.images import IMAGE_SUFFIXES
    from blur3d.io.tree import walk

    def files() -> Iterable[Path]:
        return (source / name for name in walk(source, output)) if source.is_dir() else [source]

    has_images = any(file.suffix.lower() in IMAGE_SUFFIXES for file in files())
    if has_images and (output.is_dir() or output.suffix.lower() in ("", *IMAGE_SUFFIXES)):
        return False
    from blur3d.io.video import VIDEO_SUFFIXES, is_video  # FFmpeg takes a moment to load.

    return output.suffix.lower() in VIDEO_SUFFIXES if has_images else any(map(is_video, files()))


def _run_clips(
    source: Path, output: Path, settings: ClipBlurring, running: Running, labels: dict[str, Any]
) -> int:
    from blur3d.io.video import is_frame_folder
    from blur3d.jobs.clips.run import blur_video, blur_videos
    from blur3d.pool import open_pool

    options: dict[str, Any] = vars(settings) | labels
    options |= {"overwrite": running.overwrite, "show": True}
    with open_pool(running.workers, running.scheduler) as pool:
        if not source.is_dir() or is_frame_folder(source):
            report = blur_video(source, output, pool=pool, **options)
            print(f"{output}: {report}.")
            print_facts(source.name, report.facts, settings)
            print(f"Manifest: {report.manifest}")
            return 0
        failed = False
        for name, result in blur_videos(source, output, pool, **options):
            if isinstance(result, Blur3dError):
                failed = True
                print_error(result)
            else:
                print(f"{name}: {result}.", flush=True)
    return int(failed)
