"""The pieces of work on one video. Each leaves files, so that a killed run goes on from them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from io import BytesIO
from pathlib import Path

import numpy as np

from blur3d.background.pixels import Rgb
from blur3d.colour import SRGB
from blur3d.errors import Blur3dError
from blur3d.io import images
from blur3d.io.files import write_bytes
from blur3d.io.receipts import run_once
from blur3d.io.video import write_part
from blur3d.restore.clip import Clip
from blur3d.restore.instants import Instant, OutputOptions, instants
from blur3d.restore.network.runtime import Runtime
from blur3d.restore.plan import Span, Stretch
from blur3d.restore.plate import read_background
from blur3d.restore.reader import VideoReader
from blur3d.restore.report import FrameReport
from blur3d.restore.shots import Scan, scan
from blur3d.restore.span import SpanEstimate, estimate_span

PART, FRAMES, MATTES, _PLATE = "part.nut", "frames", "mattes", "plate.npy"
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

    def scan(self, block: range) -> Scan:
        def step() -> dict:
            return asdict(scan(self.reader, block, follow=not self.fast))

        return Scan(**run_once(self._path(f"block-{block.start}"), step))

    def estimate(self, span: Span, threads: int = 1) -> SpanEstimate:
        if not span:
            return SpanEstimate()
        file = self._path(f"span-{span[0].frames.start}") / _PLATE

        def step() -> dict:
            background = read_background(self.background, self.reader) if self.background else None
            found = estimate_span(self.reader, span, background, threads)
            if found.plate is not None:
                np.save(content := BytesIO(), found.plate)
                write_bytes(file, content.getbuffer())
            return vars(found) | {"plate": None}

        found = SpanEstimate(**run_once(file.parent, step))
        return replace(found, plate=np.load(file)) if file.exists() else found

    def has_wanted_plate(self, span: Span, threads: int) -> bool:
        """Estimates a span, and sends only this back from the worker."""
        return self.estimate(span, threads).has_wanted_plate

    def restore(self, stretch: Stretch, threads: int = 1) -> list[FrameReport]:
        rows = run_once(self.folder(stretch), lambda: self._write(stretch, threads))
        return [FrameReport(**row) for row in rows]

    def frames_done(self, stretch: Stretch) -> int:
        """Counts them from the stretch's folder, since another machine may be filling it."""
        with suppress(OSError):
            return (self.folder(stretch) / _TALLY).stat().st_size
        return 0

    def _write(self, stretch: Stretch, threads: int) -> list[dict]:
        """Fills the stretch's folder, and returns its frames' reports."""
        folder = self.folder(stretch)
        rows: list[FrameReport] = []
        drawn = self._instants(stretch, threads, rows)
        if self.video:
            changes = ((each.frame, self._coded_change(each), each.time_s) for each in drawn)
            write_part(folder / PART, self.reader.info, changes, self.video, slow=self.options.slow)
        else:
            for each in drawn:
                images.write_image(
                    folder / FRAMES / self._name(each), self._pixels(each), self._like(each)
                )
        return [*map(asdict, rows)]

    def _instants(
        self, stretch: Stretch, threads: int, rows: list[FrameReport]
    ) -> Iterator[Instant]:
        """Also writes the mattes, and adds to the rows."""
        runtime, found = replace(self.runtime, threads=threads), self.estimate(stretch.span)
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
