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

from typing import Any

import numpy as np
import PIL.Image
import torch
from torch.utils._pytree import tree_flatten, tree_unflatten
from torchvision import tv_tensors

from blur3d.augment import carrier
from blur3d.augment.transform import Transform
from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera
from blur3d.values import Array


class Depth(tv_tensors.Mask):
    """One image's depth and camera, which follow its crops, flips, resizes and padding.

    Args:
        depth: z-depth in metres.
        camera: the intrinsics at the image's size; by default a 65° view.
        size: the image's height and width, if the depth has another.
    """

    def __new__(
        cls, depth: Array, camera: Camera | None = None, size: tuple[int, int] | None = None
    ) -> "Depth":
        return torch.from_numpy(carrier.pack(depth, camera, size, axis=0)).as_subclass(cls)

    @property
    def metres(self) -> torch.Tensor:
        """The depth as it is now, H×W, with 0 in padding."""
        return torch.from_numpy(self._carried().depth).to(self.device)

    @property
    def camera(self) -> Camera:
        """The intrinsics as they are now."""
        return self._carried().camera

    def _carried(self) -> carrier.Carried:
        return carrier.unpack(self.numpy(force=True))


class Blur(torch.nn.Module):
    """Applies a blur3d transform to the image of a sample, and passes all else through.

    The sample may be any tuple, list or dict. Its image is the one `tv_tensors.Image` or PIL
    image, its depth the one `Depth`, and its labels, for CCMBA, the one other `tv_tensors.Mask`.
    A transform with no seed draws from PyTorch's generator, as torchvision's own do.
    """

    def __init__(self, transform: Transform) -> None:
        super().__init__()
        self.transform = transform

    def extra_repr(self) -> str:
        return repr(self.transform)

    def forward(self, *inputs: Any) -> Any:
        sample = inputs if len(inputs) > 1 else inputs[0]
        items, structure = tree_flatten(sample)
        kinds = [_kind(item) for item in items]
        if len(items) == 1 and type(items[0]) is torch.Tensor:
            kinds = ["image"]
        place = _only(kinds, "image", "a tv_tensors.Image or a PIL image")
        depth = labels = None
        if self.transform.needs_depth or "depth" in kinds:
            depth = items[_only(kinds, "depth", "wrap it as blur3d.augment.torchvision.Depth")]
        if self.transform.needs_labels:
            labels = items[_only(kinds, "label map", "a tv_tensors.Mask")]
        items[place] = self._blurred(items[place], depth, labels)
        return tree_unflatten(items, structure)

    def _blurred(self, image: Any, depth: Array | None, labels: Array | None) -> Any:
        seeded = self.transform.seed is not None
        rng = None if seeded else np.random.default_rng(int(torch.randint(2**62, ())))
        if isinstance(image, PIL.Image.Image):
            if image.mode not in ("L", "LA", "RGB", "RGBA"):
                raise Blur3dError(f"the image's mode is {image.mode}; convert it to RGB first")
            draw = self.transform.draw(rng)
            out = carrier.apply_carried(self.transform, draw, np.asarray(image), depth, labels)
            return PIL.Image.fromarray(out)
        if image.ndim > 3:
            raise Blur3dError("Blur takes one image; for a batch, call the blur3d transform itself")
        plain = image.as_subclass(torch.Tensor)
        out = carrier.apply_carried(self.transform, self.transform.draw(rng), plain, depth, labels)
        return out.as_subclass(type(image))


def _kind(item: Any) -> str | None:
    kinds = {
        tv_tensors.Image | PIL.Image.Image: "image",
        Depth: "depth",
        tv_tensors.Mask: "label map",
    }
    return next((name for kind, name in kinds.items() if isinstance(item, kind)), None)


def _only(kinds: list[str | None], kind: str, hint: str) -> int:
    if kinds.count(kind) != 1:
        raise Blur3dError(f"Blur needs one {kind} in the sample ({hint}), not {kinds.count(kind)}")
    return kinds.index(kind)
