"""`blur3d motion`."""

from pathlib import Path
from typing import Annotated

import tyro

from blur3d.cli._options import Input, Overwrite
from blur3d.errors import Blur3dError
from blur3d.text.tables import number

Outputs = Annotated[tuple[Path, ...], tyro.conf.UseAppendAction, tyro.conf.arg(aliases=["-o"])]


def main(
    scene: Input,
    output: Outputs = (),
    points: Path | None = None,
    unit: str | None = None,
    overwrite: Overwrite = False,
) -> None:
    """Give the path, speed and spin of each object, or of any points on them.

    Args:
        scene: The folder that `blur3d fit` wrote.
        output: FILE.csv for a table; FILE.trc or FILE.c3d for markers; FILE.tum for trajectories;
            or FILE.png, .svg or .pdf for a plot of speed and path. Repeat it for several.
        points: A table of points to follow, with the columns point,frame,x,y,z or, for clicks in
            a camera's video, point,frame,camera,u,v.
        unit: The unit of the capture's poses, if it names none: m, mm, or so many metres.
    """
    from blur3d.deblur.outputs.motion import trusted_markers, write_markers
    from blur3d.deblur.outputs.motion_summary import describe_motion
    from blur3d.deblur.scene.scene import Scene

    fitted = Scene.load(scene)
    markers = trusted_markers(fitted, points)
    if unit is not None:
        if fitted.unit and unit != fitted.unit:
            raise Blur3dError(f"{scene} is in {fitted.unit} already; leave --unit out")
        fitted = fitted.measured_in(*_unit_and_factor(unit))
        markers = [marker.within(fitted) for marker in markers]
    print(describe_motion(fitted, markers))
    for path in output:
        for file in write_markers(fitted, markers, path, [points] if points else [], overwrite):
            print(f"Wrote {file}.")


def _unit_and_factor(given: str) -> tuple[str, float]:
    if given in ("m", "mm"):
        return given, 1.0
    if not 1e-9 < number(given) < 1e9:
        raise Blur3dError(f"--unit is m, mm, or the metres in one unit of the poses, not {given!r}")
    return "m", number(given)
