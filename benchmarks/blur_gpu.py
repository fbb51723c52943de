"""Times a batch of 16 at 1024×1024 on a CUDA card, against the grid_sample loop."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import tyro
from peers import grid_sample_loop
from workload import best_ms, load_scene, psnr

from blur3d import blur

BATCH = 16


def main(scene: Path | None = None) -> None:
    if not torch.cuda.is_available():
        raise SystemExit("This benchmark needs a CUDA card.")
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


def _ms(work: Callable[[], object]) -> float:
    return best_ms(lambda: (work(), torch.cuda.synchronize()))


if __name__ == "__main__":
    tyro.cli(main)
