"""The speed of `restore`'s kernels against their twin, and how a run grows with the clip.

python benchmarks/restore_speed.py --work WORK
"""

from pathlib import Path

import numpy as np
import torch
import tyro
from restore_gain import restored
from workload import best_ms

from blur3d.io.video import read_video, write_video
from blur3d.restore.footage import Footage
from blur3d.restore.layers import twin
from blur3d.restore.layers.fit import Fitting, fit
from blur3d.restore.layers.losses import compare
from blur3d.restore.layers.window import windows
from blur3d.restore.plate import clean_plate


def kernels(video: Path) -> None:
    """One step's work on a real frame: three exposures, their misfit and its gradients."""
    footage = Footage.open(video)
    plate = clean_plate(footage, range(footage.info.frame_count))
    ((_, window),) = windows(footage, range(5, 6), plate)
    level = fit(window, 1.0, footage.brightest, Fitting())
    frames = [(level.paths(b), *p) for b, p in zip(level.bases, level.pictures, strict=True)]

    def fast() -> None:
        d_layer = np.zeros(level.shape, np.float32)
        for paths, tones, behind in frames:
            smeared = level.smear(paths)
            compare(smeared, tones, behind, 0.025, 0.3, 1.0)
            level.gather(paths, smeared, d_layer)

    def plain() -> None:
        layer, blocks = torch.tensor(level.layer, requires_grad=True), torch.tensor(level.blocks)
        for paths, *pictures in frames:
            nodes = torch.tensor(paths, requires_grad=True)
            smeared = twin.smear(layer, blocks, nodes, level.motion.cell)
            twin.misfit(smeared, *map(torch.from_numpy, pictures), 0.025, 0.3).backward()

    torch.set_num_threads(1)
    fast_ms, plain_ms = best_ms(fast), best_ms(plain)
    print(f"kernels {fast_ms:.1f} ms, twin {plain_ms:.0f} ms: {plain_ms / fast_ms:.0f}×")


def growth(video: Path, work: Path, counts: tuple[int, ...]) -> None:
    """The clip played forwards and backwards, over and over."""
    frames = list(read_video(video))
    frames += frames[-2:0:-1]
    for count in counts:
        clip = work / f"long-{count}.mp4"
        write_video(clip, (frames[number % len(frames)] for number in range(count)), 12)
        cost = restored(clip, work / "long-out.mp4")
        print(f"{count} frames: {cost.cpu_s:.0f} CPU s, {cost.peak_mb:.0f} MB", flush=True)


def main(
    work: Path,
    video: Path = Path("../shared/data/footage/balance/cam04.mp4"),
    counts: tuple[int, ...] = (76, 760),
) -> None:
    """Prints both.

    Args:
        work: Where the long clips go.
        video: A short clip from a fixed camera.
        counts: The lengths to time.
    """
    kernels(video)
    growth(video, work, counts)


if __name__ == "__main__":
    tyro.cli(main)
