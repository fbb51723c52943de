"""Blur inside torchvision's v2 pipelines.

>>> import numpy as np, torch
>>> from torchvision import tv_tensors
>>> from torchvision.transforms import v2
>>> from blur3d import DepthBlur
>>> augment = v2.Compose([v2.RandomCrop(32), v2.RandomHorizontalFlip(), Blur(DepthBlur())])
>>> image = tv_tensors.Image(torch.zeros(3, 48, 64))
>>> image, depth = augment(image, Depth(np.full((48, 64), 5.0)))
>>> tuple(image.shape), tuple(depth.metres.shape)
((3, 32, 32), (32, 32))
"""

import re
from typing import Any

import numpy as np
import PIL.Image

from blur3d.augment import carrier
from blur3d.augment.columns import with_columns
from blur3d.augment.transform import Draw, Transform
from blur3d.errors import Blur3dError
from blur3d.extras import needs
from blur3d.geometry.camera import Camera
from blur3d.synth.layout import opened
from blur3d.synth.warp import Warp
from blur3d.values import Array, size_of, to_numpy, uncompiled

with needs("torchvision"):
    import torch
    from torch.utils._pytree import tree_flatten_with_path, tree_unflatten
    from torchvision import tv_tensors
    from torchvision.transforms.v2.functional import convert_bounding_box_format

_LABELS = tv_tensors.Mask, tv_tensors.KeyPoints, tv_tensors.BoundingBoxes
_KEYS = "mask", "masks", "keypoints"
"""Those of labels that have as many axes as an image."""
_CLASS_KEYS = "^labels$", "label|class|categor|^cls$", "^$"


class Depth(tv_tensors.Mask):
    """One image's depth and camera, which follow its crops, flips, resizes and padding.

    Args:
        depth: z-depth in metres. A video may have a map for each frame.
        camera: the intrinsics at the image's size; by default a 65° view.
        size: the image's height and width, if the depth has another.
    """

    def __new__(
        cls, depth: Array, camera: Camera | None = None, size: tuple[int, int] | None = None
    ) -> "Depth":
        return torch.from_numpy(carrier.pack(depth, camera, size, axis=-3)).as_subclass(cls)

    def __getitem__(self, index: Any) -> torch.Tensor:
        # SanitizeBoundingBoxes picks among every mask's planes, and spares a mask that refuses.
        if isinstance(index, torch.Tensor) and index.dtype == torch.bool and index.ndim == 1:
            raise IndexError("a Depth's planes belong together; index its .metres")
        return super().__getitem__(index)

    @property
    def metres(self) -> torch.Tensor:
        """The depth as it is now, H×W or T×H×W, with 0 in padding."""
        depths = np.stack([carrier.unpack(planes).depth for planes in self._frames()])
        return torch.from_numpy(depths if self.ndim > 3 else depths[0]).to(self.device)

    @property
    def camera(self) -> Camera:
        """The intrinsics as they are now."""
        return carrier.unpack(self._frames()[0]).camera

    def _frames(self) -> np.ndarray:
        return self.numpy(force=True).reshape(-1, *self.shape[-3:])


class Blur(torch.nn.Module):
    """Applies one draw of a blur3d transform to a sample's images.

    The sample may be any tuple, list or dict. Its images are all `tv_tensors.Image`s, `Video`s and
    PIL images or, if it has none, the one plain tensor that has an image's axes. Its depth is the
    one `Depth`, and its labels, for CCMBA, the one other `tv_tensors.Mask`. A detection target's
    "boxes", "labels", "masks" and "keypoints" are known by those keys, as plain tensors too.
    Under a rolling shutter its masks, boxes, keypoints and depth move with the picture.
    A transform with no seed draws from PyTorch's generator, as torchvision's own do.
    """

    def __init__(self, transform: Transform) -> None:
        super().__init__()
        self.transform = transform

    def extra_repr(self) -> str:
        return repr(self.transform)

    @uncompiled
    def forward(self, *inputs: Any) -> Any:
        found, structure = tree_flatten_with_path(inputs if len(inputs) > 1 else inputs[0])
        given = [item for _, item in found]
        keys = [str(getattr(path[-1], "key", "")).lower() if path else "" for path, _ in found]
        places = _images(given, keys)
        size = size_of(opened(given[places[0]], "first").pixels)
        items = [_typed(item, key, size) for item, key in zip(given, keys, strict=True)]
        beside = self._beside(items, keys)
        seeded = self.transform.seed is not None
        rng = None if seeded else np.random.default_rng(int(torch.randint(2**62, ())))
        draw, out = self.transform.draw(rng), list(given)
        warps: list[Warp] = []
        for place in places:
            out[place], own = self._blurred(given[place], draw, *beside)
            warps = warps or own
        for place, item in enumerate(items if warps else ()):
            if isinstance(item, _LABELS):
                out[place] = _moved(item, warps)
                if item is not given[place]:
                    out[place] = _untyped(out[place], given[place])
        return tree_unflatten(out, structure)

    def _beside(self, items: list[Any], keys: list[str]) -> tuple[Any, ...]:
        """The carrier, label map, boxes and their masks, as far as the transform reads them."""
        depths = [item for item in items if isinstance(item, Depth)]
        masks = [m for m in items if isinstance(m, tv_tensors.Mask) and not isinstance(m, Depth)]
        planes = labels = instances = None
        if self.transform.needs_depth or depths:
            planes = to_numpy(_only(depths, "depth", "wrap it as blur3d.augment.torchvision.Depth"))
        if self.transform.needs_labels:
            labels = _only(masks, "label map", "a tv_tensors.Mask")
        boxes = _boxes(items, keys) if self.transform.takes_labels else None
        if boxes is not None and "masks" in keys:
            own = items[keys.index("masks")]
            instances = own if np.ndim(own) == 3 and len(own) == len(boxes) else None
        elif self.transform.takes_labels and boxes is None:
            labels = _only(masks, "label map", "a tv_tensors.Mask, or else boxes")
        return planes, labels, boxes, instances

    def _blurred(self, image: Any, draw: Draw, *beside: Any) -> tuple[Any, list[Warp]]:
        if isinstance(image, PIL.Image.Image):
            (out,), warps = carrier.apply_carried(self.transform, draw, [image], *beside)
            return out, warps
        frames = list(image.as_subclass(torch.Tensor).reshape(-1, *image.shape[-3:]))
        outs, warps = carrier.apply_carried(self.transform, draw, frames, *beside)
        return torch.stack(outs).view(image.shape).as_subclass(type(image)), warps


def _typed(item: Any, key: str, size: tuple[int, int]) -> Any:
    """A plain tensor of a detection target, as torchvision's models read it."""
    if type(item) is not torch.Tensor:
        return item
    if key == "boxes" and item.shape[1:] == (4,):
        return tv_tensors.BoundingBoxes(item, format="XYXY", canvas_size=size)
    if key == "keypoints" and item.shape[-1:] in ((2,), (3,)):
        return tv_tensors.KeyPoints(item[..., :2], canvas_size=size)
    return tv_tensors.Mask(item) if key in ("mask", "masks") and item.ndim > 1 else item


def _untyped(moved: torch.Tensor, given: torch.Tensor) -> torch.Tensor:
    """The inverse of `_typed`. Keypoints get their visibility back."""
    return torch.cat([moved.as_subclass(torch.Tensor), given[..., moved.shape[-1] :]], dim=-1)


def _boxes(items: list[Any], keys: list[str]) -> np.ndarray | None:
    """Upright corners, and then each box's class if the sample tells it.

    The classes stand under "labels" or a key like it, or are the one tensor that has no key.
    """
    found = [item for item in items if isinstance(item, tv_tensors.BoundingBoxes)]
    if not found:
        return None
    boxes = _only(found, "set of boxes", "or a label map")
    points = to_numpy(_corners(boxes)).reshape(len(boxes), _corners(boxes).shape[-1] // 2, 2)
    plain = [
        (key, to_numpy(item))
        for key, item in zip(keys, items, strict=True)
        if type(item) is torch.Tensor and item.shape == (len(boxes),)
    ]
    ranks = ([item for key, item in plain if re.search(name, key)] for name in _CLASS_KEYS)
    classes = next(filter(None, ranks), [])
    return np.column_stack([points.min(axis=1), points.max(axis=1), *classes[: len(classes) == 1]])


def _corners(boxes: tv_tensors.BoundingBoxes) -> torch.Tensor:
    """Two corners, or four of a rotated box."""
    plain = boxes.as_subclass(torch.Tensor).float()
    return convert_bounding_box_format(plain, boxes.format, _corner_format(boxes))


def _corner_format(boxes: tv_tensors.BoundingBoxes) -> tv_tensors.BoundingBoxFormat:
    rotated = tv_tensors.is_rotated_bounding_format(boxes.format)
    return tv_tensors.BoundingBoxFormat["XYXYXYXY" if rotated else "XYXY"]


def _moved(item: Any, warps: list[Warp]) -> Any:
    plain = item.as_subclass(torch.Tensor)
    if isinstance(item, tv_tensors.Mask):
        return carrier.moved_maps(warps, plain, isinstance(item, Depth)).as_subclass(type(item))
    warp = carrier.only_warp(warps)
    if isinstance(item, tv_tensors.KeyPoints):
        return tv_tensors.wrap(with_columns(plain, 2, warp.points), like=item)
    if (corners := _corners(item)).shape[-1] == 4:
        corners = with_columns(corners, 4, warp.boxes)
    else:
        corners = with_columns(corners.reshape(-1, 2), 2, warp.points).view(-1, 8)
    boxes = convert_bounding_box_format(corners, _corner_format(item), item.format)
    return tv_tensors.wrap(
        (boxes if item.is_floating_point() else boxes.round()).to(plain), like=item
    )


def _images(items: list[Any], keys: list[str]) -> list[int]:
    """Their places. Plain labels and boxes have too few axes to pass for an image."""
    kinds = tv_tensors.Image | tv_tensors.Video | PIL.Image.Image
    if typed := [place for place, item in enumerate(items) if isinstance(item, kinds)]:
        modes = {items[place].mode for place in typed if isinstance(items[place], PIL.Image.Image)}
        if len(modes) > 1:
            raise Blur3dError(
                f"the sample has PIL images of the modes {' and '.join(sorted(modes))}, so one may "
                "be a label map; wrap that as tv_tensors.Mask, or all as tv_tensors.Image"
            )
        return typed
    plain = [place for place, item in enumerate(items) if type(item) is torch.Tensor]
    if len(plain) > 1:
        plain = [place for place in plain if items[place].ndim >= 3 and keys[place] not in _KEYS]
    return [_only(plain, "image", "wrap each as tv_tensors.Image")]


def _only(found: list[Any], kind: str, hint: str) -> Any:
    if len(found) != 1:
        raise Blur3dError(f"Blur needs one {kind} in the sample ({hint}), not {len(found)}")
    return found[0]
