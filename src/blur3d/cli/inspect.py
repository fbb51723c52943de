"""`blur3d inspect`."""

from pathlib import Path
from typing import Annotated

import tyro

from blur3d.cli._options import Input


def main(
    capture: Input,
    output: Annotated[Path | None, tyro.conf.arg(aliases=["-o"])] = None,
    frames: str | None = None,
    scale: float = 1.0,
    fps: float | None = None,
) -> None:
    """Say what a capture holds, draw its rig, and name cameras that look wrong.

    Args:
        capture: A folder of videos or frames, with their poses.
        output: The drawing of the rig. Default: NAME-rig.png in the current folder.
        frames: A part of the clips, as START:STOP or START:STOP:STEP.
        scale: Shrink the images by this factor.
        fps: The rate of recording, where the files state none or another.
    """
    from blur3d.deblur.capture import load_capture
    from blur3d.deblur.capture.discover import protect
    from blur3d.deblur.inspection import describe, draw_rig, inspect_capture
    from blur3d.io.images import format_of

    loaded = load_capture(capture, frames, scale, fps=fps)
    output = output or Path(f"{loaded.path.resolve().name}-rig.png")
    format_of(output)
    protect(loaded.path, output)
    inspection = inspect_capture(loaded, show=True)
    print(describe(inspection))
    draw_rig(inspection, output)
    print(f"The rig is drawn in {output}.")
