"""From a job's settings to one image's blur: by a motion, a level or a measured path."""

import hashlib
import os
from dataclasses import asdict, dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from blur3d.depth.maps import dense_depth, near_depth
from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera
from blur3d.geometry.shake import ANXIETIES
from blur3d.geometry.trajectory import Trajectory
from blur3d.io.labels import FLOW_SUFFIXES, read_flow, read_instances
from blur3d.jobs import sources
from blur3d.jobs.settings import (
    FORMAT,
    LEVEL_OPTIONS,
    MOTION_OPTIONS,
    DepthModel,
    Shaking,
    given,
    method_of,
)
from blur3d.synth.apply import STILL, blur
from blur3d.synth.motion import Motion
from blur3d.synth.noise import Noise
from blur3d.synth.objects import checked_flow, object_flow
from blur3d.synth.shake import Shake, check_shake_options, fitted, without_strays
from blur3d.synth.variant import Variant
from blur3d.synth.warp import Warp
from blur3d.text import read_json

Facts = dict[str, Any]

DEFAULT_STREAK = 0.02
"""A share of the picture's longer side: plain to see at any size."""


class Place(NamedTuple):
    """Where a picture stands among those that share one draw. A lone image is its own clip."""

    clip: str
    number: int = 0
    time_s: float = 0.0


@dataclass(frozen=True)
class Plan:
    """One image's blur, ready to render."""

    shot: sources.Shot
    camera: Camera
    path: Trajectory
    depth: np.ndarray | None
    noise: Noise | None
    lamps: bool
    by_level: bool
    facts: Facts
    """For the manifest."""
    files: tuple[Path, ...]
    flow: np.ndarray | None = None

    def render(self, model: str, threads: int | None, first_format: int = FORMAT) -> np.ndarray:
        picture = self.shot.picture
        return blur(
            picture.pixels,
            self.depth,
            self.camera,
            self.path,
            model,
            threads=threads,
            noise=self.noise,
            keep=self.shot.keep,
            linear=self.shot.linear,
            alpha=picture.alpha,
            lamps=self.lamps and not self.by_level,
            flow=self.flow,
            variant=Variant.BASIC if self.by_level else Variant.of_format(first_format),
        )

    def warp(self, first_format: int = FORMAT) -> Warp:
        scene = self.shot.picture.pixels.shape[:2], self.depth, self.flow, self.shot.keep
        return Warp(self.path, self.camera, *scene, variant=Variant.of_format(first_format))


def with_depth(settings: Shaking) -> Shaking:
    """The model stands in where a level, a measured path or its own options call for depth."""
    if settings.depth:
        return settings
    method, estimating = method_of(settings), given(settings, *vars(DepthModel()))
    if estimating or method == "level" or (method == "trajectory" and measured(settings).travels):
        return replace(settings, depth="model")
    return settings


def check(settings: Shaking) -> None:
    """Refuses settings that would fail for every file."""
    method = method_of(settings)
    levels, motions = given(settings, *LEVEL_OPTIONS), given(settings, *MOTION_OPTIONS)
    if method == "trajectory":
        for option in levels + motions:
            if option not in ("exposure", "readout"):
                raise Blur3dError(f"--{option} shapes a drawn path; leave it out, or --trajectory")
    elif given(settings, "pose_rate"):
        raise Blur3dError("--pose-rate picks from a measured path; give --trajectory")
    elif given(settings, "at", "imu_axes") and not given(settings, "imu"):
        raise Blur3dError("--at and --imu-axes pick from a log; give --imu or --trajectory")
    elif levels and motions:
        raise Blur3dError(
            f"--{levels[0]} belongs to the paper's levels and --{motions[0]} to a motion; give one"
        )
    objects = given(settings, "instances", "travel", "flow")
    if objects not in ([], ["instances", "travel"], ["flow"]):
        raise Blur3dError("give moving objects as --instances with --travel, or as --flow")
    check_shake_options(settings.near, settings.rotation, settings.drive)
    if settings.noise:
        Noise(*settings.noise)

    metric = bool(settings.near or settings.drive or "travel" in objects)
    if method == "trajectory":
        metric |= bool(measured(settings).length)
    elif method == "motion":
        motion = motion_of(settings)
        metric |= motion.needs_depth or (motion.travels and settings.depth is not None)
    if metric and settings.depth is None:
        raise Blur3dError(
            "travel blurs by distance, so it needs depth in metres; give --depth with a file, a "
            "folder, ground or model"
        )
    if metric and settings.depth == "model":
        _check_metres(sources.model_needs(settings))


def measured(settings: Shaking) -> Trajectory:
    """The path that --trajectory gives."""
    options = vars(settings)
    exposure: float | Literal["all"] | None = "all" if settings.exposure == "all" else None
    if settings.exposure and not exposure:
        exposure = _seconds(settings.exposure, "--exposure")
    return Trajectory.load(
        options["trajectory"],
        exposure,
        settings.at,
        options["pose_rate"],
        readout=None if settings.readout is None else _seconds(settings.readout, "--readout"),
        axes=settings.imu_axes,
    )


def motion_of(settings: Shaking, longer_side: int = 0) -> Motion:
    """The platform's or the file's, changed by the other options."""
    if settings.platform and settings.motion:
        raise Blur3dError("--platform and --motion each give a whole motion; give one")
    names = {"imu": "log", "imu_axes": "axes", "at": "at"}
    names |= {name: name for name in ("exposure", "turn", "speed", "readout", "streak")}
    changes = {
        own: value for name, own in names.items() if (value := getattr(settings, name)) is not None
    }
    if settings.noise:
        changes["noise"] = Noise(*settings.noise)
    if not given(settings, "platform", "motion", "turn", "speed", "streak", "imu"):
        if settings.exposure:
            raise Blur3dError(
                "--exposure needs a motion: give --turn, --speed, --platform or --imu"
            )
        changes["streak"] = min(DEFAULT_STREAK * longer_side, 500)
    return Motion.of(
        settings.platform or (Path(settings.motion) if settings.motion else {}), **changes
    )


def draw(settings: Shaking, place: Place, level: str = "L2") -> tuple[Shake, Noise | None]:
    """A file's draw depends on the run's seed and its own relative path, and on nothing else."""
    digest = hashlib.sha256(os.fsencode(f"{settings.seed}/{place.clip}")).digest()
    anxiety = settings.anxiety or list(ANXIETIES)[int.from_bytes(digest[6:12]) % len(ANXIETIES)]
    shake = Shake(level, anxiety, int.from_bytes(digest[:6]))
    return shake, settings.noise and Noise(*settings.noise, seed=shake.noise_seed + place.number)


def plan(
    root: Path,
    name: str,
    settings: Shaking,
    shot: sources.Shot,
    level: str = "L2",
    place: Place | None = None,
) -> Plan:
    """`place` is that of a clip's frame."""
    place = place or Place(name)
    (shake, noise), method = draw(settings, place, level), method_of(settings)
    depth = shot.depth.values if shot.depth else None
    made = Plan(
        shot, shot.camera, STILL, depth, noise, settings.lamps, method == "level", {}, shot.files
    )
    if method == "motion":
        made = _by_motion(made, settings, np.random.default_rng(shake.seed), place)
    elif method == "trajectory":
        made = replace(made, path=measured(settings))
    elif method == "level":
        near = settings.near or near_depth(depth, shot.keep)
        path = shake.path(near, settings.rotation, settings.drive)
        drawn = {"shake": asdict(shake), "near": near}
        made = replace(made, path=path, depth=without_strays(depth, near), facts=drawn)
    metric = settings.near or settings.drive or (method != "level" and made.path.length)
    if shot.depth and (metric or given(settings, "travel")):
        _check_metres(shot.depth.needs_for_metres)
    made = _with_objects(made, root, name, settings)
    facts = {"camera": asdict(made.camera), "camera_from": shot.camera_source} | made.facts
    logs = (Path(vars(settings)[option]) for option in given(settings, "trajectory", "motion"))
    return replace(made, facts=facts, files=(*made.files, *logs))


def _by_motion(made: Plan, settings: Shaking, rng: np.random.Generator, place: Place) -> Plan:
    height, width = made.shot.picture.pixels.shape[:2]
    motion, camera, facts = motion_of(settings, max(height, width)), made.camera, {}
    move = motion.draw(rng)
    if made.shot.camera_source == sources.DEFAULT_VIEW and settings.depth != "ground":
        camera = motion.camera(move, width, height)
        fov = np.degrees(2 * np.arctan(max(height, width) / 2 / camera.fx))
        facts["camera_from"] = f"an assumed view of {fov:.0f}°"
    whole = motion.path(move, camera, (height, width), place.time_s)
    path, depth = fitted(whole, made.depth)
    return replace(
        made,
        camera=camera,
        path=path,
        depth=depth,
        noise=motion.noise_of(move, place.number),
        facts=facts | {"move": asdict(move), "travel_left_out": whole.travels and depth is None},
        files=(*made.files, *map(Path, filter(None, [motion.log]))),
    )


def _with_objects(made: Plan, root: Path, name: str, settings: Shaking) -> Plan:
    def file_of(option: str, *suffixes: str) -> Path:
        return sources.companion(Path(vars(settings)[option]), root, name, (option,), suffixes)

    size = made.shot.picture.pixels.shape[:2]
    if given(settings, "flow"):
        flow = checked_flow(read_flow(file := file_of("flow", *FLOW_SUFFIXES)), 1, size)[0]
        return replace(made, flow=flow, files=(*made.files, file))
    if made.depth is None or not given(settings, "travel"):
        return made
    files = file_of("instances", ".png", ".tif", ".tiff", ".npy"), file_of("travel", ".json")
    depth = dense_depth(made.depth, *size)
    flow = object_flow(read_instances(files[0]), read_json(files[1]), depth, made.camera)
    return replace(made, flow=flow, files=(*made.files, *files))


def _seconds(text: str, option: str) -> float:
    try:
        return float(Fraction(text))
    except (ValueError, ArithmeticError):
        raise Blur3dError(
            f"with --trajectory, {option} is seconds, such as 0.01 or 1/120; not {text}"
        ) from None


def _check_metres(option: str | None) -> None:
    if option:
        raise Blur3dError(f"the path is in metres and the depth's unit is unknown; give {option}")
