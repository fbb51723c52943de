"""What a fit has to tell its user."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from blur3d.background.pixels import srgb_to_tone, thumbnail
from blur3d.background.registration import drift_px
from blur3d.deblur.capture import Capture, View
from blur3d.deblur.markers import Marker
from blur3d.deblur.optimise.crops import sample_points
from blur3d.deblur.outputs.motion_summary import describe_motion
from blur3d.deblur.scene.scene import Scene
from blur3d.deblur.viewpoint import Viewpoint
from blur3d.errors import Blur3dError

MOST_UNEXPLAINED = 0.4
"""Of the change in the usual camera. Past this, a fit has failed."""
_NOTABLE_DELAY, _NOTABLE_GAIN, _NOTABLE_MISFIT = 0.2, 0.1, 0.15
_DRIFT_FRAMES = 9


def sentences(scene: Scene, capture: Capture) -> Iterator[str]:
    if len(scene.frames) == 1:
        yield "one frame cannot show motion, so the scene is static and keeps any blur"
    elif not scene.objects and not scene.errors:
        yield "nothing moves in this capture, so the scene is static"
    for index, body in enumerate(scene.movers.bodies):
        if body.misfit is not None and (poor := int((body.misfit > _NOTABLE_MISFIT).sum())):
            yield f"object {index} fits poorly in {poor} of its {len(body.frames)} frames"
    for index, name in enumerate(scene.training_cameras):
        yield from _corrections(scene, capture.view(name), index)
        if (left := scene.errors.get(name, (0, 0))[1]) > _NOTABLE_MISFIT:
            yield _unexplained(name, left, _moves(capture.view(name)))


def without_outlines(failure: Exception) -> str:
    return (
        f"{failure}, so parts that never move, such as a planted foot, are missing, and subjects "
        "that touch may be one object; fit again with --overwrite once the models can be had"
    )


def _unexplained(name: str, share: float, moves: bool) -> str:
    return (
        f"{share:.0%} of what moves in {name} is unexplained" + "; it moves during the clip" * moves
    )


def _corrections(scene: Scene, stated: View, index: int) -> Iterator[str]:
    name, fitted, recorded = stated.name, scene.cameras[stated.name], scene.frames.step
    if not np.array_equal(fitted.world_from_camera, stated.world_from_camera):
        given = Viewpoint(stated.camera, stated.world_from_camera, stated.width, stated.height)
        points = _subject(scene)
        moved_px = np.linalg.norm(fitted.project(points)[0] - given.project(points)[0], axis=-1)
        zoom = fitted.camera.fx / stated.camera.fx - 1
        yield (
            f"the pose of {name} is corrected by {np.median(moved_px):.1f} px at the subject, "
            f"and its focal length by {zoom:+.1%}"
        )
    if len(scene.frames) == 1:
        return
    if abs(frames := float(scene.movers.delays[index]) * recorded) > _NOTABLE_DELAY:
        side = "late" if frames > 0 else "early"
        yield f"{name} is {abs(frames):.1f} frames {side}; the fit allows for that"
    if (
        (exposure := float(scene.movers.exposures[index])) != 1
        and not stated.exposure
        and scene.shutter
    ):
        yield f"{name} exposes for {exposure:.0%} of the others' time; the fit allows for that"
    if abs(np.log(gain := scene.gains[index].mean())) > _NOTABLE_GAIN:
        yield f"{name} records {gain:.0%} of the others' light; the fit allows for that"


def _subject(scene: Scene) -> np.ndarray:
    if not scene.movers.bodies:
        return scene.centre[None]
    body = scene.movers.bodies[0]
    return scene.world.points(
        sample_points(body, torch.linspace(body.frames[0], body.frames[-1], 8)).numpy()
    )


def _moves(view: View) -> bool:
    frames = view.frames(slice(None, None, len(view.instants) // _DRIFT_FRAMES + 1))
    return (drift_px([srgb_to_tone(thumbnail(frame)) for frame in frames]) or 0) > 1


def refuse_junk(scene: Scene, folder: Path | None) -> None:
    shares = [scene.errors.get(name, (0, 0))[1] for name in scene.training_cameras]
    if (usual := float(np.quantile(shares, 0.5, method="lower"))) <= MOST_UNEXPLAINED:
        return
    moving = [
        name
        for name, (_, left) in scene.errors.items()
        if _unexplained(name, left, True) in scene.notes
    ]
    if moving:
        cause = (
            f"the picture of {', '.join(moving)} does not hold still; use tripods, or hold it out"
        )
    elif scene.objects:
        cause = (
            "the cameras disagree on it; check the calibration and the clips' order with `blur3d "
            "inspect`, and that the clips start together, or mark the subject with --masks"
        )
    else:
        cause = (
            "nothing could be followed in two cameras; check the calibration with `blur3d "
            "inspect`, and that the clips start together; mask screens out with valid/"
        )
    kept = f" ({folder} has what was fitted)" if folder else ""
    raise Blur3dError(f"the fit leaves {usual:.0%} of what moves unexplained{kept}: {cause}")


def summary(scene: Scene, folder: Path) -> str:
    count, frames = len(scene.objects), len(scene.frames)
    kinds = ", ".join("bending" if each.bends else "rigid" for each in scene.objects)
    lines = [
        f"{folder}: {count} moving object{'s' * (count != 1)}{f' ({kinds})' * bool(count)}, "
        f"from {len(scene.training_cameras)} cameras and {frames} frame{'s' * (frames != 1)}"
    ]
    if scene.objects:
        motion = describe_motion(scene, [Marker(scene, index) for index in range(count)])
        lines += motion.splitlines()
    if scene.shutter:
        lines.append(f"shutter: {scene.shutter:.2f} of the frame interval")
    if shares := {name: 1 - left for name, (_, left) in scene.errors.items()}:
        worst = min(shares, key=shares.__getitem__)
        lines.append(
            f"the fit explains {np.median([*shares.values()]):.0%} of what moves in the usual "
            f"camera, and {shares[worst]:.0%} in the worst, {worst}"
        )
    return "\n".join([*lines, *(f"note: {note}" for note in scene.notes)])
