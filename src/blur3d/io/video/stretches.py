"""A changed copy of a clip, made a stretch at a time, so that a killed run can go on."""

import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from blur3d.colour import SRGB
from blur3d.errors import Blur3dError
from blur3d.io.images import read_image, write_image
from blur3d.io.outputs import Folder
from blur3d.io.video.coding import Picture
from blur3d.io.video.container import VIDEO_SUFFIXES
from blur3d.io.video.contents import left_out
from blur3d.io.video.encoders import check_writable
from blur3d.io.video.join import copy_video, join_parts
from blur3d.io.video.probe import VideoInfo
from blur3d.io.video.read import StoredFrame
from blur3d.io.video.write import write_part
from blur3d.pool import Pool
from blur3d.progress import progress
from blur3d.threads import cores

_PART, _PICTURES = "part.nut", "frames"
_TALLY = "tally"
"""It has a byte for each frame that is done."""


class Stretch(Protocol):
    @property
    def frames(self) -> range: ...


def is_video_name(output: Path) -> bool:
    """Whether `output` names a video or a folder. Another file's ending is refused."""
    if output.is_dir() or not output.suffix[1:2].isalpha():
        return False
    if output.suffix.lower() not in VIDEO_SUFFIXES:
        raise Blur3dError(f"cannot write {output}; name a video such as out.mp4, or a folder")
    return True


def threads_each(pool: Pool, pieces: Sized) -> int:
    """The threads for each piece, since cores that get none can help those that do."""
    return min(max(pool.capacity() // max(len(pieces), 1), 1), cores())


@dataclass(frozen=True)
class ClipWriter:
    """Each stretch fills a folder of its own, on any machine. Then they are joined."""

    info: VideoInfo
    frames: range
    video: Path | None
    """The name that the result will have, or None for pictures."""
    work: Path = Path()
    """An absolute path, once the outputs are guarded."""
    slow: int = 1

    @classmethod
    def to(cls, output: Path, info: VideoInfo, frames: range, slow: int = 1) -> "ClipWriter":
        """Refuses an output that could not be written."""
        if as_video := is_video_name(output):
            check_writable(info, output)
        return cls(info, frames, output if as_video else None, slow=slow)

    def guarded(self, folder: Path, suffix: str = ".png") -> Folder:
        """A folder with a file for each frame, as `guard` takes it."""
        stems = "|".join([r"\d{3,}", *(re.escape(file.stem) for file in self.info.pictures)])
        return Folder(folder, f"({stems}){re.escape(suffix)}")

    def stem(self, number: int, step: int = 0) -> str:
        """A folder's frames keep their names. `step` counts the instants of slow motion."""
        if self.info.pictures and self.slow == 1:
            return self.info.pictures[number].stem
        digits = max(len(str((self.info.frame_count - 1) * self.slow)), 3)
        return f"{number * self.slow + step:0{digits}}"

    def path(self, name: str) -> Path:
        if not self.work.is_dir():
            raise Blur3dError(f"a worker cannot see {self.work}; all machines need it at that path")
        return self.work / name

    def folder(self, stretch: Stretch) -> Path:
        return self.path(f"frames-{stretch.frames.start}")

    def write_part(
        self, stretch: Stretch, frames: Iterable[tuple[StoredFrame, Picture | None, float]]
    ) -> None:
        assert self.video
        write_part(self.folder(stretch) / _PART, self.info, frames, self.video, slow=self.slow)

    def write_picture(
        self, stretch: Stretch, light: Picture, number: int, step: int = 0, *, exif: bool = True
    ) -> None:
        """Upright sRGB from the stored frame's light, with 16 bits if the video has more than 8.

        Grey stays grey. A folder's frames keep their profile and EXIF, less the location.
        """
        info, like = self.info, None
        kind = np.uint16 if info.coding.bit_depth > 8 else np.uint8
        light = info.coding.in_srgb_primaries(light)
        light = light[..., 0] if info.coding.model == "gray" else light
        pixels = np.rint(SRGB.from_linear(light) * np.iinfo(kind).max).astype(kind)
        if info.pictures:
            like = read_image(info.pictures[number])
            like = replace(like, extra_band=False, exif=like.exif if exif else b"")
        file = self.folder(stretch) / _PICTURES / f"{self.stem(number, step)}.png"
        write_image(file, info.display.to_shown(pixels), like)

    def tally(self, stretch: Stretch, done: int) -> None:
        """Notes how many of its frames are done, for a progress bar on another machine."""
        (self.folder(stretch) / _TALLY).write_bytes(bytes(done))

    def results(
        self,
        work: Callable[..., Any],
        stretches: Sequence[Stretch],
        pool: Pool,
        bytes_each: int,
        title: str,
        show: bool,
    ) -> Iterator[Any]:
        """`work(stretch, threads=)` of each, in order, with progress by frame."""
        work, finished, shown = partial(work, threads=threads_each(pool, stretches)), 0, 0
        with progress(f"{title} {self.info.path.name}", len(self.frames), show=show) as advance:
            for index, (stretch, future) in enumerate(pool.in_order(work, stretches, bytes_each)):
                while not future.done():
                    wait([future], timeout=1)
                    count = finished + sum(map(self._done, stretches[index:][: pool.capacity()]))
                    advance(count - shown)
                    shown = count
                yield future.result()
                finished += len(stretch.frames)
            advance(finished - shown)

    def join(self, stretches: Sequence[Stretch], draft: Path, changed: bool = True) -> list[str]:
        """Makes the result. Returns what of its source it leaves out."""
        info, copied = self.info, False
        frames = None if len(self.frames) == info.frame_count else self.frames
        if not self.video:
            self.gather(stretches, _PICTURES, draft)
        elif changed or self.slow > 1:
            parts = [self.folder(stretch) / _PART for stretch in stretches]
            join_parts(draft, info, parts, slow=self.slow, frames=frames)
        else:
            copied = copy_video(draft, info, frames=frames)
        return left_out(info, self.video, slow=self.slow, frames=frames, copied=copied)

    def gather(self, stretches: Sequence[Stretch], kind: str, draft: Path) -> None:
        """Moves the files in each stretch's subfolder of that name into one folder."""
        for stretch in stretches:
            for file in self.folder(stretch).glob(f"{kind}/*"):
                shutil.move(file, draft / file.name)  # It may lie on another disk.

    def _done(self, stretch: Stretch) -> int:
        with suppress(OSError):
            return (self.folder(stretch) / _TALLY).stat().st_size
        return 0
