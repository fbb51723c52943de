"""`blur3d restore`."""

from functools import partial
from pathlib import Path
from typing import Any, Literal

from blur3d.cli._jobs import Running
from blur3d.cli._options import Flat, Input, Output
from blur3d.errors import Blur3dError, print_error


def main(
    source: Input,
    output: Output,
    running: Flat[Running],
    fast: bool = False,
    frames: str = ":",
    fps: float | None = None,
    slow: int = 1,
    compare: Path | None = None,
    table: Path | None = None,
    background: Path | None = None,
    mattes: Path | None = None,
    scene: Path | None = None,
    device: Literal["cpu", "cuda", "coreml", "directml"] = "cpu",
    weights: Path | None = None,
) -> int:
    """Take the motion blur out of a video: hand-held, panning or fixed.

    Args:
        source: A video, a folder of its numbered frames, or a folder of videos.
        output: A video, or a folder for its frames. Of many videos, the folder that mirrors them.
        fast: One pass of the network, and no layers.
        frames: The part to write, as START:STOP.
        fps: The rate of a folder of frames (30 if not given), or of a stream that has none.
        slow: Slow motion by this factor, with sharp instants between the frames.
        compare: A video for the recording and the result, side by side.
        table: A CSV file for what was done to each frame.
        background: A picture or clip of the empty scene, or a folder with one for each video.
        mattes: A folder for the sharp opacity of what moves before a fixed camera.
        scene: What `blur3d fit` made of this video and other cameras'. It adds what they saw.
        device: Where the network runs.
        weights: Other weights for the network, from `blur3d train-restorer`.
    """
    from blur3d.io.video import is_frame_folder, parse_frames
    from blur3d.pool import open_pool
    from blur3d.restore.folder import restore_folder
    from blur3d.restore.run import restore

    options: dict[str, Any] = {
        "fast": fast,
        "frames": parse_frames(frames),
        "fps": fps,
        "slow": slow,
    }
    options |= {"compare": compare, "table": table, "background": background, "mattes": mattes}
    options |= {"device": device, "weights": weights, "overwrite": running.overwrite}
    guides, failed = None, False
    if scene:
        from blur3d.deblur import SceneGuide

        guides = partial(SceneGuide.of, scene)
    with open_pool(running.workers, running.scheduler) as pool:
        if not source.is_dir() or is_frame_folder(source):
            guide = guides(source) if guides else None
            report = restore(source, output, guide=guide, pool=pool, show=True, **options)
            print(f"{output}: {report}.")
            return 0
        for name, result in restore_folder(source, output, pool, guides=guides, **options):
            if isinstance(result, Blur3dError):
                failed = True
                print_error(result)
            else:
                print(f"{name}: {result}.", flush=True)
    return int(failed)
