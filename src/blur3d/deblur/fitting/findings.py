"""What a fit has to tell its user."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from blur3d.deblur.scene.scene import Scene

_NOTABLE_DELAY, _NOTABLE_GAIN, _NOTABLE_MISFIT = 0.2, 0.1, 0.15


def sentences(scene: Scene, stray: float, misfits: Sequence[float]) -> Iterator[str]:
    """`stray` is the share of moving pixels beside all objects, and a misfit an object's error."""
    if not scene.objects and not stray:
        yield "nothing moves in this capture, so the scene is static"
    if stray:
        count = len(scene.movers.remainders)
        fate = (
            f"it is kept as recorded, blur included, in {count} frames"
            if count
            else "the cameras do not agree on where it is, so renders lack it"
        )
        yield (
            f"something moves that no object explains ({max(stray, 0.01):.0%} of the moving "
            f"pixels); {fate}"
        )
    for index, misfit in enumerate(misfits):
        if misfit > _NOTABLE_MISFIT:
            yield (
                f"object {index} leaves {misfit:.0%} of the change around it unexplained; "
                "its look and its motion may be wrong"
            )
    if len(scene.frames) == 1:
        return
    for (name, delay), gain in zip(scene.delays.items(), scene.gains.mean(axis=1), strict=True):
        if abs(frames := delay * scene.fps * scene.frames.step) > _NOTABLE_DELAY:
            side = "late" if frames > 0 else "early"
            yield f"{name} is {abs(frames):.1f} frames {side}; the fit allows for that"
        if abs(np.log(gain)) > _NOTABLE_GAIN:
            yield f"{name} records {gain:.0%} of the others' light; the fit allows for that"


def summary(scene: Scene, folder: Path) -> str:
    count, frames = len(scene.objects), len(scene.frames)
    lines = [
        f"{folder}: {count} moving object{'s' * (count != 1)}, "
        f"from {len(scene.training_cameras)} cameras and {frames} frame{'s' * (frames != 1)}"
    ]
    for index, each in enumerate(scene.objects):
        speeds = np.linalg.norm(each.velocity(each.times), axis=1)
        lines.append(
            f"object {index}: {'bending' if each.bends else 'rigid'}, "
            f"frames {each.frames[0]} to {each.frames[-1]}, "
            f"speed {speeds.min():.3g} to {speeds.max():.3g} units a {scene.clock.unit}"
        )
    if scene.shutter:
        lines.append(f"shutter: {scene.shutter:.2f} of the frame interval")
    return "\n".join([*lines, *(f"note: {note}" for note in scene.notes)])
