"""`blur3d fit`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import tyro

from blur3d.cli._options import Flat, Input, Output, Overwrite
from blur3d.deblur.pipeline.options import BlurName, FitOptions, Loss
from blur3d.deblur.rig.known import Known
from blur3d.errors import Blur3dError


def main(
    capture: Input,
    output: Output,
    known: Flat[Known],
    hold_out: Annotated[tuple[str, ...], tyro.conf.UseAppendAction] = (),
    hold_out_every: int | None = None,
    blur: BlurName = "exposure",
    frames: str | None = None,
    scale: float = 1.0,
    fps: float | None = None,
    masks: Path | None = None,
    rig: Path | None = None,
    effort: float = 1.0,
    seed: int = 0,
    device: str = "cpu",
    without: Annotated[tuple[Loss, ...], tyro.conf.UseAppendAction] = (),
    subject: Annotated[tuple[str, ...], tyro.conf.UseAppendAction] = (),
    overwrite: Overwrite = False,
) -> None:
    """Fit a sharp scene, and its objects' 3D motion, to blurred multi-view video.

    Args:
        capture: A folder of videos or frames. Without a calibration, one is found first.
        output: The scene's folder. A killed fit resumes from it.
        hold_out: A camera to leave out, so that its view can be scored; or several, with commas.
        hold_out_every: Leave out the first camera and every Nth after it.
        blur: How blur forms: over the exposure, by DynaMoDe-NeRF's kernel, or not at all.
        frames: A part of the clips, as START:STOP[:STEP].
        scale: Shrink the images by this factor.
        fps: The rate of recording, for frame folders and for videos saved as slow motion.
        masks: A folder with each camera's masks of what moves. Default: the capture's masks/.
        rig: A calibration file, in place of the capture's own.
        effort: Scales the number of training steps.
        seed: The same seed gives the same scene on the same machine.
        device: Where gradient descent runs: cpu, cuda or cuda:N.
        without: A loss of the kernel model to switch off, for ablations.
        subject: A click on a subject that is not found whole, as CAMERA:FRAME:U,V in its video.
    """
    from blur3d.deblur.pipeline.checkpoint import RIG
    from blur3d.deblur.pipeline.findings import summary
    from blur3d.deblur.pipeline.run import fit
    from blur3d.deblur.rig import open_capture

    if hold_out_every is not None and hold_out_every < 2:
        raise Blur3dError(f"--hold-out-every is 2 or more, not {hold_out_every}")
    options = FitOptions((), blur, effort, seed, device, without, subject)
    loaded, found = open_capture(
        capture,
        frames,
        scale,
        fps=fps,
        masks=masks,
        rig=rig,
        known=known,
        kept=output / RIG,
        show=True,
    )
    names = [name.strip() for names in hold_out for name in names.split(",")]
    names += [view.name for view in loaded.views[::hold_out_every]] if hold_out_every else []
    options = replace(options, hold_out=tuple(names))
    print(summary(fit(loaded, output, options, overwrite=overwrite, show=True, rig=found), output))
