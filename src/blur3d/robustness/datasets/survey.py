"""Reading a whole split once, so that a bad file stops a run before it trains."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Int

from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera
from blur3d.progress import progress
from blur3d.robustness.datasets.base import DataSet, Frame, Split, read_rgb
from blur3d.threads import spread


@dataclass(frozen=True)
class Survey:
    """Frames that are known to be readable."""

    dataset: DataSet
    split: Split
    frames: list[Frame]
    class_pixels: Int[np.ndarray, " classes"]
    digest: str
    """Changes when any image or ground truth does."""
    calibration: str
    """Changes when any camera does."""


def survey(dataset: DataSet, split: Split, limit: int | None = None, show: bool = True) -> Survey:
    """Checks the split's files, or those of `limit` evenly spaced frames."""
    frames = dataset.frames(split)
    if not frames:
        raise Blur3dError(f"{dataset.root} has no {split} images")
    for frame in frames:
        for path in (frame.image, frame.truth, *frame.neighbours):
            if path and not path.is_file():
                raise Blur3dError(f"{path} is missing; the {split} frame {frame.name} needs it")
    frames = evenly(frames, limit)
    neighbours = {path for frame in frames for path in frame.neighbours}
    others = sorted(neighbours - {frame.image for frame in frames})

    with progress(f"Checking {split} files", len(frames), show=show) as advance:

        def check(frame: Frame) -> tuple[np.ndarray, Camera, str]:
            advance()
            return *_check(dataset, frame), frame.name + digest_of(frame.image, frame.truth)

        counts, cameras, digests = zip(*spread(check, frames), strict=True)
        spread(lambda path: read_rgb(path).shape, others)
    class_pixels = np.sum(counts, axis=0)
    if dataset.classes and not class_pixels.any():
        raise Blur3dError(f"every {split} label of {dataset.root} is the ignored one")
    digest = hashlib.sha256("".join(digests).encode(errors="surrogateescape")).hexdigest()
    calibration = hashlib.sha256(np.array([each.matrix for each in cameras], "<f4").tobytes())
    return Survey(dataset, split, frames, class_pixels, digest, calibration.hexdigest())


def evenly(items: list, limit: int | None) -> list:
    """At most `limit` items, spread over the list."""
    if limit is not None and limit < 1:
        raise Blur3dError(f"a limit is at least 1 image, not {limit}")
    count = min(len(items), limit or len(items))
    return [items[index * len(items) // count] for index in range(count)]


def digest_of(*paths: Path | None) -> str:
    digest = hashlib.sha256()
    for path in filter(None, paths):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _check(dataset: DataSet, frame: Frame) -> tuple[Int[np.ndarray, " classes"], Camera]:
    """The frame's pixels per class, and its camera."""
    height, width = read_rgb(frame.image).shape[:2]
    camera = dataset.camera(frame, width, height)
    classes = len(dataset.classes)
    truth = dataset.truth(frame) if frame.truth else None
    if truth is None or not classes:
        return np.zeros(0, int), camera
    if truth.shape != (height, width):
        raise Blur3dError(
            f"{frame.truth} is {truth.shape[1]}×{truth.shape[0]} and its image {width}×{height}; "
            "give them one size"
        )
    return np.bincount(truth.ravel(), minlength=classes)[:classes], camera
