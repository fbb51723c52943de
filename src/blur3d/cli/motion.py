"""`blur3d motion`."""

from pathlib import Path
from typing import Annotated

import tyro

from blur3d.cli._options import Input, Overwrite

Outputs = Annotated[tuple[Path, ...], tyro.conf.UseAppendAction, tyro.conf.arg(aliases=["-o"])]


def main(scene: Input, output: Outputs = (), overwrite: Overwrite = False) -> None:
    """Give each object's path and velocity, in the capture's own frame and units.

    Args:
        scene: The folder that `blur3d fit` wrote.
        output: FILE.csv for a table, FILE.tum for trajectories, or FILE.png, .svg or .pdf for a
            plot of speed and path. Repeat it for several.
    """
    from blur3d.deblur.outputs.motion import describe_motion, write_motion
    from blur3d.deblur.scene.scene import Scene

    fitted = Scene.load(scene)
    print(describe_motion(fitted))
    for path in output:
        for file in write_motion(fitted, path, overwrite=overwrite):
            print(f"Wrote {file}.")
