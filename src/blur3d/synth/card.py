"""Whether tensors stay on a card, and how values reach one without waiting for it."""

from importlib.util import find_spec

import numpy as np

from blur3d.values import Array, is_tensor, library


def fused(image: Array) -> bool:
    """Whether the Triton kernels can take this tensor. Others pass through the CPU's."""
    return image.is_cuda and find_spec("triton") is not None


def wants_gradients(image: Array, depth: Array | None) -> bool:
    return library(image).is_grad_enabled() and any(
        getattr(values, "requires_grad", False) for values in (image, depth)
    )


def on_card(image: Array, depth: Array | None = None) -> bool:
    """Whether all of this image's blur runs on its own device, and nothing is read back."""
    return is_tensor(image) and fused(image) and not wants_gradients(image, depth)


def sent(values: Array, like: Array) -> Array:
    """On the device of `like`. The host does not wait for the work that is queued there."""
    torch = library(like)
    if not is_tensor(values):
        values = torch.from_numpy(np.array(values, order="C"))
    return values.detach().as_subclass(torch.Tensor).to(like.device, non_blocking=not like.is_cpu)


def require(holds: Array, fault: str) -> None:
    """A check that the card makes by itself, as PyTorch does of an index. It ends the process."""
    library(holds)._assert_async(holds.all(), f"blur3d: {fault}")
