"""A folder of numbered pictures as the frames of a clip."""

import re
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from statistics import median_low

import numpy as np
from PIL import Image

from blur3d.errors import Blur3dError
from blur3d.io.images import IMAGE_SUFFIXES, read_image
from blur3d.io.tree import walk
from blur3d.io.video.coding import Coding
from blur3d.io.video.timeline import Timeline

USUAL_FPS = 30
_TICKS_A_FRAME = 100
"""Room for frames that are named by an unsteady clock."""
_LONGEST_GAP_FRAMES = 100_000
_NUMBER = re.compile(r"\d+")


def natural_key(name: str) -> list[str | int]:
    """Sorts cam2 before cam10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))]


def frame_files(folder: Path) -> list[Path]:
    """The folder's own pictures in natural order. Our outputs count only if there is no other."""

    def pictures(outputs: bool) -> list[Path]:
        files = (folder / name for name in walk(folder, outputs=outputs) if "/" not in name)
        return [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES]

    try:
        return sorted(pictures(False) or pictures(True), key=lambda f: natural_key(f.stem.lower()))
    except OSError as error:
        raise Blur3dError(f"cannot read {error.filename}: {error.strerror}") from None


def frame_numbers(files: Sequence[Path]) -> list[int]:
    """The number that rises through the names. Pictures that are not one run are refused.

    >>> frame_numbers([Path("cam2_09_v1.png"), Path("cam2_11_v1.png")])
    [9, 11]
    """
    stems = [file.stem.lower() for file in files]
    if all(re.fullmatch(r"\d+\.\d+", stem) for stem in stems):  # Seconds.
        digits = max(len(stem.partition(".")[2]) for stem in stems)
        stems = [str(int(Fraction(stem) * 10**digits)) for stem in stems]
    forms = [_NUMBER.sub("0", stem) for stem in stems]
    usual = Counter(forms).most_common(1)[0][0]
    for file, form in zip(files, forms, strict=True):
        if form != usual or "0" not in form:
            raise Blur3dError(f"{file} is not numbered as one of the frames; rename or remove it")
    rows = ([int(number) for number in _NUMBER.findall(stem)] for stem in stems)
    columns = list(zip(*rows, strict=True))
    numbers = next((column for column in columns if len(set(column)) > 1), columns[-1])
    for (file, number), (following, later) in pairwise(zip(files, numbers, strict=True)):
        if later <= number:
            raise Blur3dError(
                f"the names of {file} and {following.name} do not count frames; "
                "keep one run of frames in a folder, with one rising number"
            )
    return list(numbers)


def folder_timeline(files: Sequence[Path], rate: Fraction) -> Timeline:
    """A gap in the numbers is one in time. They may count in tens, or by a clock."""
    numbers = frame_numbers(files)
    steps = [later - number for number, later in pairwise(numbers)] or [1]
    step = min(steps) if not any(each % min(steps) for each in steps) else median_low(steps)
    if max(steps) > _LONGEST_GAP_FRAMES * step:
        raise Blur3dError(
            f"over {_LONGEST_GAP_FRAMES:,} frames are missing after "
            f"{files[steps.index(max(steps))]}; give each run of frames its own folder"
        )
    ticks = [max(round(_TICKS_A_FRAME * each / step), 1) for each in steps]
    stamps = np.cumsum([0, *ticks])[: len(files)]
    end, keys = int(stamps[-1]) + _TICKS_A_FRAME, np.zeros((0, 2), int)
    return Timeline(1 / rate / _TICKS_A_FRAME, rate, stamps, end, stamps, keys, timed=True)


def folder_coding(files: Sequence[Path]) -> tuple[Coding, tuple[int, int]]:
    """What holds every frame, and their size. Of files with like headers, one is decoded."""
    kinds = {_header(file): file for file in reversed(files)}
    size, grey, deep = _colours(files[0]).shape[1::-1], True, False
    for file in kinds.values():
        pixels = read_frame(file, size, files[0])
        grey, deep = grey and pixels.shape[2] == 1, deep or pixels.dtype != np.uint8
    return Coding.of_pictures(grey, 16 if deep else 8), (size[0], size[1])


def read_frame(file: Path, size: tuple[int, ...], first: Path) -> np.ndarray:
    """Upright grey or RGB, H×W×C, in 8 or 16 bits. `size` is that of `first`."""
    pixels = _colours(file)
    if pixels.shape[1::-1] != size:
        raise Blur3dError(
            f"{file} is {pixels.shape[1]}×{pixels.shape[0]} and {first.name} is "
            f"{size[0]}×{size[1]}; give all frames one size"
        )
    return pixels


def _colours(file: Path) -> np.ndarray:
    pixels = np.atleast_3d(read_image(file).pixels)
    pixels = pixels[..., : 3 if pixels.shape[2] > 2 else 1]
    if pixels.dtype.kind != "f":
        return pixels
    codes = np.rint(pixels * 65535)
    if not ((codes >= 0) & (codes <= 65535)).all():
        raise Blur3dError(f"{file} has values outside 0 to 1; save the frames in 16 bits")
    return codes.astype(np.uint16)


def _header(file: Path) -> object:
    """Its size and layout. What Pillow cannot open is one more kind, for `read_image` to judge."""
    try:
        with Image.open(file) as image:
            layouts = [t.args[0] if isinstance(t.args, tuple) else t.args for t in image.tile[:1]]
            return image.size, image.mode, *layouts
    except (OSError, ValueError, Image.DecompressionBombError):
        return None
