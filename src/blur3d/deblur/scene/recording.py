"""What a scene remembers of a camera's own video, to take clicks in it and to show it again."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int

from blur3d.deblur.capture import View
from blur3d.deblur.capture.clips import VideoClip, read_rgb
from blur3d.deblur.capture.discover import is_video
from blur3d.deblur.capture.lens import Lens
from blur3d.io.files import located, relative
from blur3d.io.video import Frame


@dataclass(frozen=True, eq=False)
class Recording:
    lens: Lens
    """At the video's own size, and as it was straightened for the fit."""
    files: tuple[str, ...]
    """From the capture's folder: the video, or one picture for each of `numbers`."""
    numbers: Int[np.ndarray, " frame"]
    """The frames that were fitted, counted from the start of its own clip."""
    instants: Float[np.ndarray, " frame"]
    """When they were exposed by the capture's account, in fitted frames."""
    white: float = 1.0
    """The light that is read as 255, where the video is HDR."""
    size: int = 0
    """Of the first file in bytes, which tells it from another take's of the same name."""

    @classmethod
    def of(cls, view: View, capture: Path) -> "Recording":
        clip, numbers, white = view.clip, np.array(view.frame_numbers), 1.0
        if isinstance(clip, VideoClip):
            files, white = clip.files, clip.white
            numbers = numbers if clip.numbers is None else np.array(clip.numbers)[numbers]
        else:
            files = tuple(clip.files[number] for number in view.frame_numbers)
        names = tuple(
            relative(file.parent.resolve() / file.name, capture.resolve()) for file in files
        )
        return cls(
            view.lens.resized(*clip.size),
            names,
            numbers,
            view.instants,
            white,
            files[0].stat().st_size,
        )

    def is_in(self, capture: Path) -> bool:
        file = located(self.files[0], capture.resolve())
        return file.is_file() and self.size in (0, file.stat().st_size)

    def read(self, capture: Path, index: int) -> Frame:
        """The frame `numbers[index]`, as it was recorded."""
        if is_video(video := located(self.files[0], capture.resolve())):
            number = int(self.numbers[index])
            return next(VideoClip(video, white=self.white).read(range(number, number + 1)))
        return read_rgb(located(self.files[index], capture.resolve()))
