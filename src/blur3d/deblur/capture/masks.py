"""Users' masks: white marks what moves in masks/, and black what to ignore in valid/."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from jaxtyping import Bool

from blur3d.deblur.capture.clips import Clip, ImageClip, VideoClip, read_rgb
from blur3d.deblur.capture.lens import Lens, Rectifier
from blur3d.errors import Blur3dError

Mask = Bool[np.ndarray, "height width"]

_LARGEST_OBJECT_SHARE = 0.6


def paced_like(masks: Clip, clip: Clip) -> Clip:
    """Masks that are one for each frame of a video follow those frames to their times."""
    if not (isinstance(clip, VideoClip) and clip.numbers and len(masks) == clip.info.frame_count):
        return masks
    if isinstance(masks, VideoClip):
        return replace(masks, numbers=clip.numbers)
    return replace(masks, files=tuple(masks.files[number] for number in clip.numbers))


def read_object_masks(clip: Clip, frames: Sequence[int], lens: Lens) -> Iterator[Mask]:
    rectify = Rectifier(lens)
    if isinstance(clip, ImageClip):
        marks = (read_mask(clip.files[index]) for index in frames)
    else:
        marks = (frame.max(-1) > 127 for frame in clip.read(frames))
    for index, marked in zip(frames, marks, strict=True):
        if marked.mean() > _LARGEST_OBJECT_SHARE:
            raise Blur3dError(
                f"mask {index} of {clip.path} marks {marked.mean():.0%} of the image as moving; "
                "make objects white and the rest black"
            )
        yield rectify(marked * np.uint8(255)) > 127


def read_valid(files: Iterable[Path], lens: Lens) -> Mask:
    """The pixels that the lens covers and that no mask blacks out."""
    rectify = Rectifier(lens)
    valid = lens.covered()
    for file in files:
        marked = read_mask(file)
        lens.fitted(marked.shape[1], marked.shape[0], file)
        valid &= rectify(marked * np.uint8(255)) > 250
    return valid


def read_mask(file: Path) -> Mask:
    """Anything but black, so that labels 1, 2, … count. A JPEG's blacks ring, so it is halved."""
    lossy = file.suffix.lower() in (".jpg", ".jpeg")
    return read_rgb(file, background=0).max(-1) > (127 if lossy else 0)
