"""The interface of every augmentation: draw a blur, then apply it."""

import inspect
import json
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
import PIL.Image

from blur3d.augment.batch import Batch, CardPlan, blurred_on_card
from blur3d.augment.columns import as_rows, check_corners, moved_rows
from blur3d.augment.labelled import Labelled
from blur3d.augment.samples import (
    Sample,
    count_of,
    flow_of,
    flow_on_card,
    samples_of,
    warp_of,
)
from blur3d.augment.streams import Streams
from blur3d.depth.maps import as_planes, check_aspect, of_image
from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera
from blur3d.synth.apply import checked_depth, each
from blur3d.synth.card import on_card
from blur3d.synth.exposure import Encoding
from blur3d.synth.layout import MOST_COLOURS, Channels, Opened, check_channels, opened
from blur3d.synth.motion import Move
from blur3d.synth.shake import Shake
from blur3d.synth.warp import Warp
from blur3d.values import Array, is_tensor, library, size_of, uncompiled, white

Draw = Shake | Move | None
"""None leaves the image sharp."""


_ONE_AT_A_TIME = "labels move with one image at a time, not with a batch"
_KINDS: dict[str, type["Transform"]] = {}


class Transform(ABC):
    """A random blur. Each kind is a dataclass with a probability `p` and a `seed`."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    p: float
    seed: int | None
    channels: Channels | None = None

    needs_depth = needs_labels = False
    takes_depth = takes_labels = False
    """Whether it uses them if they are there."""
    moves_labels = False
    plans_batches = False
    """Whether it has `_card_plan`."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if not inspect.isabstract(cls):
            _KINDS[_name_of(cls)] = cls

    def __post_init__(self) -> None:
        if not (isinstance(self.p, Real) and 0 <= self.p <= 1):
            raise Blur3dError(f"p is a probability from 0 to 1, not {self.p}")
        if self.seed is not None and not (isinstance(self.seed, Integral) and self.seed >= 0):
            raise Blur3dError(f"the seed is a whole number, 0 or more, not {self.seed}")
        check_channels(self.channels)
        self.streams: Streams = Streams(self.seed)

    def to_dict(self) -> dict[str, Any]:
        """Its `type` and options, as plain values that JSON and YAML can hold."""
        options = {"type": _name_of(type(self)), **asdict(self)}
        return json.loads(json.dumps(options, default=lambda array: array.tolist()))

    @staticmethod
    def from_dict(options: Mapping[str, Any]) -> "Transform":
        """The inverse of `to_dict`. Options that are left out have their defaults."""
        options = dict(options)
        if (name := options.pop("type", None)) not in _KINDS:
            raise Blur3dError(f"a transform's type is one of {', '.join(_KINDS)}, not {name!r}")
        try:
            return _KINDS[name](**options)
        except TypeError as error:
            raise Blur3dError(f"these are not the options of {name}: {error}") from None

    @uncompiled
    def __call__(
        self,
        image: Array,
        depth: Array | None = None,
        camera: Camera | Sequence[Camera] | None = None,
        labels: Array | None = None,
        *,
        keep: Array | None = None,
        near: float | None = None,
        boxes: Array | None = None,
    ) -> Array:
        """Draws a blur for each image and applies it. The arguments are those of `apply`."""
        given = opened(image, self.channels)
        draws = [self._unlabelled(draw) for draw in self.draws(count_of(given.pixels))]
        check_corners(boxes if self.takes_labels else None)
        return self._blurred(draws, given, depth, camera, labels, keep=keep, near=near, boxes=boxes)

    @uncompiled
    def labelled(
        self,
        image: Array,
        depth: Array | None = None,
        camera: Camera | None = None,
        *,
        mask: Array | None = None,
        boxes: Array | None = None,
        keypoints: Array | None = None,
    ) -> Labelled:
        """Blurs one image, and moves its labels with it.

        `mask` is (…, H, W), H×W×C or a PIL image. `boxes` start with left, top, right and bottom,
        and `keypoints` with x and y, in pixels; further columns stay as they are. The result's
        `flow` is the motion itself.
        """
        draw, labels = self.draw(), mask if mask is not None and np.ndim(mask) == 2 else None
        check_corners(boxes if self.takes_labels or self.moves_labels else None)
        given = opened(image, self.channels)
        if card := self.plans_batches and on_card(given.pixels, depth):
            batch = self._batch(draw, given, depth, camera, labels, boxes=boxes)
            blurred, warp, find_flow = self._labelled_on_card(given, batch)
        else:
            samples = self._samples(draw, given, depth, camera, labels, boxes=boxes)
            blurred, warp = self._applied(given, samples), self._warp(samples)
            # The caller may go on to change the depth in place.
            kept = [
                s._replace(depth=None if s.depth is None else 1 * s.depth) for s in samples.values()
            ]
            find_flow = partial(flow_of, kept, given.pixels)
        if warp:
            out = Labelled(
                blurred,
                None if mask is None else warp.mask(mask),
                None if boxes is None else moved_rows(boxes, 4, warp.boxes, card),
                None if keypoints is None else moved_rows(keypoints, 2, warp.points, card),
                None if depth is None else warp.depth(depth),
            )
        else:
            out = Labelled(blurred, mask, boxes, keypoints, depth)
        out.find_flow = find_flow
        return out

    def clip(
        self, frames: Array, depth: Array | None = None, camera: Camera | None = None
    ) -> Array:
        """One draw for a T×H×W×C array or a (T, C, H, W) tensor, a list of images, or one."""
        draw, shape = self._unlabelled(self.draw()), getattr(frames, "shape", ())
        if is_tensor(frames) or (len(shape) == 3 and min(shape[1:]) <= MOST_COLOURS):
            return self.apply(draw, frames, depth, camera)
        depths = None if depth is None else as_planes(depth, len(frames))
        outs = [
            self.apply(draw, f, of_image(depths, i), camera, frame=i) for i, f in enumerate(frames)
        ]
        return outs if isinstance(outs[0], PIL.Image.Image) else np.stack(outs)

    def draw(self, rng: np.random.Generator | None = None) -> Draw:
        """One image's blur, from `rng` or else from the transform's own stream."""
        return self.draws(1, rng)[0]

    @uncompiled
    def draws(self, count: int, rng: np.random.Generator | None = None) -> list[Draw]:
        """The next `count` of `draw`."""
        rng = rng or self.streams.generator
        return [self.draw_blur(rng) if rng.random() < self.p else None for _ in range(count)]

    @abstractmethod
    def draw_blur(self, rng: np.random.Generator) -> Shake | Move:
        """A draw that blurs, whatever `p` is."""

    @uncompiled
    def apply(
        self,
        draw: Draw | Sequence[Draw],
        image: Array,
        depth: Array | None = None,
        camera: Camera | Sequence[Camera] | None = None,
        labels: Array | None = None,
        **more: Any,
    ) -> Array:
        """The blurred copy of a PIL image, an H×W×C array or a (…, C, H, W) tensor.

        It draws nothing. A batch takes one draw, depth map, camera, label map and keep-sharp mask
        for all of its images, or one for each. With no camera, a field of view is assumed. Images
        that share a draw are the frames of a clip, each with its own sensor noise.

        Args:
            more: `keep`, a mask of what stays sharp; `near`, the near depth of the whole picture
                of which this is a crop; `boxes`, for moving objects, and `instances`, a mask for
                each box; `frame`, the first image's number in its clip; `offset`, how far this
                camera is to the right of the one that the draw moves.
        """
        return self._blurred(draw, opened(image, self.channels), depth, camera, labels, **more)

    @uncompiled
    def warp(
        self,
        draw: Draw,
        image: Array,
        depth: Array | None = None,
        camera: Camera | None = None,
        labels: Array | None = None,
        **more: Any,
    ) -> Warp | None:
        """Where `apply`, with these arguments, leaves one image's labels. None if they stay."""
        if not (draw and self.moves_labels):
            return None
        given = opened(image, self.channels)
        return self._warp(self._samples(draw, given, depth, camera, labels, **more))

    @uncompiled
    def apply_and_warp(
        self,
        draw: Draw,
        image: Array,
        depth: Array | None = None,
        camera: Camera | None = None,
        labels: Array | None = None,
        **more: Any,
    ) -> tuple[Array, Warp | None]:
        """The results of `apply` and of `warp`, which share their work."""
        given = opened(image, self.channels)
        samples = self._samples(draw, given, depth, camera, labels, **more)
        return self._applied(given, samples), self._warp(samples)

    def _blurred(
        self,
        draw: Draw | Sequence[Draw],
        given: Opened,
        depth: Array | None,
        *rest: Any,
        **more: Any,
    ) -> Array:
        if self.plans_batches and on_card(given.pixels, depth):
            return self._on_card(given, self._batch(draw, given, depth, *rest, **more))[0]
        return self._applied(given, self._samples(draw, given, depth, *rest, **more))

    def _on_card(self, given: Opened, batch: Batch) -> tuple[Array, CardPlan | None]:
        plan, image = self._card_plan(batch) if batch.places else None, given.pixels
        out = blurred_on_card(batch, plan).view(image.shape).as_subclass(type(image))
        return given.restore(out), plan

    def _labelled_on_card(
        self, given: Opened, batch: Batch
    ) -> tuple[Array, Warp | None, Callable[[], Array]]:
        """The image, its warp unless the labels stay, and what finds its flow."""
        from blur3d.synth.gpu.warp import CardWarp

        (blurred, plan), warp = self._on_card(given, batch), None
        if plan:
            if self.moves_labels and len(batch.images) > 1:
                raise Blur3dError(_ONE_AT_A_TIME)
            depth, flow = of_image(plan.depths, 0), of_image(plan.flows, 0)
            warp = CardWarp(plan.exposure_of(0), batch.images, depth, flow)
        moves = warp and self.moves_labels and batch.draws[0].readout
        return blurred, warp if moves else None, partial(flow_on_card, warp, given.pixels)

    def _card_plan(self, batch: Batch) -> CardPlan:
        """`_planned` for a whole batch at once, which reads nothing back from the card."""
        raise NotImplementedError

    def _applied(self, given: Opened, samples: dict[int, Sample]) -> Array:
        image = given.pixels
        if not is_tensor(image):
            return given.restore(self._blur([samples[0]])[0] if samples else image.copy())
        blurred = self._blur(list(samples.values())) if samples else []
        if is_tensor(blurred) and len(samples) == count_of(image):
            whole: Array = blurred
            return given.restore(whole.contiguous().view(image.shape).as_subclass(type(image)))
        out = image.clone(memory_format=library(image).contiguous_format)
        for index, own in zip(samples, blurred, strict=True):
            out.view(count_of(image), -1, *size_of(image))[index] = own
        return given.restore(out)

    def _warp(self, samples: dict[int, Sample]) -> Warp | None:
        if not (samples and self.moves_labels):
            return None
        if samples.keys() != {0}:
            raise Blur3dError(_ONE_AT_A_TIME)
        return warp_of(samples[0]) if samples[0].draw.readout else None

    def _unlabelled(self, draw: Draw) -> Draw:
        """For a call that returns no labels, so that none can follow the picture."""
        return draw

    @abstractmethod
    def _blur(self, samples: list[Sample]) -> Sequence[Array]: ...

    def _planned(self, samples: list[Sample]) -> list[Sample]:
        """With the exposure, the depth and the objects' flow that their draws give them."""
        return samples

    def _check(self, image: Opened, labels: Array | None, boxes: np.ndarray | None) -> Encoding:
        """Refuses an image that the blur would misread, and says what its numbers mean."""
        return Encoding(white(image.pixels), False, False)

    def _assumed_camera(self, draw: Any, width: int, height: int) -> Camera:
        return Camera.from_fov(width, height)

    def _samples(self, *given: Any, **more: Any) -> dict[int, Sample]:
        """Those to blur, by their place in the batch. The arguments are those of `_batch`."""
        batch = self._batch(*given, **more)
        planned = self._planned(samples_of(batch)) if batch.places else []
        return dict(zip(batch.places, planned, strict=True))

    def _batch(
        self,
        draw: Draw | Sequence[Draw],
        given: Opened,
        depth: Array | None,
        camera: Camera | Sequence[Camera] | None,
        labels: Array | None,
        *,
        keep: Array | None = None,
        near: float | None = None,
        boxes: Array | None = None,
        instances: Array | None = None,
        frame: int = 0,
        offset: float = 0.0,
    ) -> Batch:
        """All is checked, whatever was drawn."""
        image = given.pixels
        count, (height, width) = count_of(image), size_of(image)
        boxes = as_rows(boxes, 4) if self.takes_labels and boxes is not None else None
        encoding, shared = self._check(given, labels, boxes), not isinstance(draw, Sequence)
        draws = list(draw) if isinstance(draw, Sequence) else [draw] * count
        if len(draws) != count:
            raise Blur3dError(f"{count} images need as many draws, not {len(draws)}")
        cameras = None if camera is None else each(camera, Camera, count)
        depths = None
        if self.needs_depth or (self.takes_depth and depth is not None):
            depths = checked_depth(depth, count)
            check_aspect(depths.shape[1:], height, width)
        if self.needs_labels and labels is None:
            raise Blur3dError(f"the labels are missing; {type(self).__name__} blurs by class")
        labels = _like_image(
            labels if self.needs_labels or self.takes_labels else None, image, "label map"
        )
        keep = _like_image(keep, image, "keep mask")
        images = [image]
        if is_tensor(image):
            planes = math.prod(image.shape[-3:-2])
            images = image.as_subclass(library(image).Tensor).reshape(count, planes, height, width)
        places = [i for i, own in enumerate(draws) if own]
        draws = [draws[i] for i in places]
        if cameras:
            cameras = [cameras[i] for i in places]
        return Batch(
            places,
            draws,
            cameras or [self._assumed_camera(own, width, height) for own in draws],
            [frame + i * shared for i in places],
            images, depths, labels, keep, boxes, instances, near, encoding, offset,
        )  # fmt: skip


def _name_of(kind: type) -> str:
    ours = kind.__module__.startswith("blur3d.")
    return kind.__name__ if ours else f"{kind.__module__}.{kind.__qualname__}"


def _like_image(values: Array | None, image: Array, what: str) -> Array | None:
    if values is None:
        return None
    planes = as_planes(values, count_of(image), what)
    if tuple(planes.shape[1:]) != size_of(image):
        raise Blur3dError(f"the {what} is {tuple(planes.shape[1:])} and the image {size_of(image)}")
    return planes
