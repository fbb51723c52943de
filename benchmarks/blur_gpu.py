"""The host's share of a batch, which needs no card. With one, also the kernels' own times."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
import triton
import tyro
from peers import grid_sample_loop
from torch.utils._python_dispatch import TorchDispatchMode
from workload import best_ms, load_scene, psnr

from blur3d import DepthBlur, MotionBlur, blur
from blur3d.synth import card, gpu

BATCH = 16
HOST_BATCH = 256
TRANSFORMS = {
    "streak": (MotionBlur((3, 15), p=1), False),
    "drone": (MotionBlur(p=1, motion="drone"), False),
    "drone with depth": (MotionBlur(p=1, motion="drone"), True),
    "DepthBlur": (DepthBlur(p=1), True),
}


class Operators(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(
        self, operator: Any, _: Any, given: Any = (), options: Any = None
    ) -> Any:
        self.count += not operator.is_view
        return operator(*given, **options or {})


def main(scene: Path | None = None) -> None:
    time_host()
    if torch.cuda.is_available():
        time_transforms()
        time_kernels(scene)


def time_host() -> None:
    """The CPU's tensors stand in for a card's. At 3×3 pixels, an operator is mostly its call."""
    print(f"The host's ms for {HOST_BATCH} images:")
    no_kernels = patch.object(triton.KernelInterface, "__getitem__", lambda *_: _no_kernel)
    with patch.object(card, "fused", lambda _: True), no_kernels:
        for name, (transform, with_depth) in TRANSFORMS.items():
            full = _call(transform, with_depth, HOST_BATCH, 224, "meta")
            tiny = _call(transform, with_depth, HOST_BATCH, 3, "cpu")
            with Operators() as operators:
                full()
            with patch.object(gpu, "blur", lambda images, *_: images):
                planning = _cpu_ms(tiny)
            print(
                f"{name}: {planning:.1f} to plan, {_cpu_ms(tiny):.1f} with PyTorch's operators, "
                f"of which 224² takes {operators.count}"
            )


def time_transforms() -> None:
    for count, side in (256, 224), (32, 640), (16, 1024):
        for name, (transform, with_depth) in TRANSFORMS.items():
            ms = _ms(_call(transform, with_depth, count, side, "cuda"))
            print(f"{count} × {side}², {name}: {ms:.1f} ms")


def time_kernels(scene: Path | None) -> None:
    work = load_scene(scene).resized(1024, 1024)
    paths = [work.path().scaled(1 - i / 100) for i in range(BATCH)]
    images = torch.from_numpy(work.image).cuda().permute(2, 0, 1).repeat(BATCH, 1, 1, 1)
    depths = torch.from_numpy(work.depth).cuda().repeat(BATCH, 1, 1)
    positions = torch.stack([torch.from_numpy(path.positions) for path in paths]).float().cuda()
    loop = partial(grid_sample_loop, images, depths, work.camera, positions)
    ours = partial(blur, images, depths, work.camera, paths)

    loop_ms = _ms(loop)
    print(f"{torch.cuda.get_device_name()}: the loop takes {loop_ms:.1f} ms")
    for model in "paper", "physical":
        for samples in None, 32, 512:
            torch.cuda.reset_peak_memory_stats()
            ms = _ms(partial(ours, model, samples))
            peak_mb = torch.cuda.max_memory_allocated() / 1e6
            print(f"{model}, {samples=}: {ms:.2f} ms, {loop_ms / ms:.1f}× faster, {peak_mb:.0f} MB")
    match = psnr(ours("paper").cpu().numpy(), loop().cpu().numpy())
    print(f"paper matches the loop to {match:.1f} dB")


def _call(
    transform: Callable[..., object], with_depth: bool, count: int, side: int, device: str
) -> Callable[[], object]:
    images = torch.randint(256, (count, 3, side, side), dtype=torch.uint8, device=device)
    depths = 5 + torch.rand(count, side, side, device=device) if with_depth else None
    return partial(transform, images, depths)


def _no_kernel(*given: Any) -> None:
    """Only indices must be sound, for the operators that follow."""
    for values in given:
        if getattr(values, "dtype", None) == torch.int64:
            values.zero_()


def _cpu_ms(work: Callable[[], object]) -> float:
    def once() -> float:
        start = time.thread_time()
        work()
        return 1000 * (time.thread_time() - start)

    return min(once() for _ in range(15))


def _ms(work: Callable[[], object]) -> float:
    return best_ms(lambda: (work(), torch.cuda.synchronize()))


if __name__ == "__main__":
    tyro.cli(main)
