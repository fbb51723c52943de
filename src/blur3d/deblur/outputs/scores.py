"""A score in words, and as JSON."""

import math
from dataclasses import asdict
from typing import Any

from blur3d.deblur.capture.rig import listing
from blur3d.deblur.scene.scene import Scene
from blur3d.deblur.scoring import MotionScore
from blur3d.deblur.scoring.score import Score


def describe_score(score: Score, scene: Scene) -> str:
    lines = []
    if score.images:
        against = "own frames, re-blurred" if score.against_footage else "sharp truth"
        lines += [
            f"{listing([*score.cameras])}, against the {against}:",
            "region    PSNR    SSIM   LPIPS",
        ]
        for region, each in score.images.items():
            lpips = "-" if each.lpips is None else f"{each.lpips:.4f}"
            lines.append(f"{region:8}{each.psnr:6.2f}{each.ssim:8.4f}{lpips:>8}")
        if seen := [name for name in score.cameras if name not in scene.held_out]:
            lines.append(f"The fit saw {listing(seen)}, so this is no test of a new view.")
    for number, motion in score.motion.items():
        missing = [f"Object {number} was not found."]
        lines += _motion(number, motion, scene) if motion else missing
    if score.motion and (extra := len(scene.objects) - sum(map(bool, score.motion.values()))):
        lines.append(f"Fitted objects that match no true one: {extra}.")
    if score.shutter is not None and score.true_shutter is not None:
        lines.append(f"Shutter: {score.shutter:.3f} of a frame (true: {score.true_shutter:g}).")
    return "\n".join(lines)


def score_json(score: Score) -> dict[str, Any]:
    """Numbers that JSON cannot hold, such as the PSNR of equal pictures, become null."""
    record = asdict(score)
    for number, motion in score.motion.items():
        for name in ("relative_path_error", "relative_velocity_error") if motion else ():
            record["motion"][number][name] = getattr(motion, name)
    return {"format": "blur3d-score", "version": 1} | _finite(record)


def _motion(number: int, motion: MotionScore, scene: Scene) -> list[str]:
    return [
        f"Object {number} (fitted as {motion.fitted_object}), over {motion.frames} frames:",
        f"  path error {motion.path_error:.3g} {scene.length_unit} "
        f"({motion.relative_path_error:.2%} of its extent) "
        f"after an offset of {motion.offset:.3g}; cosine {motion.path_cosine:.4f}",
        f"  velocity error {motion.velocity_error:.3g} {scene.speed_unit} "
        f"({motion.relative_velocity_error:.2%} of RMS speed); cosine {motion.speed_cosine:.4f}",
    ]


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value
