"""What each command does to one file."""

import shutil
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from blur3d.errors import Blur3dError
from blur3d.geometry.shake import LEVELS
from blur3d.io.depth import write_depth
from blur3d.io.files import atomic
from blur3d.io.images import IMAGE_SUFFIXES, format_of, read_image, write_image
from blur3d.jobs import plans, sources
from blur3d.jobs.flows import write_flow
from blur3d.jobs.followers import Followers
from blur3d.jobs.layout import is_photograph, matches
from blur3d.jobs.plans import Facts, Plan
from blur3d.jobs.settings import (
    FORMAT,
    Blurring,
    ClipBlurring,
    Copying,
    DepthModel,
    Shaking,
    given,
    method_of,
)
from blur3d.synth.warp import Warp


@dataclass(frozen=True)
class Task(ABC):
    """Work on the files under `root`, each known by its relative path with forward slashes."""

    root: Path
    settings: Any
    first_format: int = field(default=FORMAT, compare=False)
    """That of the job's first run. It reads and blurs as it did then, so that it replays."""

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
    settings: DepthModel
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


class _ShakingTask(Task):
    settings: Shaking

    def check(self) -> None:
        plans.check(self.settings)
        sources.check_scene(self.settings, self.first_format)

    def _shot(self, name: str) -> sources.Shot:
        return sources.read_shot(self.root, name, self.settings, self.first_format)

    def _write(self, plan: Plan, target: Path, threads: int) -> None:
        picture = plan.shot.picture
        pixels = plan.render(self.settings.model, threads, self.first_format)
        write_image(target, pixels, picture if self.settings.exif else replace(picture, exif=b""))


class BlurTask(_ShakingTask):
    settings: Blurring
    command = "blur"

    def takes(self, name: str) -> bool:
        file, own = self.root / name, self.settings
        maps = {own.depth: sources.DEPTH_WORDS, own.instances: "instances", own.flow: "flow"}
        for path, words in ((Path(path), words) for path, words in maps.items() if path):
            if file.stem.endswith(words) if path == self.root else file.is_relative_to(path):  # type: ignore[arg-type]
                return False
        return super().takes(name) and str(file) != own.keep

    def outputs(self, name: str) -> list[str]:
        return [name]

    def check_output(self, target: Path) -> None:
        format_of(target)

    def run(self, name: str, targets: list[Path], threads: int) -> tuple[list[Path], Facts]:
        self._write(plan := self._plan(name), targets[0], threads)
        return list(plan.files), plan.facts

    def _plan(self, name: str) -> Plan:
        level = self.settings.level or "L2"
        return plans.plan(self.root, name, self.settings, self._shot(name), level)


class FlowTask(BlurTask):
    """The motion field of each image that a `BlurTask` with these settings makes."""

    command = "blur --write-flow"

    def outputs(self, name: str) -> list[str]:
        return [f"{name}.flo"]  # a.jpg and a.png must not share one.

    def check_output(self, target: Path) -> None: ...

    def run(self, name: str, targets: list[Path], threads: int) -> tuple[list[Path], Facts]:
        write_flow(targets[0], (plan := self._plan(name)).warp(self.first_format).flow)
        return list(plan.files), plan.facts


class ClipTask(_ShakingTask):
    """One video, or one folder of frames. `blur3d.jobs.clips` does it, a stretch at a time."""

    settings: ClipBlurring
    command = "blur --clip"

    def check(self) -> None:
        own = self.settings
        if own.shutter is not None:
            for option in given(own, *vars(own)):
                if option not in ("shutter", "fps", "frames", "noise", "seed", "transfer", "exif"):
                    raise Blur3dError(
                        "--shutter blurs by the clip's own motion; "
                        f"leave --{option.replace('_', '-')} out"
                    )
        elif method_of(own) in ("level", "trajectory"):
            raise Blur3dError(
                "a level, a trajectory or --depth alone describes one exposure; for a clip give "
                "--platform, --streak, --turn, --imu or --shutter"
            )
        super().check()

    def outputs(self, name: str) -> list[str]:
        return [name]

    def run(self, name: str, targets: list[Path], threads: int) -> tuple[list[Path], Facts]:
        from blur3d.jobs.clips.run import make_again

        return make_again(self, name, targets, threads)


class CopyTask(_ShakingTask):
    """A copy of a data set under a motion, or one for each level along the same paths."""

    settings: Copying
    command = "testsets"

    @cached_property
    def _followers(self) -> Followers | None:
        rolling = method_of(self.settings) == "motion" and plans.motion_of(self.settings).readout
        return Followers(self.root, self.settings.images) if rolling else None

    def takes(self, name: str) -> bool:
        if self.settings.only and not matches(name, self.settings.only):
            return False
        is_photograph(name, self.settings.images)  # A doubtful file stops the run before it starts.
        return True

    def outputs(self, name: str) -> list[str]:
        by_level = method_of(self.settings) == "level"
        return [f"{level}/{name}" for level in LEVELS] if by_level else [name]

    def run(self, name: str, targets: list[Path], threads: int) -> tuple[list[Path], Facts]:
        if not is_photograph(name, self.settings.images):
            return self._copy(name, targets)
        shot = self._shot(name)
        for level, target in zip(LEVELS, targets, strict=False):
            plan = plans.plan(self.root, name, self.settings, shot, level)
            self._write(plan, target, threads)
        plan.facts.get("shake", {}).pop("level", None)
        return list(plan.files), plan.facts

    def _copy(self, name: str, targets: list[Path]) -> tuple[list[Path], Facts]:
        files = [self.root / name]

        def warp_of(photograph: str) -> Warp:
            shot = self._shot(photograph)
            plan = plans.plan(self.root, photograph, self.settings, shot)
            files.extend(plan.files)
            return plan.warp(self.first_format)

        if self._followers and self._followers.write(name, targets[0], warp_of):
            return files, {"moved": True}
        for target in targets:
            with atomic(target) as partial:
                shutil.copyfile(self.root / name, partial)
        return files, {"copied": True}


TASKS: dict[str, tuple[type[Task], type[DepthModel]]] = {
    "blur": (BlurTask, Blurring),
    FlowTask.command: (FlowTask, Blurring),
    ClipTask.command: (ClipTask, ClipBlurring),
    "depth": (DepthTask, DepthModel),
    "testsets": (CopyTask, Copying),
}
