"""What each command does to one file."""

import hashlib
import os
import shutil
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass, replace
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

from blur3d.depth.maps import near_depth
from blur3d.errors import Blur3dError
from blur3d.geometry.shake import ANXIETIES, LEVELS
from blur3d.geometry.trajectory import Trajectory
from blur3d.io.depth import write_depth
from blur3d.io.files import atomic
from blur3d.io.images import IMAGE_SUFFIXES, Picture, format_of, read_image, write_image
from blur3d.jobs import sources
from blur3d.jobs.layout import is_photograph, matches
from blur3d.jobs.settings import Blurring, Copying, Estimate, Shaking
from blur3d.synth.apply import blur
from blur3d.synth.noise import Noise
from blur3d.synth.shake import Shake, check_shake_options, without_strays

Facts = dict[str, Any]


@dataclass(frozen=True)
class Task(ABC):
    """Work on the files under `root`, each known by its relative path with forward slashes."""

    root: Path
    settings: Any

    command: ClassVar[str]

    @abstractmethod
    def check(self) -> None:
        """Refuses settings that would fail for every file."""

    def takes(self, name: str) -> bool:
        return Path(name).suffix.lower() in IMAGE_SUFFIXES

    @abstractmethod
    def outputs(self, name: str) -> list[str]:
        """Where its results go in the output folder."""

    def check_output(self, target: Path) -> None:  # noqa: B027
        """Refuses a name that the user gave the result of a single file."""

    @abstractmethod
    def run(self, name: str, targets: list[Path], threads: int) -> tuple[list[Path], Facts]:
        """Writes the results. Returns the files that it read, and facts for the manifest."""


class DepthTask(Task):
    settings: Estimate
    command = "depth"

    def check(self) -> None:
        sources.estimator_of(self.settings)

    def outputs(self, name: str) -> list[str]:
        return [f"{name}.npy"]  # a.jpg and a.png must not share one.

    def check_output(self, target: Path) -> None:
        if target.suffix != ".npy":
            raise Blur3dError(f"{target} needs the suffix .npy")

    def run(self, name: str, targets: list[Path], threads: int) -> tuple[list[Path], Facts]:
        write_depth(targets[0], sources.estimate(read_image(self.root / name), self.settings))
        return [self.root / name, *sources.model_files(self.settings)], {}


class BlurTask(Task):
    settings: Blurring
    command = "blur"

    @cached_property
    def measured(self) -> Trajectory | None:
        if not (file := self.settings.trajectory):
            return None
        exposure = _seconds(self.settings.exposure) if self.settings.exposure else None
        return Trajectory.load(file, exposure, self.settings.at, self.settings.pose_rate)

    def check(self) -> None:
        for option in ("level", "anxiety", "near", "rotation", "drive"):
            if self.measured and getattr(self.settings, option):
                raise Blur3dError(f"--{option} shapes a drawn path; leave it out, or --trajectory")
        for option in ("exposure", "at", "pose-rate"):
            if not self.measured and getattr(self.settings, option.replace("-", "_")) is not None:
                raise Blur3dError(f"--{option} picks from a measured path; give --trajectory")
        _check_shaking(self.settings, self.measured)

    def takes(self, name: str) -> bool:
        file, depths = self.root / name, Path(self.settings.depth)
        beside = depths == self.root and file.stem.endswith(sources.DEPTH_WORDS)
        apart = depths != self.root and file.is_relative_to(depths)
        return super().takes(name) and not (beside or apart or str(file) == self.settings.keep)

    def outputs(self, name: str) -> list[str]:
        return [name]

    def check_output(self, target: Path) -> None:
        format_of(target)

    def run(self, name: str, targets: list[Path], threads: int) -> tuple[list[Path], Facts]:
        shot = sources.read_shot(self.root, name, self.settings)
        shake = shake_of(name, self.settings, self.settings.level or "L2")
        pixels, _, facts = blur_shot(shot, self.settings, shake, self.measured, threads)
        write_image(targets[0], pixels, _lender(shot.picture, self.settings))
        return [*shot.files, *map(Path, filter(None, [self.settings.trajectory]))], facts


class CopyTask(Task):
    """One copy of a data set for each level, along the same paths. Only photographs change."""

    settings: Copying
    command = "testsets"

    def check(self) -> None:
        _check_shaking(self.settings)

    def takes(self, name: str) -> bool:
        if self.settings.only and not matches(name, self.settings.only):
            return False
        is_photograph(name, self.settings.images)  # A doubtful file stops the run before it starts.
        return True

    def outputs(self, name: str) -> list[str]:
        return [f"{level}/{name}" for level in LEVELS]

    def run(self, name: str, targets: list[Path], threads: int) -> tuple[list[Path], Facts]:
        if not is_photograph(name, self.settings.images):
            for target in targets:
                with atomic(target) as partial:
                    shutil.copyfile(self.root / name, partial)
            return [self.root / name], {"copied": True}
        shot = sources.read_shot(self.root, name, self.settings)
        for level, target in zip(LEVELS, targets, strict=True):
            shake = shake_of(name, self.settings, level)
            pixels, _, facts = blur_shot(shot, self.settings, shake, None, threads)
            write_image(target, pixels, _lender(shot.picture, self.settings))
        del facts["shake"]["level"]
        return list(shot.files), facts


TASKS: dict[str, tuple[type[Task], type[Estimate]]] = {
    "blur": (BlurTask, Blurring),
    "depth": (DepthTask, Estimate),
    "testsets": (CopyTask, Copying),
}


def shake_of(name: str, settings: Shaking, level: str) -> Shake:
    """A file's draw depends on the run's seed and its own relative path, and on nothing else."""
    digest = hashlib.sha256(os.fsencode(f"{settings.seed}/{name}")).digest()
    anxiety = settings.anxiety or list(ANXIETIES)[int.from_bytes(digest[6:12]) % len(ANXIETIES)]
    return Shake(level, anxiety, int.from_bytes(digest[:6]))


def blur_shot(
    shot: sources.Shot,
    settings: Shaking,
    shake: Shake,
    measured: Trajectory | None,
    threads: int | None,
) -> tuple[np.ndarray, Trajectory, Facts]:
    """The blurred pixels, the path, and how it was made."""
    _check_metres(settings, measured, shot.depth.needs_for_metres)
    depth, pixels = shot.depth.values, shot.picture.pixels
    facts: Facts = {"camera": asdict(shot.camera), "camera_from": shot.camera_source}
    if not (path := measured):
        near = settings.near or near_depth(depth, shot.keep)
        depth = without_strays(depth, near)
        path = shake.path(near, settings.rotation, settings.drive)
        facts |= {"shake": asdict(shake), "near": near}
    noise = Noise(*settings.noise, seed=shake.noise_seed) if settings.noise else None
    linear = pixels.dtype.kind == "f"  # Files of floats hold linear light.
    blurred = blur(
        pixels,
        depth,
        shot.camera,
        path,
        settings.model,
        None,
        threads,
        noise=noise,
        keep=shot.keep,
        linear=linear,
        alpha=shot.picture.alpha,
    )
    return blurred, path, facts


def _seconds(text: str) -> float | Literal["all"]:
    try:
        return "all" if text == "all" else float(Fraction(text))
    except (ValueError, ArithmeticError):
        raise Blur3dError(
            f"--exposure is seconds, such as 0.01 or 1/120, or all; not {text}"
        ) from None


def _lender(picture: Picture, settings: Shaking) -> Picture:
    return picture if settings.exif else replace(picture, exif=b"")


def _check_metres(settings: Shaking, measured: Trajectory | None, option: str | None) -> None:
    if option and ((measured and measured.length) or settings.near or settings.drive):
        raise Blur3dError(f"the path is in metres and the depth's unit is unknown; give {option}")


def _check_shaking(settings: Shaking, measured: Trajectory | None = None) -> None:
    check_shake_options(settings.near, settings.rotation, settings.drive)
    if settings.noise:
        Noise(*settings.noise)
    sources.check_scene(settings)
    if settings.depth == "model":
        _check_metres(settings, measured, sources.model_needs(settings))
