"""`blur3d blur`."""

from blur3d.cli._jobs import Running, run
from blur3d.cli._options import Flat, Input, Output
from blur3d.jobs.settings import Blurring


def main(
    source: Input,
    output: Output,
    settings: Flat[Blurring],
    running: Flat[Running],
    preview: bool = False,
) -> int:
    """Add motion blur to an image or a folder tree.

    Args:
        source: An image, or a folder of them.
        output: The blurred image, or the folder that mirrors the source.
        preview: Write one picture of the first image, sharp and blurred, with any depth and path.
    """
    if not preview:
        return run(source, output, settings, running)
    from blur3d.jobs import preview as previews

    previews.preview(source, output, settings, running.overwrite)
    print(f"Preview: {output}")
    return 0
