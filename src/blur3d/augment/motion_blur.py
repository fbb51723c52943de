"""Motion blur in pixels, or in a camera's own units."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from blur3d.augment.batch import Batch, CardPlan
from blur3d.augment.moving_objects import MovingObjects
from blur3d.augment.samples import Sample, rendered, samples_of
from blur3d.augment.transform import Draw, Transform
from blur3d.depth.maps import dense_depth
from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera
from blur3d.geometry.trajectory import Trajectory
from blur3d.synth.batch import ExposureBatch
from blur3d.synth.card import sent
from blur3d.synth.encoding import encoding_of
from blur3d.synth.exposure import CameraExposure, Encoding
from blur3d.synth.layout import Channels, Opened
from blur3d.synth.motion import Motion, Move
from blur3d.synth.paths import PathBatch
from blur3d.synth.ranges import Range
from blur3d.synth.shake import CLEARANCE, fitted, floored
from blur3d.values import Array, is_tensor, size_of, to_numpy

_STREAK_PX = (3, 15)
_SECOND_VIEW = 2**32
"""Added to a frame's number, so that the two cameras of a pair never share their noise."""


@dataclass(eq=False)
class MotionBlur(Transform):
    """The blur of a camera that turns in 3D and, given depth and a speed, travels.

    Args:
        streak: the picture's median streak in pixels, or a (low, high) range; by default 3 to 15.
            With a `motion` it takes the place of that one's turn rate.
        p: the probability that an image is blurred.
        seed: makes a whole run repeat, data-loader workers included.
        motion: a `Motion`, its options or its file, or "handheld", "car", "drone" or "legged".
        objects: `MovingObjects` or its options, to let labelled things travel too.
        fps: a clip's frames a second.
        lamps, linear, alpha, channels: see `blur3d.blur`.
        skew: apply a platform's rolling shutter even in a call that returns no labels. By default
            it applies where they follow the picture: in `labelled`, `apply` and the adapters.

    >>> import numpy as np
    >>> MotionBlur(streak=15, p=1)(np.zeros((48, 64, 3), np.uint8)).shape
    (48, 64, 3)
    """

    streak: Range | None = None
    p: float = 0.5
    seed: int | None = None
    _: KW_ONLY
    motion: Motion | str | Path | Mapping[str, Any] | None = None
    objects: MovingObjects | Mapping[str, Any] | None = None
    fps: float = 30.0
    lamps: bool = True
    linear: bool = False
    alpha: bool | None = None
    channels: Channels | None = None
    skew: bool = False

    plans_batches = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.motion is None:
            self.source = Motion(streak=_STREAK_PX if self.streak is None else self.streak)
        else:
            self.motion = self.source = Motion.of(self.motion)
            if self.streak is not None:
                self.source = Motion.of(self.motion, streak=self.streak)
        try:
            self._objects = (
                MovingObjects(**self.objects) if isinstance(self.objects, Mapping) else self.objects
            )
        except TypeError as error:
            raise Blur3dError(f"these are not the options of moving objects: {error}") from None
        if not isinstance(self._objects, MovingObjects | None):
            raise Blur3dError(f"objects is a blur3d.MovingObjects, not {self.objects!r:.60}")
        if not (isinstance(self.fps, Real) and 0 < self.fps < np.inf):
            raise Blur3dError(f"fps is a rate above 0, not {self.fps}")
        objects_travel = bool(self._objects and self._objects.speed)
        self.needs_depth = self.source.needs_depth or objects_travel
        self.takes_depth, self.takes_labels = True, self._objects is not None
        self.moves_labels = bool(self.source.readout)

    def draw_blur(self, rng: np.random.Generator) -> Move:
        return self.source.draw(rng)

    def stereo(
        self,
        left: Array,
        right: Array,
        baseline: float,
        depths: tuple[Array, Array] | None = None,
        camera: Camera | None = None,
    ) -> tuple[Array, Array]:
        """A rectified pair under one rigid motion. `baseline` is in the depths' unit."""
        draw, (near, far) = self._unlabelled(self.draw()), depths or (None, None)
        return (
            self.apply(draw, left, near, camera),
            self.apply(draw, right, far, camera, offset=baseline),
        )

    def _unlabelled(self, draw: Draw) -> Draw:
        if isinstance(draw, Move) and self.source.has_platforms_readout and not self.skew:
            return Move(draw.exposure, draw.turn, draw.speed, 0.0, draw.streak, draw.seed)
        return draw

    def _check(self, image: Opened, labels: Array | None, boxes: np.ndarray | None) -> Encoding:
        if self._objects:
            self._objects.check(labels, boxes)
        return encoding_of(image.pixels, True, False, self.linear, image.alpha(self.alpha))

    def _assumed_camera(self, draw: Move, width: int, height: int) -> Camera:
        return self.source.camera(draw, width, height)

    def _planned(self, samples: list[Sample]) -> list[Sample]:
        paths = self.source.paths(
            [sample.draw for sample in samples],
            [sample.camera for sample in samples],
            size_of(samples[0].image),
            [sample.frame / self.fps for sample in samples],
        )
        return [self._scene(*pair) for pair in zip(samples, paths, strict=True)]

    def _card_plan(self, batch: Batch) -> CardPlan:
        source, size, cameras = self.source, size_of(batch.images), batch.cameras
        paths = source.paths(batch.draws, cameras, size, [n / self.fps for n in batch.frames])
        depths = batch.chosen(batch.depths)
        if isinstance(paths, PathBatch) and not batch.offset:
            paths = replace(paths, positions=paths.positions * (depths is not None))
            lengths = np.linalg.norm(paths.positions[:, -1] - paths.positions[:, 0], axis=1)
        else:
            mounted = (path.mounted((batch.offset, 0, 0)) for path in paths)
            paths = [path.scaled(depths is not None) for path in mounted]
            lengths = np.array([path.length for path in paths])
        if depths is not None and (lengths.any() or self._objects):
            floors = (CLEARANCE * lengths).astype(np.float32)[:, None, None]
            depths = floored(depths.float(), sent(floors, depths))
        else:
            depths = None

        def exposure_of(index: int) -> CameraExposure:
            return CameraExposure(cameras[index], paths[index], True, None, self.lamps)

        if isinstance(paths, PathBatch):
            exposures = ExposureBatch.of_paths(paths, cameras, self.lamps)
        else:
            exposures = ExposureBatch.of([exposure_of(i) for i in range(len(paths))])
        pictures = [n + _SECOND_VIEW * bool(batch.offset) for n in batch.frames]
        noise = source.noises_of(batch.draws, pictures)
        return CardPlan(exposures, exposure_of, depths, noise, self._flows(batch, depths))

    def _flows(self, batch: Batch, depths: Array | None) -> np.ndarray | None:
        """The objects are outlined on the host, which reads only what that takes."""
        if not self._objects:
            return None
        size, samples = size_of(batch.images), samples_of(batch)
        outlined = batch.labels is not None or batch.instances is not None
        dense: Sequence[np.ndarray | None] = [None] * len(samples)
        if depths is not None and (self._objects.speed or not outlined):
            dense = [dense_depth(depth, *size) for depth in to_numpy(depths)]
        flows = [self._objects.flow(*pair) for pair in zip(samples, dense, strict=True)]
        if all(flow is None for flow in flows):
            return None
        still = np.zeros((*size, 2), np.float32)
        return np.stack([still if flow is None else flow for flow in flows])

    def _scene(self, sample: Sample, path: Trajectory) -> Sample:
        if sample.offset:
            path = path.mounted((sample.offset, 0, 0))
        path, depth = fitted(path, sample.depth)
        dense = flow = None
        on_host = not is_tensor(sample.image)
        if depth is not None and (self._objects or (on_host and path.travels)):
            dense = dense_depth(to_numpy(depth), *size_of(sample.image))
            depth = dense if on_host else depth  # Once, for the picture and its labels.
        if self._objects:
            flow = self._objects.flow(sample, dense)
        exposure = CameraExposure(sample.camera, path, True, None, self.lamps)
        return sample._replace(exposure=exposure, depth=depth, flow=flow)

    def _blur(self, samples: list[Sample]) -> Sequence[Array]:
        noises = [
            self.source.noise_of(s.draw, s.frame + _SECOND_VIEW * bool(s.offset)) for s in samples
        ]
        return rendered(samples, noises, any(s.exposure.path.travels for s in samples))
