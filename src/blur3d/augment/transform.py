"""The interface of every augmentation: draw a blur, then apply it."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, asdict, dataclass
from itertools import product
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple

import numpy as np

from blur3d.augment.streams import Streams, loader_worker
from blur3d.depth.maps import as_planes, check_aspect
from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera
from blur3d.synth.apply import checked_depth, each
from blur3d.synth.shake import Shake
from blur3d.values import Array, is_tensor, library, size_of, uncompiled, white

Draw = Shake | None
"""None leaves the image sharp."""


class Sample(NamedTuple):
    """One image that is to be blurred, with all that belongs to it."""

    shake: Shake
    image: Array
    camera: Camera
    depth: Array | None
    labels: Array | None
    keep: Array | None
    near: float | None
    alpha: bool
    frame: int
    """Its place among the images that share its draw."""


_KINDS: dict[str, type["Transform"]] = {}


@dataclass(eq=False)
class Transform(ABC):
    """A random blur.

    Args:
        level: "L1", "L2", "L3" or the longest streak as a share of the focal length (L3 is 0.02),
            or several to choose from.
        p: the probability that an image is blurred.
        seed: makes a whole run repeat, data-loader workers included.
        anxiety: "A1", "A2" or "A3", or several to choose from.
    """

    level: str | float | Sequence[str | float] = ("L1", "L2", "L3")
    p: float = 0.5
    seed: int | None = None
    _: KW_ONLY
    anxiety: str | Sequence[str] = ("A1", "A2", "A3")

    needs_depth: ClassVar[bool] = False
    needs_labels: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        _KINDS[_name_of(cls)] = cls

    def __post_init__(self) -> None:
        if not (isinstance(self.p, Real) and 0 <= self.p <= 1):
            raise Blur3dError(f"p is a probability from 0 to 1, not {self.p}")
        if self.seed is not None and not (isinstance(self.seed, Integral) and self.seed >= 0):
            raise Blur3dError(f"the seed is a whole number, 0 or more, not {self.seed}")
        if not (_choices(self.level) and _choices(self.anxiety)):
            raise Blur3dError("give at least one level and one anxiety")
        for level, anxiety in product(_choices(self.level), _choices(self.anxiety)):
            Shake(level, anxiety, seed=0)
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
    ) -> Array:
        """Draws a blur for each image and applies it. The arguments are those of `apply`."""
        draws = [self.draw() for _ in range(count_of(image))]
        return self.apply(draws, image, depth, camera, labels, keep=keep, near=near)

    @uncompiled
    def draw(self, rng: np.random.Generator | None = None) -> Draw:
        """One image's blur, from `rng` or else from the transform's own stream."""
        rng = rng or self.streams.generator
        return self.shake(rng) if rng.random() < self.p else None

    def shake(self, rng: np.random.Generator) -> Shake:
        """A draw that blurs, whatever `p` is."""
        level, anxiety = (
            n[rng.integers(len(n))] for n in map(_choices, (self.level, self.anxiety))
        )
        return Shake(level, anxiety, int(rng.integers(2**53)))

    @uncompiled
    def apply(
        self,
        draw: Draw | Sequence[Draw],
        image: Array,
        depth: Array | None = None,
        camera: Camera | Sequence[Camera] | None = None,
        labels: Array | None = None,
        *,
        keep: Array | None = None,
        near: float | None = None,
        frame: int = 0,
    ) -> Array:
        """The blurred copy of an H×W×C array or a (…, C, H, W) tensor. It draws nothing.

        A batch takes one draw, depth map, camera, label map and keep-sharp mask for all of its
        images, or one for each. With no camera, the default field of view is assumed. `near` is
        the near depth of the whole picture, of which this is a crop. Images that share a draw
        still get their own sensor noise: `frame` numbers the first of them.
        """
        samples = self._samples(draw, image, depth, camera, labels, keep, near, frame)
        if not is_tensor(image):
            return self._blur([samples[0]])[0] if samples else image.copy()
        out = image.clone(memory_format=library(image).contiguous_format)
        if samples:
            planes = out.view(count_of(image), -1, *size_of(image))
            for index, blurred in zip(samples, self._blur(list(samples.values())), strict=True):
                planes[index] = blurred
        return out

    @abstractmethod
    def _blur(self, samples: list[Sample]) -> Sequence[Array]: ...

    def _check(self, image: Array) -> bool:
        """Refuses an image that the blur would misread, and says whether it has alpha."""
        white(image)
        return False

    def _samples(
        self,
        draw: Draw | Sequence[Draw],
        image: Array,
        depth: Array | None,
        camera: Camera | Sequence[Camera] | None,
        labels: Array | None,
        keep: Array | None,
        near: float | None,
        frame: int,
    ) -> dict[int, Sample]:
        """Those to blur, by their place in the batch. All is checked, whatever was drawn."""
        count, (height, width) = count_of(image), size_of(image)
        alpha, shared = self._check(image), not isinstance(draw, Sequence)
        draws = list(draw) if isinstance(draw, Sequence) else [draw] * count
        if len(draws) != count:
            raise Blur3dError(f"{count} images need as many draws, not {len(draws)}")
        cameras = each(Camera.from_fov(width, height) if camera is None else camera, Camera, count)
        depths = checked_depth(depth, count) if self.needs_depth else None
        if depths is not None:
            check_aspect(depths.shape[1:], height, width)
        if self.needs_labels and labels is None:
            raise Blur3dError(f"the labels are missing; {type(self).__name__} blurs by class")
        labels = _like_image(labels if self.needs_labels else None, image, "label map")
        keep = _like_image(keep, image, "keep mask")
        images = image.reshape(count, -1, height, width) if count and is_tensor(image) else [image]
        return {
            i: Sample(
                shake,
                images[i],
                cameras[i],
                of_image(depths, i),
                of_image(labels, i),
                of_image(keep, i),
                near,
                alpha,
                frame + i * shared,
            )
            for i, shake in enumerate(draws)
            if shake
        }


def count_of(image: Array) -> int:
    """How many images there are."""
    size_of(image)
    return math.prod(image.shape[:-3]) if is_tensor(image) else 1


def threads() -> int | None:
    """A data loader has a worker for each core already."""
    return 1 if loader_worker() else None


def _name_of(kind: type) -> str:
    ours = kind.__module__.startswith("blur3d.")
    return kind.__name__ if ours else f"{kind.__module__}.{kind.__qualname__}"


def _choices(given: Any) -> list[Any]:
    return list(given) if np.iterable(given) and not isinstance(given, str) else [given]


def of_image(maps: Array | None, index: int) -> Array | None:
    """One image's own map, or the one that all share."""
    return None if maps is None else maps[index % len(maps)]


def _like_image(values: Array | None, image: Array, what: str) -> Array | None:
    if values is None:
        return None
    planes = as_planes(values, count_of(image), what)
    if tuple(planes.shape[1:]) != size_of(image):
        raise Blur3dError(f"the {what} is {tuple(planes.shape[1:])} and the image {size_of(image)}")
    return planes
