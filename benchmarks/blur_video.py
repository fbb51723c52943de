"""How near `--shutter` comes to a real longer exposure, beside two other ways, and their times.

    python benchmarks/blur_video.py DATA [CLIP ...] [--pictures FOLDER]

The input is every fifth frame of a real clip. The truth is the mean, in linear light, of the five
frames around each, four of which no method sees. All run on one thread, on frames in memory.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np

import blur3d
from blur3d.colour import SRGB
from blur3d.io.images import write_image
from blur3d.io.video import read_video
from blur3d.shutter import long_exposure

# name: video, frames, shrinking
TUNING = {
    "squat": ("gait/squat.mp4", range(330, 380), 2),
    "mouse-early": ("mouse/run.mp4", range(100, 160), 1),
    "lab-1": ("lab/videos/cam01.mp4", range(30, 80), 3),
    "lab-1-1080": ("lab/videos/cam01.mp4", range(40, 75), 1),
    "lab-3": ("lab/videos/cam03.mp4", range(50), 3),
    "hand": ("hand/hand.mp4", range(100, 160), 2),
}
"""The constants were chosen on these, on the sharp third of phone/robot04 and on drawn scenes."""
HELD_OUT = {
    "walk": ("gait/walk.mp4", range(75), 2),
    "walk-720": ("gait/walk.mp4", range(75), 1),
    "mouse": ("mouse/run.mp4", range(600, 850), 1),
    "lab-2": ("lab/videos/cam02.mp4", range(100), 2),
    "lab-4": ("lab/videos/cam04.mp4", range(100), 2),
    "lab-4-1080": ("lab/videos/cam04.mp4", range(25, 75), 1),
}
STEP = 5
ENDS = 2
"""Frames at each end that are not scored, since not every method has them."""

Frames = list[np.ndarray]


def filmed(video: Path, numbers: range, shrinking: int) -> tuple[Frames, Frames]:
    """The sharp frames and their truths."""
    light, sharp, truths = SRGB.to_linear(np.arange(256) / 255), [], []
    frames = (
        cv2.resize(frame, None, fx=1 / shrinking, fy=1 / shrinking, interpolation=cv2.INTER_AREA)
        for frame in read_video(video, numbers)
    )
    while group := list(islice(frames, STEP)):
        sharp.append(group[STEP // 2])
        mean = sum(cv2.LUT(frame, light) for frame in group) / STEP
        truths.append(np.rint(255 * SRGB.from_linear(mean)).astype(np.uint8))
    return sharp, truths


def shutter(frames: Frames) -> Iterator[np.ndarray]:
    return (each.image for each in long_exposure(frames, 1, threads=1))


def dis_and_flow(frames: Frames) -> Iterator[np.ndarray]:
    """OpenCV's DIS at its best preset, to both neighbours, and `blur(flow=)` along their mean."""
    dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    greys = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in [frames[0], *frames, frames[-1]]]
    camera = blur3d.Camera.from_fov(*frames[0].shape[1::-1])
    for frame, before, own, after in zip(frames, greys, greys[1:], greys[2:], strict=False):
        flow = (dis.calc(own, after, None) - dis.calc(own, before, None)) / 2
        yield blur3d.blur(frame, None, camera, None, flow=flow, lamps=False, threads=1)


def minterpolate_and_tmix(frames: Frames) -> Iterator[np.ndarray]:
    """FFmpeg's filters with their defaults, less the search for cuts, in full-range 4:4:4."""
    graph, tick = av.filter.Graph(), Fraction(1)
    graph.threads = 1
    graph.link_nodes(
        graph.add_buffer(None, *frames[0].shape[1::-1], "rgb24", None, tick),
        graph.add("format", "yuvj444p"),
        graph.add("minterpolate", f"fps={STEP}:scd=none"),
        graph.add("tmix", f"frames={STEP}"),
        graph.add("select", f"eq(mod(n,{STEP}),{STEP // 2})"),
        graph.add("format", "rgb24"),
        graph.add("buffersink"),
    ).configure()
    for number, pixels in enumerate(frames):
        frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
        frame.pts, frame.time_base = number, tick
        graph.vpush(frame)
        with suppress(av.BlockingIOError):
            while True:
                yield graph.vpull().to_ndarray()


METHODS: dict[str, Callable[[Frames], Iterator[np.ndarray]]] = {
    "sharp": iter,
    "minterpolate, tmix": minterpolate_and_tmix,
    "DIS, flow=": dis_and_flow,
    "--shutter": shutter,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("clips", nargs="*", default=list(HELD_OUT))
    parser.add_argument("--pictures", type=Path, help="for each clip's hardest frame, by method")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    noise = np.random.default_rng(0).integers(256, size=(64, 80, 3), dtype=np.uint8)
    for method in METHODS.values():  # So that no time is spent on compiling.
        list(method([np.roll(noise, 3 * shift, axis=1) for shift in range(4)]))
    print("| clip | size | frames |", " | ".join(METHODS), "|")
    for name in options.clips:
        video, numbers, shrinking = (TUNING | HELD_OUT)[name]
        sharp, truths = filmed(options.data / "footage" / video, numbers, shrinking)
        scored, cells, shown = range(ENDS, len(sharp) - ENDS), [], []
        hardest = max(scored, key=lambda n: cv2.norm(sharp[n], truths[n]))
        for method in METHODS.values():
            start = time.process_time()
            made = list(method(sharp))
            seconds = (time.process_time() - start) / len(made)
            error = np.mean([cv2.norm(made[n], truths[n]) ** 2 for n in scored]) / sharp[0].size
            cells.append(f"{10 * np.log10(255**2 / error):.2f} dB, {seconds:.2f} s")
            shown.append(made[hardest])
        height, width = sharp[0].shape[:2]
        print(f"| {name} | {width}×{height} | {len(scored)} |", " | ".join(cells), "|", flush=True)
        if options.pictures:
            write_image(options.pictures / f"{name}.png", np.hstack([*shown, truths[hardest]]))


if __name__ == "__main__":
    main()
