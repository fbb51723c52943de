"""`blur3d motion`."""

from pathlib import Path
from typing import Annotated, Literal

import tyro

from blur3d.cli._options import Input, Overwrite
from blur3d.errors import Blur3dError, print_error

Outputs = Annotated[tuple[Path, ...], tyro.conf.UseAppendAction, tyro.conf.arg(aliases=["-o"])]


def main(
    source: Input,
    output: Outputs = (),
    points: Path | None = None,
    length: float | None = None,
    ends: Annotated[str | None, tyro.conf.arg(metavar="U,V,U,V")] = None,
    diameter: float | None = None,
    fps: float | None = None,
    readout: float | None = None,
    patch: float | None = None,
    unit: str | None = None,
    unit_error: float = 0.0,
    up: Literal["x", "y", "z", "-x", "-y", "-z"] | None = None,
    camera: str | None = None,
    overwrite: Overwrite = False,
) -> int:
    """Measure paths and speeds: in one video, or in 3D in a fitted scene.

    Args:
        source: A video, a folder of its numbered frames, or the folder that `blur3d fit` wrote.
        output: FILE.csv for a table; FILE.mp4 for the tracks drawn on the footage; FILE.png, .svg
            or .pdf for a plot; FILE.trc for markers. Of a scene also FILE.c3d, and FILE.tum for
            trajectories. Repeat it for several.
        points: A table of points to follow: point,frame,u,v for a video, and point,frame,x,y,z or
            point,frame,camera,u,v for a scene. Or the keypoints of OpenPose, Pose2Sim, DeepLabCut
            or SLEAP. Without it, balls and other things are found.
        length: For a video, the metres between --ends, in the plane of the motion.
        ends: For a video, the pixels at the two ends of --length.
        diameter: For a video, a ball's in metres. It serves in place of --length.
        fps: For a video, the rate at which it was filmed, if it plays at another or states none.
        readout: For a video, the seconds from the sensor's first row to its last; 0 for a global
            shutter. Without it, the errors allow for any.
        patch: For a video, the width in pixels of the surroundings by which a point is followed.
        unit: For a scene, the unit of its poses, if they name none: m, mm, or so many metres.
        unit_error: The standard error of --unit, as a share of it. Speeds' errors include it.
        up: For a scene's .trc and .c3d, the upward axis. Default: as the cameras' horizons suggest.
        camera: For a scene's .mp4, whose video to draw on. Default: the first that was fitted.
    """
    from blur3d.measure.labels import describe_labels
    from blur3d.text.tables import number

    of_a_video = {"length": length, "ends": ends, "diameter": diameter, "fps": fps}
    of_a_video |= {"readout": readout, "patch": patch}
    of_a_scene = {"unit": unit, "unit-error": unit_error or None, "up": up, "camera": camera}
    kind, others = ("video", of_a_scene) if _is_footage(source) else ("scene", of_a_video)
    for name in (name for name, value in others.items() if value is not None):
        raise Blur3dError(f"{source} is a {kind}, which takes no --{name}; leave it out")
    if kind == "video":
        from blur3d.measure import VideoOptions, measure_video

        corners = None if ends is None else tuple(number(cell.strip()) for cell in ends.split(","))
        options = VideoOptions(length, corners, diameter, fps, readout, patch)
        motion = measure_video(
            source, *output, points=points, options=options, overwrite=overwrite, show=True
        )
        for refusal in motion.refusals:
            print_error(refusal)
        print(motion)
        for path in output:
            names = [track.name for track in motion.tracks]
            print(f"Wrote {path}.{describe_labels(path.suffix.lower(), names)}")
        return 1 if motion.refusals else 0

    from blur3d.deblur.markers.points import markers_of, read_points
    from blur3d.deblur.outputs.axes import nearest_axis
    from blur3d.deblur.outputs.motion import check_measured, write_markers
    from blur3d.deblur.outputs.motion_summary import describe_file, describe_motion
    from blur3d.deblur.scene.scene import Scene
    from blur3d.deblur.scene.units import in_unit

    own = Scene.load(source)
    fitted, up = in_unit(own, unit, unit_error), up or nearest_axis(own.up)
    markers, refusals = read_points(own, points) if points else (markers_of(own), [])
    for refusal in refusals:
        print_error(refusal)
    check_measured(markers := [marker.within(fitted) for marker in markers])
    print(describe_motion(fitted, markers))
    for path in output:
        files = write_markers(
            fitted, markers, path, points, up=up, camera=camera, overwrite=overwrite, show=True
        )
        for file in files:
            print(describe_file(file, markers, up))
    return 1 if refusals else 0


def _is_footage(source: Path) -> bool:
    from blur3d.io.video import is_frame_folder, is_video

    if source.is_dir():
        return not (source / "scene.json").exists() and is_frame_folder(source)
    return is_video(source) or (source.is_file() and source.name != "scene.json")
