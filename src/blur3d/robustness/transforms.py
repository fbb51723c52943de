"""The augmentation of each recipe and of each test set."""

from dataclasses import replace
from typing import Any

from blur3d.augment import CCMBA, MBA, CCMBADepthBlur, DepthBlur, MotionBlur, RandMBA, Transform
from blur3d.errors import Blur3dError
from blur3d.geometry.shake import LEVELS
from blur3d.robustness.settings import Blur, Job
from blur3d.synth.motion import Motion
from blur3d.synth.noise import Noise
from blur3d.synth.platforms import PLATFORMS

ROTATION = 0.5
"""The share of a handheld streak that comes from turning."""
NOISE = Noise(shot=2e-4, read=1e-3)

_EXPOSURE_S, _READOUT_S = 1 / 50, 0.03
_TRAINING_EXPOSURE_S = 1 / 60, 1 / 30
"""From the limit that `tolerance` finds for the cpu preset's sharp model, to twice that."""


def recipe_transform(job: Job) -> Transform | None:
    """None for a recipe that uses none of ours."""
    blur, p = job.blur, job.probability
    if job.recipe == "motion":
        return MotionBlur(p=p, motion=_training_motion(job))
    levels = [blur.strength * size for size in LEVELS.values()]
    return {
        "finetuning": MBA(levels, 1),
        "mba": MBA(levels, p),
        "randmba": RandMBA(levels, p),
        "ccmba": CCMBA(levels, p),
        "dmba": DepthBlur(levels, p, **_dmba(blur)),
        "ccmba+dmba": CCMBADepthBlur(levels, p, **_dmba(blur)),
        "dmba+rotation": DepthBlur(levels, p, **_dmba(blur, rotation=ROTATION)),
        "dmba+noise": DepthBlur(levels, p, **_dmba(blur, noise=NOISE)),
    }.get(job.recipe)


def _training_motion(job: Job) -> Motion:
    """A depth network's loss compares the sharp frames, so nothing may skew what it sees."""
    mixed = Motion.of(
        "car",
        exposure=_TRAINING_EXPOSURE_S,
        turn=(0, job.blur.strength * LEVELS["L3"] / _EXPOSURE_S),
        speed=(0, 10),
        readout=(0, _READOUT_S),
        noise=NOISE,
    )
    motion = Motion.of(job.motion or mixed)
    return replace(motion, readout=0) if job.network.task == "depth" else motion


def set_transform(name: str | Motion, blur: Blur) -> Transform | None:
    """`sharp`; `L1` to `L3`, by DMBA; four kinds of blur that DMBA did not make; or a motion.

    `kernel-L1` to `kernel-L3` convolve the whole image with a 2D kernel. `handheld-L1` to
    `handheld-L3` use the other blur model, with rotation and sensor noise. `turning` is a drone's
    turn and noise, and `rolling` the same under a rolling shutter. A motion is a `Motion`, a
    platform's name or a .json file.
    """
    if isinstance(name, Motion) or name in PLATFORMS or name.lower().endswith(".json"):
        return MotionBlur(p=1, motion=name)
    if name == "sharp":
        return None
    kind, _, level = name.rpartition("-")
    if name not in LEVELS and not (
        level in LEVELS and kind in ("kernel", "handheld", "turning", "rolling")
    ):
        raise Blur3dError(
            "a test set is sharp, L1, L2, L3, a level after kernel-, handheld-, turning- or "
            f"rolling-, a platform ({', '.join(PLATFORMS)}) or a motion's .json file, not {name!r}"
        )
    size = blur.strength * LEVELS[level]
    if kind == "kernel":
        return MBA(size, 1)
    if kind in ("turning", "rolling"):
        turn = {"exposure": _EXPOSURE_S, "turn": size / _EXPOSURE_S, "speed": 0}
        readout = _READOUT_S if kind == "rolling" else 0
        return MotionBlur(p=1, motion=Motion.of("drone", **turn, readout=readout))
    if kind == "handheld":
        other = replace(blur, model="paper" if blur.model == "physical" else "physical")
        return DepthBlur(size, 1, **_dmba(other, ROTATION, NOISE))
    return DepthBlur(size, 1, **_dmba(blur))


def _dmba(blur: Blur, rotation: float = 0, noise: Noise | None = None) -> dict[str, Any]:
    """All spelled out, so that the recipes stay the paper's whatever `DepthBlur` defaults to."""
    return {"model": blur.model, "near": blur.near, "rotation": rotation, "noise": noise}
