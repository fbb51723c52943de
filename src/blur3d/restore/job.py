"""The pieces of work on one video. Each leaves files, so that a killed run goes on from them."""

import json
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from io import BytesIO
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from blur3d.background.pixels import Rgb
from blur3d.colour import SRGB
from blur3d.errors import Blur3dError
from blur3d.io import images
from blur3d.io.files import sha256, write_bytes, write_json
from blur3d.io.video import write_part
from blur3d.restore.background import read_background
from blur3d.restore.clip import Clip
from blur3d.restore.instants import Instant, OutputOptions, instants
from blur3d.restore.network.runtime import Runtime
from blur3d.restore.plan import Span, Stretch
from blur3d.restore.reader import VideoReader
from blur3d.restore.report import FrameReport
from blur3d.restore.shots import Scan, scan
from blur3d.restore.span import SpanEstimate, estimate_span

PART, FRAMES, MATTES, _NOTE = "part.nut", "frames", "mattes", "note.json"
_TALLY = "tally"
"""It has a byte for each frame that is done."""


@dataclass(frozen=True)
class RestoreJob:
    """All that a worker needs. Its paths are absolute."""

    reader: VideoReader
    frames: range
    work: Path
    video: Path | None
    """The name that the result will have, or None for pictures."""
    options: OutputOptions
    runtime: Runtime
    fast: bool
    background: Path | None

    def folder(self, stretch: Stretch) -> Path:
        return self._path(f"frames-{stretch.frames.start}")

    def scanned(self, block: range) -> Scan:
        path = self._path(f"block-{block.start}.json")
        with suppress(OSError, ValueError, TypeError):
            return Scan(**json.loads(path.read_bytes()))
        write_json(path, asdict(found := scan(self.reader, block, follow=not self.fast)))
        return found

    def surveyed(self, span: Span, threads: int = 1) -> SpanEstimate:
        if not span:
            return SpanEstimate()
        path = self._path(f"span-{span[0].frames.start}.npz")
        with suppress(OSError, ValueError, EOFError, BadZipFile), np.load(path) as stored:
            return SpanEstimate(**{k: v if v.ndim else v.item() for k, v in stored.items()})
        background = read_background(self.background, self.reader) if self.background else None
        found, content = estimate_span(self.reader, span, background, threads), BytesIO()
        np.savez(content, **{k: v for k, v in vars(found).items() if v is not None})
        write_bytes(path, content.getbuffer())
        return found

    def has_plate(self, span: Span, threads: int) -> bool:
        """Surveys a span. With a background, only that counts as a plate."""
        found = self.surveyed(span, threads)
        return found.from_background if self.background else found.plate is not None

    def restore(self, stretch: Stretch, threads: int = 1) -> list[FrameReport]:
        """Fills the stretch's folder, unless it is whole already."""
        folder = self.folder(stretch)
        with suppress(OSError, ValueError, KeyError, TypeError):
            stored = json.loads((folder / _NOTE).read_bytes())
            if stored["files"] == _digests(folder):
                return [FrameReport(**row) for row in stored["frames"]]
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        rows: list[FrameReport] = []
        drawn = self._drawn(stretch, threads, rows)
        if self.video:
            changes = ((each.frame, self._coded_change(each), each.time_s) for each in drawn)
            write_part(folder / PART, self.reader.info, changes, self.video, slow=self.options.slow)
        else:
            for each in drawn:
                images.write_image(
                    folder / FRAMES / self._name(each), self._pixels(each), self._like(each)
                )
        write_json(folder / _NOTE, {"frames": [*map(asdict, rows)], "files": _digests(folder)})
        return rows

    def frames_done(self, stretch: Stretch) -> int:
        """By whichever machine works on it."""
        with suppress(OSError):
            return (self.folder(stretch) / _TALLY).stat().st_size
        return 0

    def _drawn(self, stretch: Stretch, threads: int, rows: list[FrameReport]) -> Iterator[Instant]:
        """Also writes the mattes, and adds to the rows."""
        runtime, found = replace(self.runtime, threads=threads), self.surveyed(stretch.span)
        clip = Clip(self.reader, stretch.exposures, runtime, fast=self.fast)
        for each in instants(clip, stretch, found, self.options, self.frames[-1]):
            if self.options.mattes and each.matte is not None:
                opacity = np.rint(255 * self.reader.info.display.to_shown(each.matte))
                images.write_image(
                    self.folder(stretch) / MATTES / self._name(each), opacity.astype(np.uint8)
                )
            if each.step == 0:
                rows.append(each.report)
                (self.folder(stretch) / _TALLY).write_bytes(bytes(len(rows)))
            yield each

    def _path(self, name: str) -> Path:
        if not self.work.is_dir():
            raise Blur3dError(f"a worker cannot see {self.work}; all machines need it at that path")
        return self.work / name

    def _name(self, instant: Instant) -> str:
        """A folder's frames keep their names."""
        info, number, slow = self.reader.info, instant.frame.number, self.options.slow
        if info.pictures and slow == 1:
            return f"{info.pictures[number].stem}.png"
        digits = max(len(str((info.frame_count - 1) * slow)), 3)
        return f"{number * slow + instant.step:0{digits}}.png"

    def _like(self, instant: Instant) -> images.Picture | None:
        """A folder's colour frames keep their profile and EXIF, less the location."""
        info = self.reader.info
        if not info.pictures or info.coding.model == "gray":
            return None
        return replace(images.read_image(info.pictures[instant.frame.number]), extra_band=False)

    def _coded_change(self, instant: Instant) -> Rgb | None:
        if instant.change is None:
            return None
        return self.reader.coded_change(instant.recording, instant.change)

    def _pixels(self, instant: Instant) -> np.ndarray:
        """Upright sRGB, with 16 bits if the video has more than 8."""
        info, tones = self.reader.info, self.reader.tones(instant.frame)
        tones += 0 if instant.change is None else instant.change
        light = info.coding.in_srgb_primaries(self.reader.light(tones))
        kind = np.uint16 if info.coding.bit_depth > 8 else np.uint8
        return info.display.to_shown(
            np.rint(SRGB.from_linear(light) * np.iinfo(kind).max).astype(kind)
        )


def _digests(folder: Path) -> dict[str, str]:
    files = (file for file in folder.rglob("*.*") if file.name != _NOTE)
    return {file.relative_to(folder).as_posix(): sha256(file) for file in files}
