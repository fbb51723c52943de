"""Times the CPU kernels against their peers, and their scaling with streak, threads and pixels."""

import os
import tracemalloc
from functools import partial
from pathlib import Path

import cv2
import kornia
import numpy as np
import torch
import tyro
from peers import grid_sample_loop, remap_loop
from workload import POSES, STREAK_PX, best_ms, cpu_ms, load_scene, psnr

from blur3d import Motion, blur

TURNS = 4


def main(scene: Path | None = None) -> None:
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    import albumentations

    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    small = load_scene(scene)
    work = small.resized(2048, 1024)
    image, depth, camera = work
    path, size = work.path(), STREAK_PX + 1
    batch = torch.from_numpy(image).permute(2, 0, 1)[None].contiguous()
    positions = torch.from_numpy(path.positions).float()[None]
    loop = partial(grid_sample_loop, batch, torch.from_numpy(depth)[None], camera, positions)
    ours = partial(blur, image, depth, camera, path, threads=1)
    motion = Motion(streak=STREAK_PX)
    moves = (motion.draw(np.random.default_rng(seed)) for seed in range(TURNS))
    turns = [motion.path(move, camera, depth.shape) for move in moves]
    methods = {
        "PyTorch grid_sample loop": loop,
        "OpenCV remap loop": partial(remap_loop, image, depth, camera, path.positions),
        "kornia motion_blur": lambda: kornia.filters.motion_blur(batch / 255, size, 25.0, 0.0),
        "albumentations MotionBlur": partial(
            albumentations.MotionBlur((size, size), p=1), image=image
        ),
        "turning, no depth": lambda: [blur(image, None, camera, t, threads=1) for t in turns],
        "paper": partial(ours, "paper"),
        f"paper, samples={POSES}": partial(ours, "paper", POSES),
        "physical": partial(ours, "physical"),
        f"physical, samples={POSES}": partial(ours, "physical", POSES),
    }
    times = {name: cpu_ms(method, 0.3) for name, method in methods.items()}
    for name in [name for name, ms in times.items() if ms < 200] * 3:  # In turns, for fairness.
        times[name] = min(times[name], cpu_ms(methods[name], 0.1))
    times["turning, no depth"] /= TURNS
    print(f"{'one thread':28}{'ms':>8}{'× faster than the loop':>24}{'× albumentations time':>23}")
    for name, ms in times.items():
        loop_ms, flat_ms = times["PyTorch grid_sample loop"], times["albumentations MotionBlur"]
        print(f"{name:28}{ms:8.1f}{loop_ms / ms:24.1f}{ms / flat_ms:23.2f}")
    expected = loop()[0].permute(1, 2, 0).numpy()
    for name in "paper", f"paper, samples={POSES}", "OpenCV remap loop":
        print(f"{name} matches the loop to {psnr(methods[name](), expected):.1f} dB")

    for name, cluttered in (
        ("the scene", work),
        ("the motorcycle", load_scene(None).resized(2048, 1024)),
    ):
        short, long = (
            cpu_ms(partial(blur, *cluttered, cluttered.path().scaled(n), threads=1))
            for n in (1, 10)
        )
        print(f"physical on {name}: {short:.1f} ms; ten times the streak {long / short:.1f}× that")

    large = small.resized(6476, 3238)
    for model in "paper", "physical":
        threads = best_ms(partial(ours, model), 0.5) / best_ms(partial(ours, model, threads=2), 0.5)
        pixels = cpu_ms(partial(blur, *large, large.path(), model, threads=1)) / times[model]
        tracemalloc.start()
        ours(model)
        copies = tracemalloc.get_traced_memory()[1] / (4 * image.size)
        tracemalloc.stop()
        print(
            f"{model}: two threads {threads:.2f}× faster; ten times the pixels {pixels:.1f}× the "
            f"time; peak memory {copies:.2f} float copies, the result included"
        )


if __name__ == "__main__":
    tyro.cli(main)
