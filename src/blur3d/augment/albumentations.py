"""Blur inside albumentations' pipelines.

>>> import albumentations as A, numpy as np
>>> from blur3d import DepthBlur, MotionBlur
>>> A.Compose([Blur(MotionBlur(streak=9))])(image=np.zeros((48, 64), np.uint8))["image"].shape
(48, 64)
>>> steps = [A.RandomCrop(32, 32), A.HorizontalFlip(), Blur(DepthBlur())]
>>> augment = A.Compose(steps, additional_targets={"depth": "mask"})
>>> image, depth = np.zeros((48, 64, 3), np.uint8), np.full((48, 64), 5.0)
>>> augment(image=image, depth=with_camera(depth))["image"].shape
(32, 32, 3)
"""

import random
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from blur3d.augment import carrier
from blur3d.augment.columns import with_columns
from blur3d.augment.streams import Streams
from blur3d.augment.transform import Transform
from blur3d.errors import Blur3dError
from blur3d.extras import needs
from blur3d.geometry.camera import Camera
from blur3d.synth.warp import Warp
from blur3d.values import Array, beside, library, size_of, to_numpy

with needs("albumentations"):
    from albumentations import DualTransform

_LEADING_AXES = {"image": 0, "images": 1, "volume": 1, "volumes": 2}
_MASKS = ("mask", "masks", "mask3d", "masks3d")


def with_camera(
    depth: Array, camera: Camera | None = None, size: tuple[int, int] | None = None
) -> np.ndarray:
    """The `depth` target: H×W×4, of which channel 0 is the depth and the rest carry the camera.

    Args:
        depth: z-depth in metres. A clip may have a map for each frame, and gives N×H×W×4.
        camera: the intrinsics at the image's size; by default a 65° view.
        size: the image's height and width, if the depth has another.
    """
    return carrier.pack(depth, camera, size, axis=-1)


class Blur(DualTransform):
    """Applies one draw of a blur3d transform to every image target, with `depth` and `mask`.

    Under a rolling shutter, masks, boxes, keypoints and the depth move with the picture.

    With no seed of its own the transform takes the pipeline's, and unlike albumentations'
    transforms it still draws anew in each worker and epoch.

    Args:
        transform: a transform, or its `to_dict()`.
        p: takes the place of the transform's own.
    """

    def __init__(self, transform: Transform | Mapping[str, Any], p: float | None = None) -> None:
        if isinstance(transform, Mapping):
            transform = Transform.from_dict(transform)
        self.transform = transform if p is None else replace(transform, p=p)
        super().__init__(p=self.transform.p)

    @property
    def p(self) -> float:
        return self.transform.p

    @p.setter
    def p(self, value: float) -> None:
        self.transform.p = value

    @property
    def targets(self) -> dict[str, Callable[..., Any]]:
        return dict.fromkeys([*_LEADING_AXES, *_MASKS, "bboxes", "keypoints"], _unchanged)

    def get_transform_init_args(self) -> dict[str, Any]:
        options = self.transform.to_dict()
        del options["p"]  # Albumentations stores it beside them.
        return {"transform": options}

    def set_random_seed(self, seed: int | None) -> None:
        super().set_random_seed(seed)
        self._streams = Streams(seed)

    def set_random_state(
        self, random_generator: np.random.Generator, py_random: random.Random
    ) -> None:
        super().set_random_state(random_generator, py_random)
        self._streams = Streams(int(random_generator.spawn(1)[0].integers(2**63)))

    def __call__(self, *args: Any, force_apply: bool = False, **data: Any) -> dict[str, Any]:
        out = super().__call__(*args, force_apply=force_apply, **data)
        # Mistakes in the input are reported even when no blur is drawn.
        return out if self.params else self.apply_with_params({"draw": None}, **out)

    def should_apply(self, force_apply: bool = False) -> bool:
        return force_apply or self._generator().random() < self.p

    def get_params(self) -> dict[str, Any]:
        return {"draw": self.transform.draw_blur(self._generator())}

    def apply_with_params(self, params: dict[str, Any], *_: Any, **data: Any) -> dict[str, Any]:
        planes, boxes = self._planes(data.get("depth")), None
        warps: dict[bool, list[Warp]] = {}
        for name, images in data.items():
            axes = _LEADING_AXES.get(self._additional_targets.get(name, name))
            if axes is None or images is None:
                continue
            images = np.stack(images) if isinstance(images, list | tuple) else images
            frames = list(images.reshape(-1, *images.shape[axes:]))
            labels = _labels(data, clip=axes > 0)
            if self.transform.takes_labels and data.get("bboxes") is not None:
                boxes = _scaled(data["bboxes"], size_of(frames[0]))
            out, own = carrier.apply_carried(
                self.transform, params["draw"], frames, planes, labels, boxes
            )
            data[name] = library(images).stack(out).reshape(images.shape) if axes else out[0]
            warps.setdefault(axes > 0, own)
        if any(warps.values()):
            self._move_labels(
                data, warps.get(False) or warps[True], warps.get(True) or warps[False]
            )
        return data

    def _move_labels(self, data: dict[str, Any], lone: list[Warp], clip: list[Warp]) -> None:
        for name, values in data.items():
            kind = self._additional_targets.get(name, "mask" if name == "depth" else name)
            if kind not in (*_MASKS, "bboxes", "keypoints") or values is None or not len(values):
                continue
            if kind == "keypoints":
                data[name] = with_columns(values, 2, carrier.only_warp(lone).points)
            elif kind == "bboxes":
                warp = carrier.only_warp(lone)
                moved = with_columns(_scaled(values, warp.size), 4, warp.boxes)
                data[name] = _scaled(moved, 1 / np.array(warp.size))
            else:
                warps, maps = lone if kind == "mask" else clip, to_numpy(values)
                packed = name == "depth" and maps.ndim > 2 and maps.shape[-1] == carrier.PLANES
                banded = packed or (maps.ndim > 2 and maps.shape[-2:] != warps[0].size)
                maps = np.moveaxis(maps, -1, -3) if banded else maps
                maps = carrier.moved_maps(warps, maps, carrier=packed)
                data[name] = beside(
                    np.ascontiguousarray(np.moveaxis(maps, -3, -1) if banded else maps), values
                )

    def _generator(self) -> np.random.Generator:
        return (self._streams if self.transform.seed is None else self.transform.streams).generator

    def _planes(self, depth: np.ndarray | None) -> np.ndarray | None:
        packed = depth is not None and depth.ndim in (3, 4) and depth.shape[-1] == carrier.PLANES
        if not (packed or self.transform.needs_depth):
            return None
        if depth is None or not packed:
            raise Blur3dError(
                "the depth is missing, or lacks its camera; pass "
                "depth=blur3d.augment.albumentations.with_camera(depth, camera)"
            )
        kind = "mask" if depth.ndim == 3 else "masks"
        if self._additional_targets.get("depth") != kind and not self.replay_mode:
            raise Blur3dError(
                "the depth would not follow the image; give Compose "
                f'additional_targets={{"depth": "{kind}"}}'
            )
        return np.moveaxis(to_numpy(depth), -1, -3)


def _labels(data: dict[str, Any], clip: bool) -> np.ndarray | None:
    """Beside one image, `masks` are its instances and no label maps."""
    names = _MASKS if clip else _MASKS[:1]
    return next((data[name] for name in names if data.get(name) is not None), None)


def _scaled(boxes: np.ndarray, size: Any) -> np.ndarray:
    """Albumentations keeps boxes as shares of the picture's height and width."""
    return with_columns(boxes, 4, lambda corners: corners * np.tile(size[::-1], 2))


def _unchanged(values: np.ndarray, **_: Any) -> np.ndarray:
    return values
