"""The speed of `restore`: against an earlier commit, the whole network in PyTorch, and its twin.

python benchmarks/restore_speed.py --work WORK
"""

import os
import subprocess
import time
from pathlib import Path

import numpy as np
import torch
import tyro
from restore_clips import clip
from restore_gain import restored
from workload import best_ms

from blur3d.io.video import read_video, write_video
from blur3d.restore.clip import Clip
from blur3d.restore.layers import twin
from blur3d.restore.layers.fit import LayerConfig, fit
from blur3d.restore.layers.losses import compare
from blur3d.restore.network.definition import DeblurNet
from blur3d.restore.plate import clean_plate
from blur3d.restore.reader import VideoReader
from blur3d.restore.shots import exposures


def kernels(video: Path) -> None:
    """One step's work on a real frame: three exposures, their misfit and its gradients."""
    reader = VideoReader.open(video)
    plate = clean_plate(reader, range(reader.info.frame_count))
    whole = exposures(range(reader.info.frame_count), reader.info.times * reader.info.fps, [])
    window = Clip(reader, whole).window(5, plate)
    level = fit(window, 1.0, reader.brightest, LayerConfig())
    frames = [(level.paths(b), *p) for b, p in zip(level.bases, level.pictures, strict=True)]

    def fast() -> None:
        d_layer = np.zeros(level.shape, np.float32)
        for paths, tones, behind in frames:
            smeared = level.smear(paths)
            compare(smeared, tones, behind, 0.025, 0.3, 1.0)
            level.smear_backward(paths, smeared, d_layer)

    def plain() -> None:
        layer, blocks = torch.tensor(level.layer, requires_grad=True), torch.tensor(level.blocks)
        for paths, *pictures in frames:
            nodes = torch.tensor(paths, requires_grad=True)
            smeared = twin.smear(layer, blocks, nodes, level.motion.cell)
            twin.misfit(smeared, *map(torch.from_numpy, pictures), 0.025, 0.3).backward()

    fast_ms, plain_ms = best_ms(fast), best_ms(plain)
    print(f"kernels {fast_ms:.1f} ms, twin {plain_ms:.0f} ms: {plain_ms / fast_ms:.0f}×")


def against(video: Path, work: Path, commit: str) -> None:
    """CPU time with one worker. A first short run of each compiles its kernels."""
    (work / commit).mkdir(exist_ok=True)
    archive = subprocess.check_output(["git", "archive", commit, "src"])
    subprocess.run(["tar", "-x", "-C", work / commit], input=archive, check=True)
    earlier, frames = (
        os.environ | {"PYTHONPATH": str(work / commit / "src")},
        list(read_video(video)),
    )
    write_video(work / "warm.mp4", [frame[::6, ::6] for frame in frames[:4]], 12)
    for env in earlier, None:
        restored(work / "warm.mp4", work / "timed.mp4", env=env)
    before = restored(video, work / "timed.mp4", env=earlier).cpu_s / len(frames)
    network_s = whole_network_s(frames[4:7])
    print(f"{commit}: {before:.2f} CPU s a frame; the whole network in PyTorch: {network_s:.2f}")
    for options in [], ["--fast"]:
        cpu_s = restored(video, work / "timed.mp4", *options).cpu_s / len(frames)
        print(f"{options}: {cpu_s:.2f}, {cpu_s / before:.2f} and 1/{network_s / cpu_s:.1f} of them")


@torch.inference_mode()
def whole_network_s(frames: list[np.ndarray]) -> float:
    """One pass at full size, with no reading or writing."""
    tensors = [torch.tensor(frame).permute(2, 0, 1)[None] / 255 for frame in frames]
    padding = 0, -frames[0].shape[1] % 32, 0, -frames[0].shape[0] % 32
    network, start = DeblurNet.load().to(memory_format=torch.channels_last), time.process_time()
    network(*(torch.nn.functional.pad(tensor, padding) for tensor in tensors))
    return time.process_time() - start


def growth(video: Path, work: Path, counts: tuple[int, ...]) -> None:
    """The clip played forwards and backwards, over and over."""
    frames = list(read_video(video))
    frames += frames[-2:0:-1]
    for count in counts:
        long = work / f"long-{count}.mp4"
        write_video(long, (frames[number % len(frames)] for number in range(count)), 12)
        cost = restored(long, work / "long-out.mp4")
        print(f"{count} frames: {cost.cpu_s:.0f} CPU s, {cost.peak_mb:.0f} MB", flush=True)


def main(
    work: Path,
    data: Path = Path("../shared/data"),
    commit: str = "9721843",
    counts: tuple[int, ...] = (),
) -> None:
    """Prints each.

    Args:
        work: Where the clips go.
        data: The reference data, with tools/ beside it.
        commit: The one to compare with, on 1080p from a tripod. The default has only the layers.
        counts: Lengths of a small clip to time, such as 76 760.
    """
    torch.set_num_threads(1)
    work.mkdir(parents=True, exist_ok=True)
    against(clip("lab-1080", data, work).video, work, commit)
    kernels(small := clip("balance-cam04", data, work).video)
    growth(small, work, counts)


if __name__ == "__main__":
    tyro.cli(main)
