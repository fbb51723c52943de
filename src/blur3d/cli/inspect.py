"""`blur3d inspect`."""

from pathlib import Path
from typing import Annotated

import tyro

from blur3d.cli._options import Input, Overwrite


def main(
    capture: Input,
    output: Annotated[Path | None, tyro.conf.arg(aliases=["-o"])] = None,
    frames: str | None = None,
    scale: float = 1.0,
    fps: float | None = None,
    rig: Path | None = None,
    overwrite: Overwrite = False,
) -> None:
    """Say what a capture holds, draw its rig, and name cameras that look wrong.

    Args:
        capture: A folder of videos or frames, with their poses.
        output: The drawing of the rig. Default: NAME-rig.png in the current folder.
        frames: A part of the clips, as START:STOP or START:STOP:STEP.
        scale: Shrink the images by this factor.
        fps: The rate of recording, where the files state none or another.
        rig: A calibration file, in place of the capture's own.
    """
    from blur3d.deblur.capture import load_capture
    from blur3d.deblur.inspection import describe, draw_rig, inspect_capture
    from blur3d.deblur.outputs.guard import guard_captures
    from blur3d.io.images import format_of

    loaded = load_capture(capture, frames, scale, fps=fps, rig=rig)
    output = output or Path(f"{loaded.path.resolve().name}-rig.png")
    format_of(output)
    with guard_captures(
        output, capture=loaded.path, inputs=loaded.outside, overwrite=overwrite
    ) as writing:
        inspection = inspect_capture(loaded, show=True)
        print(describe(inspection))
        draw_rig(inspection, writing.drafts[0])
    print(f"The rig is drawn in {output}.")
