"""`blur3d calibrate`."""

from blur3d.cli._options import Flat, Input, Output, Overwrite
from blur3d.deblur.rig.known import Known


def main(
    folder: Input,
    output: Output,
    known: Flat[Known] = Known(),  # noqa: B008
    fps: float | None = None,
    overwrite: Overwrite = False,
) -> None:
    """Find the poses, lenses and clocks of fixed cameras from their videos.

    Args:
        folder: One video for each camera. If it has poses, they stay and only clocks are found.
        output: A .toml file, which Pose2Sim and Anipose read too.
        fps: The rate of recording, for frame folders and for videos saved as slow motion.
    """
    from blur3d.deblur.rig.calibration import calibrate
    from blur3d.deblur.rig.report import describe

    print(describe(calibrate(folder, output, known, fps=fps, overwrite=overwrite, show=True)))
    print(f"The calibration is in {output}.")
