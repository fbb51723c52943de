"""`blur3d blur`."""

from pathlib import Path

from blur3d.cli._jobs import Running, run
from blur3d.cli._options import Flat, Input, Output
from blur3d.errors import Blur3dError
from blur3d.jobs.settings import Blurring


def main(
    source: Input,
    output: Output,
    settings: Flat[Blurring],
    running: Flat[Running],
    preview: bool = False,
) -> int:
    """Add depth-consistent camera blur to an image or a folder tree.

    Args:
        source: An image, or a folder of them.
        output: The blurred image, or the folder that mirrors the source.
        preview: Write one picture of sharp, depth, path and L1 to L3 instead. Of a folder, it
            shows the first image.
    """
    if not preview:
        return run(source, output, settings, running)
    _preview(source, output, settings)
    print(f"Preview: {output}")
    return 0


def _preview(source: Path, output: Path, settings: Blurring) -> None:
    from blur3d.jobs.layout import walk
    from blur3d.jobs.preview import draw_preview
    from blur3d.jobs.run import check_not_input, make_task
    from blur3d.jobs.sources import named_paths, read_shot
    from blur3d.jobs.tasks import BlurTask

    task = make_task(source, settings)
    assert isinstance(task, BlurTask)
    names = filter(task.takes, walk(task.root, output)) if source.is_dir() else iter([source.name])
    if (name := next(names, None)) is None:
        raise Blur3dError(f"{source} holds no images")
    task.check_output(output)
    check_not_input(output, [source.resolve(), *named_paths(task.settings)])
    task.check()
    shot = read_shot(task.root, name, task.settings)
    draw_preview(output, shot, name, task.settings, task.measured)
