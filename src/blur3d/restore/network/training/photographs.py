"""A folder of photographs, of which a bounded number is in memory at a time."""

import math
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch

from blur3d.errors import Blur3dError
from blur3d.io.images import IMAGE_SUFFIXES, read_image, to_rgb8
from blur3d.io.tree import walk
from blur3d.progress import progress
from blur3d.restore.network.training.scenes.textures import Photograph
from blur3d.threads import spread

SMALLEST_SIDE = 128
MOST_PIXELS = 2**20
"""Larger photographs are shrunk to this, which also makes their pixels sharp."""
SHELF, SHELF_STEPS = 512, 500
"""So many photographs, 1.5 GiB at most, serve for so many steps."""

_ONE_HELD_OUT_IN, _MOST_HELD_OUT = 16, 64
_MOST_NAMED = 5


def find_photographs(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise Blur3dError(f"{folder} is no folder; name one that holds sharp photographs")
    files = [folder / name for name in walk(folder) if Path(name).suffix.lower() in IMAGE_SUFFIXES]
    if len(files) < 2:
        raise Blur3dError(
            f"{folder} holds {'only one picture' if files else 'no pictures'}; training needs two "
            "or more, and a few hundred to learn well"
        )
    return files


def check_photographs(files: Sequence[Path], show: bool) -> None:
    """Reads them all, so that none stops a run hours later."""
    with progress("Checking photographs", len(files), show=show) as advance:

        def fault_of(file: Path) -> str:
            try:
                _read(file)
            except Blur3dError as error:
                return str(error)
            finally:
                advance()
            return ""

        found = zip(files, spread(fault_of, files), strict=True)
        faults = {file: fault for file, fault in found if fault}
    if faults:
        first, *others = faults
        names = ", ".join(map(str, others[:_MOST_NAMED])) + ", …" * (len(others) > _MOST_NAMED)
        rest = f" and {len(others)} more that cannot be used ({names})" if others else ""
        raise Blur3dError(f"{faults[first]}; mend or remove it{rest}")


def split(files: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """Those to train on, and those that are held out. No seed changes them."""
    every = max(_ONE_HELD_OUT_IN, math.ceil(len(files) / _MOST_HELD_OUT))
    return [file for number, file in enumerate(files) if number % every], list(files[::every])


def load(files: Sequence[Path], device: torch.device) -> list[Photograph]:
    return [torch.tensor(pixels, device=device).permute(2, 0, 1) for pixels in spread(_read, files)]


class PhotoPool:
    """The photographs that each step may use. More than it holds take turns."""

    def __init__(self, files: Sequence[Path], seed: int, device: torch.device) -> None:
        self.files = [files[each] for each in np.random.default_rng(seed).permutation(len(files))]
        self.device = device
        self._turn: int | None = None
        self._photographs: list[Photograph] = []

    def at(self, step: int) -> list[Photograph]:
        """The list is emptied when its turn is over."""
        count = len(self.files)
        turn = step // SHELF_STEPS if count > SHELF else 0
        if turn != self._turn:
            self._photographs.clear()
            files = [
                self.files[(turn * SHELF + place) % count] for place in range(min(count, SHELF))
            ]
            self._turn, self._photographs = turn, load(files, self.device)
        return self._photographs


def _read(file: Path) -> np.ndarray:
    pixels = to_rgb8(read_image(file).pixels)
    height, width = pixels.shape[:2]
    if min(height, width) < SMALLEST_SIDE:
        raise Blur3dError(f"{file} is {width}×{height}, and a side needs {SMALLEST_SIDE} pixels")
    scale = min(1, math.sqrt(MOST_PIXELS / (height * width)))
    size = int(width * scale), int(height * scale)
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
