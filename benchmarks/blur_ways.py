"""Every public way into the blur, on one thread, against albumentations' 15 px blur.

Each figure is CPU time for an image over albumentations' for the same picture as uint8. The two
take turns, so that a busy machine slows both alike.
"""

import contextlib
import io
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import PIL.Image
import torch
import tyro
from torchvision import tv_tensors
from workload import Scene, load_scene

from blur3d import Camera, DepthBlur, Motion, MotionBlur, MovingObjects, blur
from blur3d.augment import openmmlab
from blur3d.augment import torchvision as with_torchvision
from blur3d.cli import main as command
from blur3d.geometry.distortion import DistortedCamera
from blur3d.synth.platforms import PLATFORMS

SIZES = {"224²": (224, 224, 32), "640²": (640, 640, 12), "4K": (3840, 2160, 4)}
"""The width, the height, and how many draws make a mean."""
STREAK = 15
OBJECTS = 10
FRAMES = 2
ROUNDS = 2
AVX2 = {"NUMBA_CPU_NAME": "x86-64-v3", "NUMBA_CPU_FEATURES": ""}


class Way(NamedTuple):
    name: str
    goal: float | None
    work: Callable[[], object]
    images: int = 1


def plain(**options: object) -> MotionBlur:
    return MotionBlur(STREAK, p=1, seed=0, **options)


def platform(name: str) -> MotionBlur:
    return MotionBlur(motion=name, p=1, seed=0)


def labels_for(width: int, height: int) -> dict[str, np.ndarray]:
    """Boxes of 6 to 20% of each side, and a mask for each."""
    rng, size = np.random.default_rng(0), np.array([width, height])
    middles, halves = rng.uniform(0.15, 0.85, (OBJECTS, 2)), rng.uniform(0.03, 0.1, (OBJECTS, 2))
    boxes = np.hstack([(middles - halves) * size, (middles + halves) * size])
    masks = np.zeros((OBJECTS, height, width), np.uint8)
    for mask, (left, top, right, bottom) in zip(masks, boxes.astype(int), strict=True):
        mask[top:bottom, left:right] = 1
    return {"mask": masks, "boxes": boxes}


def array_ways(scene: Scene) -> Iterator[Way]:
    image, depth, camera = scene
    labels = labels_for(*depth.shape[::-1])
    nearness = depth.min() / depth
    flow = np.dstack([STREAK * (1 + nearness) / 2, STREAK * (nearness - 0.25) / 4])
    for kind, pixels in ("uint8", image), ("float32", image / np.float32(255)):
        yield Way(f"{kind} array", 0.6, partial(plain(), pixels))
        for name in PLATFORMS if kind == "uint8" else ["drone"]:
            yield Way(
                f"{kind}, `{name}` with labels",
                2,
                partial(platform(name).labelled, pixels, **labels),
            )
        for name in ["drone", "car"] if kind == "uint8" else ["drone"]:
            work = partial(platform(name).labelled, pixels, depth, **labels)
            yield Way(f"{kind}, `{name}` with labels and depth", 3, work)
        moving = plain(objects=MovingObjects())
        yield Way(
            f"{kind}, half of the boxes move", 4, partial(moving, pixels, boxes=labels["boxes"])
        )
        yield Way(
            f"{kind}, a flow in every pixel",
            4,
            partial(blur, pixels, None, camera, None, flow=flow),
        )
    yield Way("uint8, `DepthBlur`", 3, partial(DepthBlur(p=1, seed=0), image, depth))


def lens_ways(scene: Scene) -> Iterator[Way]:
    """A fisheye that sees 150° across the picture."""
    image, depth, _ = scene
    height, width = depth.shape
    matrix, labels = Camera.centred(width, height, width / 2.6).matrix, labels_for(width, height)
    lens = DistortedCamera.of_opencv(matrix, [-0.01, 0.002, 0, 0], fisheye=True)
    yield Way("fisheye", None, partial(plain(), image, None, lens))
    for name, own in ("labels", None), ("labels and depth", depth):
        work = partial(platform("drone").labelled, image, own, lens, **labels)
        yield Way(f"fisheye, `drone` with {name}", None, work)
    moving = partial(plain(objects=MovingObjects()), image, None, lens, boxes=labels["boxes"])
    yield Way("fisheye, half of the boxes move", None, moving)


def other_ways(scene: Scene, folder: Path) -> Iterator[Way]:
    import albumentations as A

    from blur3d.augment.albumentations import Blur, with_camera

    image, depth, _ = scene
    tensor = torch.from_numpy(image).permute(2, 0, 1).contiguous()
    yield Way("PIL image", 0.6, partial(plain(), PIL.Image.fromarray(image)))
    yield Way("uint8 tensor", 0.6, partial(plain(), tensor))
    yield Way("float32 tensor", 0.6, partial(plain(), tensor / 255))
    yield Way("batch of tensors", 0.6, partial(plain(), torch.stack([tensor] * FRAMES)), FRAMES)
    yield Way("clip", 0.6, partial(plain().clip, np.stack([image] * FRAMES)), FRAMES)
    step = with_torchvision.Blur(plain())
    yield Way("torchvision", 0.6, partial(step, tv_tensors.Image(tensor)))
    yield Way("albumentations", 0.6, partial(Blur(plain()), image=image))
    pipeline = A.Compose([Blur(platform("drone"))], additional_targets={"depth": "mask"})
    sample = {"image": image, "mask": image[..., 0].copy(), "depth": with_camera(depth)}
    yield Way("albumentations, `drone` with a mask and depth", 3, partial(pipeline, **sample))
    mmseg = openmmlab.Blur(streak=STREAK, p=1, seed=0)
    yield Way("MMSegmentation", 0.6, lambda: mmseg({"img": image}))

    for frame in range(FRAMES):
        PIL.Image.fromarray(image).save(folder / f"{frame}.jpg", quality=95)

    def run() -> None:
        with tempfile.TemporaryDirectory() as out, contextlib.redirect_stdout(io.StringIO()):
            command(["blur", str(folder), "-o", f"{out}/blurred", "--streak", str(STREAK)])

    yield Way("`blur3d blur`, JPEG to JPEG", None, run, FRAMES)


def warm_up(scene: Scene) -> None:
    """Some kernels run only for long streaks in large pictures, and must not compile when timed."""
    image, depth, _ = scene.resized(640, 640)
    for pixels in image, image / np.float32(255):
        MotionBlur(60, 1, 0, motion=Motion(readout=0.02))(pixels)
        MotionBlur(p=1, seed=0, motion=Motion(speed=30, heading=(1, 0, 0)))(pixels, depth)


def seconds(work: Callable[[], object], calls: int) -> float:
    start = time.process_time()
    for _ in range(calls):
        work()
    return (time.process_time() - start) / calls


def ratio(way: Way, peer: Callable[[], object], draws: int) -> tuple[float, float]:
    """The way's time over the peer's, and the peer's."""
    way.work()  # It may compile.
    calls = max(draws // ROUNDS // way.images, 1)
    rounds = [(seconds(way.work, calls), seconds(peer, max(calls // 2, 1))) for _ in range(ROUNDS)]
    ours, theirs = np.mean(rounds, axis=0)
    return ours / way.images / theirs, theirs


def main(
    scene: Path | None = None,
    sizes: tuple[str, ...] = tuple(SIZES),
    only: str = "",
    avx2: bool = False,
) -> None:
    """`only` picks the ways whose names hold it. `avx2` keeps Numba from any wider vectors."""
    if avx2 and not AVX2.items() <= os.environ.items():
        os.execve(sys.executable, sys.orig_argv, os.environ | AVX2)
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    import albumentations as A

    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    warm_up(load_scene(scene))
    table: dict[tuple[str, float | None], list[str]] = {}
    peers = []
    for width, height, draws in map(SIZES.__getitem__, sizes):
        work, times = load_scene(scene).resized(width, height), []
        peer = partial(A.MotionBlur((STREAK, STREAK), p=1), image=work.image)
        with tempfile.TemporaryDirectory() as folder:
            for way in *array_ways(work), *lens_ways(work), *other_ways(work, Path(folder)):
                if only in way.name:
                    share, theirs = ratio(way, peer, draws)
                    above = way.goal is not None and round(share, 2) > way.goal
                    table.setdefault(way[:2], []).append(
                        f"**{share:.2f}**" if above else f"{share:.2f}"
                    )
                    times.append(theirs)
        peers.append(f"{1000 * np.median(times):.3g} ms")
    rows = [
        ("way", "goal", *sizes),
        ("---",) * (2 + len(sizes)),
        ("albumentations itself", "", *peers),
    ]
    for row in rows + [(name, str(goal or ""), *cells) for (name, goal), cells in table.items()]:
        print("|", " | ".join(row), "|")


if __name__ == "__main__":
    tyro.cli(main)
