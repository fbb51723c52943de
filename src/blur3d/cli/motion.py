"""`blur3d motion`."""

from pathlib import Path
from typing import Annotated, Literal

import tyro

from blur3d.cli._options import Input, Overwrite
from blur3d.errors import print_error

Outputs = Annotated[tuple[Path, ...], tyro.conf.UseAppendAction, tyro.conf.arg(aliases=["-o"])]


def main(
    scene: Input,
    output: Outputs = (),
    points: Path | None = None,
    unit: str | None = None,
    unit_error: float = 0.0,
    up: Literal["x", "y", "z", "-x", "-y", "-z"] | None = None,
    overwrite: Overwrite = False,
) -> int:
    """Give the path, speed and spin of each object, or of any points on them.

    Args:
        scene: The folder that `blur3d fit` wrote.
        output: FILE.csv for a table; FILE.trc or FILE.c3d for markers; FILE.tum for trajectories;
            or FILE.png, .svg or .pdf for a plot of speed and path. Repeat it for several.
        points: A table of points to follow, with the columns point,frame,x,y,z or, for clicks in
            a camera's video, point,frame,camera,u,v.
        unit: The unit of the capture's poses, if it names none: m, mm, or so many metres.
        unit_error: The standard error of --unit, as a share of it. Speeds' errors include it.
        up: The poses' upward axis, for .trc and .c3d. Default: as the cameras' horizons suggest.
    """
    from blur3d.deblur.markers.points import markers_of, read_points
    from blur3d.deblur.outputs.axes import nearest_axis
    from blur3d.deblur.outputs.motion import check_measured, write_markers
    from blur3d.deblur.outputs.motion_summary import describe_file, describe_motion
    from blur3d.deblur.scene.scene import Scene
    from blur3d.deblur.scene.units import in_unit

    own = Scene.load(scene)
    fitted, up = in_unit(own, unit, unit_error), up or nearest_axis(own.up)
    markers, refusals = read_points(own, points) if points else (markers_of(own), [])
    for refusal in refusals:
        print_error(refusal)
    check_measured(markers := [marker.within(fitted) for marker in markers])
    print(describe_motion(fitted, markers))
    for path in output:
        for file in write_markers(fitted, markers, path, [points] if points else [], up, overwrite):
            print(describe_file(file, markers, up))
    return 1 if refusals else 0
