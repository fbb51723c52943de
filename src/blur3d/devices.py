"""Checking `--device` for the commands that run on PyTorch."""

import torch

from blur3d.errors import Blur3dError


def choose_device(name: str | None, *, cuda_only: bool = False) -> torch.device:
    """The named device, if it is here. By default a CUDA card where there is one.

    Args:
        cuda_only: Refuses other accelerators, such as mps.
    """
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    known = ["cpu"]
    if accelerator and (accelerator.type == "cuda" or not cuda_only):
        kind = accelerator.type
        known += [kind, *(f"{kind}:{index}" for index in range(torch.accelerator.device_count()))]
    if name and name not in known:
        raise Blur3dError(f"PyTorch has no device {name} here; --device can be {', '.join(known)}")
    return torch.device(name or ("cuda" if "cuda" in known else "cpu"))
