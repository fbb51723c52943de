"""Blur inside albumentations' pipelines.

>>> import albumentations as A, numpy as np
>>> from blur3d import DepthBlur
>>> steps = [A.RandomCrop(32, 32), A.HorizontalFlip(), Blur(DepthBlur())]
>>> augment = A.Compose(steps, additional_targets={"depth": "mask"})
>>> image, depth = np.zeros((48, 64, 3), np.uint8), np.full((48, 64), 5.0)
>>> augment(image=image, depth=with_camera(depth))["image"].shape
(32, 32, 3)
"""

import random
from collections.abc import Callable
from typing import Any

import numpy as np
from albumentations import BasicTransform

from blur3d.augment import carrier
from blur3d.augment.streams import Streams
from blur3d.augment.transform import Transform
from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera
from blur3d.values import Array


def with_camera(
    depth: Array, camera: Camera | None = None, size: tuple[int, int] | None = None
) -> np.ndarray:
    """The `depth` target: H×W×4, of which channel 0 is the depth and the rest carry the camera.

    Args:
        depth: z-depth in metres.
        camera: the intrinsics at the image's size; by default a 65° view.
        size: the image's height and width, if the depth has another.
    """
    return carrier.pack(depth, camera, size, axis=2)


class Blur(BasicTransform):
    """Applies a blur3d transform to `image`, with `depth` and, for CCMBA, `mask`.

    The transform's own `p` decides how often. With no seed of its own it takes the pipeline's,
    and unlike albumentations' transforms it still draws anew in each worker and epoch.
    """

    def __init__(self, transform: Transform, p: float = 1.0) -> None:
        self.transform = transform
        super().__init__(p=p)

    @property
    def targets(self) -> dict[str, Callable[..., Any]]:
        return dict.fromkeys(["image", "mask", "bboxes", "keypoints"], _unchanged)

    def set_random_seed(self, seed: int | None) -> None:
        super().set_random_seed(seed)
        self._streams = Streams(seed)

    def set_random_state(
        self, random_generator: np.random.Generator, py_random: random.Random
    ) -> None:
        super().set_random_state(random_generator, py_random)
        self._streams = Streams(int(random_generator.spawn(1)[0].integers(2**63)))

    def get_params(self) -> dict[str, Any]:
        seeded = self.transform.seed is not None
        return {"draw": self.transform.draw(None if seeded else self._streams.generator)}

    def apply_with_params(self, params: dict[str, Any], *_: Any, **data: Any) -> dict[str, Any]:
        if "image" not in data or {"images", "volume", "volumes"} & data.keys():
            raise Blur3dError("Blur takes one picture, as image=")
        planes = self._planes(data.get("depth"))
        image = carrier.apply_carried(
            self.transform, params["draw"], data["image"], planes, data.get("mask")
        )
        return data | {"image": image}

    def _planes(self, depth: np.ndarray | None) -> np.ndarray | None:
        packed = depth is not None and depth.shape[2:] == (carrier.PLANES,)
        if not (packed or self.transform.needs_depth):
            return None
        if depth is None or not packed:
            raise Blur3dError(
                "the depth is missing, or lacks its camera; pass "
                "depth=blur3d.augment.albumentations.with_camera(depth, camera)"
            )
        if self._additional_targets.get("depth") != "mask" and not self.replay_mode:
            raise Blur3dError(
                "the depth would not follow the image; give Compose "
                'additional_targets={"depth": "mask"}'
            )
        return np.moveaxis(depth, 2, 0)


def _unchanged(values: np.ndarray, **_: Any) -> np.ndarray:
    return values
