"""Motion blur in pixels, or in a camera's own units."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from blur3d.augment.moving_objects import MovingObjects
from blur3d.augment.transform import Draw, Sample, Transform, joined, threads
from blur3d.depth.maps import dense_depth
from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera
from blur3d.synth.apply import blur
from blur3d.synth.encoding import encoding_of
from blur3d.synth.layout import Channels, Opened, usual_order
from blur3d.synth.motion import Motion, Move
from blur3d.synth.ranges import Range
from blur3d.synth.shake import fitted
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
        draw, (near, far) = self._draw_unlabelled(), depths or (None, None)
        return (
            self.apply(draw, left, near, camera),
            self.apply(draw, right, far, camera, offset=baseline),
        )

    def _draw_unlabelled(self) -> Draw:
        draw = self.draw()
        if isinstance(draw, Move) and self.source.has_platforms_readout and not self.skew:
            return replace(draw, readout=0.0)
        return draw

    def _check(self, image: Opened, labels: Array | None, boxes: np.ndarray | None) -> bool:
        if self._objects:
            self._objects.check(labels, boxes)
        return encoding_of(image.pixels, True, False, self.linear, image.alpha(self.alpha)).alpha

    def _assumed_camera(self, draw: Move, width: int, height: int) -> Camera:
        return self.source.camera(draw, width, height)

    def _blur(self, samples: list[Sample]) -> Sequence[Array]:
        paths, depths, flows = zip(*((s.path, s.depth, s.flow) for s in samples), strict=True)
        moving = [flow for flow in flows if flow is not None]
        noises = [
            self.source.noise_of(s.draw, s.frame + _SECOND_VIEW * bool(s.offset)) for s in samples
        ]
        needs_depth = moving or any(path.travels for path in paths)
        blurred = blur(
            joined([sample.image for sample in samples]),
            joined(depths) if needs_depth else None,
            [sample.camera for sample in samples],
            list(paths),
            threads=threads(),
            noise=[noise for noise in noises if noise] or None,
            keep=joined([sample.keep for sample in samples]),
            linear=self.linear,
            alpha=samples[0].alpha,
            channels=usual_order(samples[0].image),
            lamps=self.lamps,
            flow=joined([0 * moving[0] if f is None else f for f in flows]) if moving else None,
        )
        return blurred if is_tensor(blurred) and len(samples) > 1 else [blurred]

    def _planned(self, samples: list[Sample]) -> list[Sample]:
        return [self._scene(sample) for sample in samples]

    def _scene(self, sample: Sample) -> Sample:
        move, size, flow = sample.draw, size_of(sample.image), None
        path = self.source.path(move, sample.camera, size, sample.frame / self.fps)
        if sample.offset:
            path = path.mounted((sample.offset, 0, 0))
        path, depth = fitted(path, sample.depth)
        if self._objects:
            dense = None if depth is None else dense_depth(to_numpy(depth), *size)
            flow = self._objects.flow(sample, dense)
        return sample._replace(path=path, depth=depth, flow=flow)
