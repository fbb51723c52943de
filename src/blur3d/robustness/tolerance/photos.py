"""The user's images, each with its camera and its own draw of the motion."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from blur3d.augment import MotionBlur
from blur3d.colour import to_srgb
from blur3d.depth.maps import dense_depth
from blur3d.errors import Blur3dError
from blur3d.geometry.camera import DEFAULT_FOV_DEG, Camera
from blur3d.io.images import IMAGE_SUFFIXES, to_rgb8
from blur3d.io.receipts import job_key
from blur3d.io.tree import walk
from blur3d.jobs.settings import FORMAT, SceneInputs
from blur3d.jobs.sources import DEFAULT_VIEW, anchored, check_scene, read_shot
from blur3d.progress import progress
from blur3d.robustness.datasets.base import Depth, Rgb
from blur3d.robustness.seeds import named_rng
from blur3d.robustness.tolerance.settings import Question
from blur3d.robustness.tolerance.sweep import Condition, Sweep
from blur3d.synth.motion import Move
from blur3d.synth.shake import fitted
from blur3d.synth.warp import Warp
from blur3d.values import to_unit

_INSTANT_S = 1e-6
"""A control's exposure."""


class Strength(NamedTuple):
    """Seconds, radians a second, metres a second, and the picture's median streak in pixels."""

    exposure: float = 0.0
    turn: float = 0.0
    speed: float = 0.0
    streak: float = 0.0


@dataclass(frozen=True)
class Photo:
    name: str
    image: Rgb
    camera: Camera
    lens_from: str
    depth: Depth | None
    files: tuple[Path, ...]
    drawn: Move

    @property
    def size(self) -> tuple[int, int]:
        return self.image.shape[0], self.image.shape[1]

    def blurred(self, sweep: Sweep, step: float) -> tuple[Rgb, Warp | None]:
        """The picture, and where its rolling shutter leaves things."""
        return self._taken(MotionBlur(motion=sweep.motion, p=1), sweep.move(self.drawn, step))

    def at(self, sweep: Sweep, stage: Condition) -> tuple[Rgb, Warp | None]:
        """The same for any stage. A control has its step's own skew and its very noise."""
        if stage.cause == "blur":
            return self.blurred(sweep, stage.step)
        move, image, warp = sweep.move(self.drawn, stage.step), self.image, None
        if stage.cause != "unsteadiness" and move.readout:
            skew = MotionBlur(motion=replace(sweep.motion, noise=None), p=1, lamps=False)
            image, warp = self._taken(skew, replace(move, exposure=_INSTANT_S))
        if stage.cause == "noise" and (noise := sweep.motion.noise_of(move)):
            image = noise.add_to_bytes(image, srgb=True)
        return image, warp

    def _taken(self, blur: MotionBlur, move: Move) -> tuple[Rgb, Warp | None]:
        scene = move, self.image, self.depth, self.camera
        return blur.apply(*scene), blur.warp(*scene)

    def strength(self, sweep: Sweep, step: float) -> Strength:
        """Measured on the path itself, so that it holds for travel and for logs too."""
        move = sweep.move(self.drawn, step)
        path, depth = fitted(sweep.motion.path(move, self.camera, self.size), self.depth)
        shares = (np.arange(6) + 0.5) / 6
        y, x = (a.ravel().astype(int) for a in np.meshgrid(*np.outer(self.size, shares)))
        inverse = np.zeros(len(x)) if depth is None else 1 / depth[y, x]
        rays = self.camera.rays(np.column_stack([x, y]))
        turns = Rotation.from_matrix(path.rotations)
        seen = (rays - inverse[:, None] * path.positions[:, None]) @ path.rotations
        pixels = np.linalg.norm(np.diff(self.camera.project(seen), axis=0), axis=-1).sum(axis=0)
        span = move.exposure + abs(move.readout)
        streak = float(np.median(pixels)) * move.exposure / span
        if not sweep.motion.log:
            return Strength(move.exposure, move.turn, move.speed, streak)
        turn = (turns[:-1].inv() * turns[1:]).magnitude().sum()
        return Strength(move.exposure, turn / span, path.length / span, streak)


@dataclass(frozen=True)
class PhotoSurvey:
    """What one reading of all the images found."""

    digests: dict[str, str]
    """By name. Each changes with the image, its depth or its camera."""
    sizes: dict[str, tuple[int, int]]
    sweep: Sweep
    fov: float
    lens_from: list[str]


class Album:
    """A folder tree of images, or one image."""

    def __init__(self, source: Path, question: Question, sweep: Sweep) -> None:
        if not source.exists():
            raise Blur3dError(f"{source} does not exist; give a folder of images")
        self.root = source if source.is_dir() else source.parent
        self.question, self.sweep = question, sweep
        for_labels = question.labels and question.depth in (None, "ground")
        self.scene = anchored(
            SceneInputs(
                depth=question.depth and str(question.depth),
                depth_scale=None if for_labels else question.depth_scale,
                depth_kind=None if for_labels else question.depth_kind,
                camera=question.camera and str(question.camera),
            )
        )
        check_scene(self.scene, FORMAT)
        others = [Path(path).resolve() for path in (question.labels, question.depth) if path]
        inside = [path for path in others if self.root.resolve() in path.parents]
        self.names = [
            name
            for name in (walk(source) if source.is_dir() else [source.name])
            if Path(name).suffix.lower() in IMAGE_SUFFIXES
            and not any((self.root.resolve() / name).is_relative_to(path) for path in inside)
        ]
        if not self.names:
            raise Blur3dError(f"{source} holds no images; give a folder of PNG, JPEG or the like")

    def read(self, name: str) -> Photo:
        try:
            shot = read_shot(self.root, name, self.scene)
            if shot.depth and shot.depth.needs_for_metres:
                raise Blur3dError(f"its depth has no unit; give {shot.depth.needs_for_metres}")
        except Blur3dError as error:
            cause = str(error)
            raise Blur3dError(cause if name in cause else f"{self.root / name}: {cause}") from None
        pixels, camera, lens_from = shot.picture.pixels, shot.camera, shot.camera_source
        image = to_rgb8(to_srgb(to_unit(pixels).clip(0, 1)) if shot.linear else pixels)
        height, width = image.shape[:2]
        if (fov := self.sweep.motion.fov) and not self.question.camera:
            camera, lens_from = Camera.from_fov(width, height, fov), "the view that was given"
        depth = dense_depth(shot.depth.values, height, width) if shot.depth else None
        drawn = self.sweep.motion.draw(named_rng(self.question.seed, name))
        return Photo(name, image, camera, lens_from, depth, shot.files, drawn)

    def survey(self, names: list[str], show: bool) -> PhotoSurvey:
        """A bad file stops the run here, before the model has spent any time."""
        digests, sizes, streaks, views, lenses = {}, {}, [], [], set()
        scene = self.scene.depth == "ground", self.scene.depth_scale, self.scene.depth_kind
        with progress("Checking images", len(names), show=show) as advance:
            for photo in map(self.read, names):
                digests[photo.name] = job_key([photo.files, photo.camera, photo.drawn, scene])
                sizes[photo.name] = photo.size
                streaks.append(photo.strength(self.sweep, self.sweep.probe).streak)
                views.append(2 * np.arctan(max(photo.size) / 2 / photo.camera.fx))
                lenses.add(photo.lens_from if not self.question.camera else "--camera")
                advance()
        side = float(np.median([max(size) for size in sizes.values()]))
        sweep = self.sweep.spanning(float(np.median(streaks)), side)
        if DEFAULT_VIEW in lenses:
            sweep = replace(sweep, assumed_view=DEFAULT_FOV_DEG)
        fov = round(float(np.degrees(np.median(views))), 2)
        return PhotoSurvey(digests, sizes, sweep, fov, sorted(lenses))
