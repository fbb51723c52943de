"""`blur3d restore`."""

from functools import partial
from pathlib import Path

from blur3d.cli._jobs import Running
from blur3d.cli._options import Flat, Input, Output
from blur3d.errors import Blur3dError, print_error


def main(
    source: Input,
    output: Output,
    running: Flat[Running],
    slow: int = 1,
    background: Path | None = None,
    mattes: Path | None = None,
    scene: Path | None = None,
) -> int:
    """Take the motion blur out of a video from a fixed camera.

    Args:
        source: A video, or a folder of them.
        output: A video, or a folder for 000.png, 001.png, …. Of a folder, the one that mirrors it.
        slow: Slow motion by this factor, with sharp instants between the frames.
        background: A picture or clip of the empty scene, or a folder with one for each video.
        mattes: A folder for the sharp opacity of what moves.
        scene: What `blur3d fit` made of this video and other cameras'. It adds what they saw.
    """
    from blur3d.pool import open_pool
    from blur3d.restore.folder import restore_folder
    from blur3d.restore.run import restore

    guides = None
    if scene:
        from blur3d.deblur import SceneGuide

        guides = partial(SceneGuide.of, scene)
    failed, overwrite = False, running.overwrite
    with open_pool(running.workers, running.scheduler) as pool:
        if not source.is_dir():
            report = restore(
                source,
                output,
                slow=slow,
                background=background,
                mattes=mattes,
                guide=guides(source) if guides else None,
                overwrite=overwrite,
                pool=pool,
                show=True,
            )
            print(f"{output}: {report}.")
            return 0
        for name, result in restore_folder(
            source,
            output,
            pool,
            slow=slow,
            background=background,
            mattes=mattes,
            guides=guides,
            overwrite=overwrite,
        ):
            if isinstance(result, Blur3dError):
                failed = True
                print_error(result)
            else:
                print(f"{name}: {result}.", flush=True)
    return int(failed)
