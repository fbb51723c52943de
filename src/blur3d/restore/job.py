"""The pieces of work on one video. Each leaves files, so that a killed run goes on from them."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from io import BytesIO
from pathlib import Path

import numpy as np

from blur3d.background.pixels import Rgb
from blur3d.io.files import write_bytes
from blur3d.io.images import write_image
from blur3d.io.receipts import run_once
from blur3d.io.video import ClipWriter
from blur3d.restore.clip import Clip
from blur3d.restore.instants import Instant, OutputOptions, instants
from blur3d.restore.network.runtime import Runtime
from blur3d.restore.plan import PlannedStretch, Span
from blur3d.restore.plate import read_background
from blur3d.restore.reader import VideoReader
from blur3d.restore.report import FrameReport
from blur3d.restore.shots import Scan, scan
from blur3d.restore.span import SpanEstimate, estimate_span

MATTES, _PLATE = "mattes", "plate.npy"


@dataclass(frozen=True)
class RestoreJob:
    """All that a worker needs. Its paths are absolute."""

    reader: VideoReader
    writer: ClipWriter
    options: OutputOptions
    runtime: Runtime
    fast: bool
    background: Path | None

    def scan(self, block: range) -> Scan:
        def step() -> dict:
            return asdict(scan(self.reader, block, follow=not self.fast))

        return Scan(**run_once(self.writer.path(f"block-{block.start}"), step))

    def estimate(self, span: Span, threads: int = 1) -> SpanEstimate:
        if not span:
            return SpanEstimate()
        file = self.writer.path(f"span-{span[0].frames.start}") / _PLATE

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

    def restore(self, stretch: PlannedStretch, threads: int = 1) -> list[FrameReport]:
        rows = run_once(self.writer.folder(stretch), lambda: self._write(stretch, threads))
        return [FrameReport(**row) for row in rows]

    def _write(self, stretch: PlannedStretch, threads: int) -> list[dict]:
        """Fills the stretch's folder, and returns its frames' reports."""
        rows: list[FrameReport] = []
        drawn = self._instants(stretch, threads, rows)
        if self.writer.video:
            changes = ((each.frame, self._coded_change(each), each.time_s) for each in drawn)
            self.writer.write_part(stretch, changes)
        else:
            for each in drawn:
                self.writer.write_picture(stretch, self._light(each), each.frame.number, each.step)
        return [*map(asdict, rows)]

    def _instants(
        self, stretch: PlannedStretch, threads: int, rows: list[FrameReport]
    ) -> Iterator[Instant]:
        """Also writes the mattes, and adds to the rows."""
        runtime, found = replace(self.runtime, threads=threads), self.estimate(stretch.span)
        clip = Clip(self.reader, stretch.exposures, runtime, fast=self.fast)
        for each in instants(clip, stretch, found, self.options, self.writer.frames[-1]):
            if self.options.mattes and each.matte is not None:
                opacity = np.rint(255 * self.reader.info.display.to_shown(each.matte))
                name = f"{self.writer.stem(each.frame.number, each.step)}.png"
                write_image(self.writer.folder(stretch) / MATTES / name, opacity.astype(np.uint8))
            if each.step == 0:
                rows.append(each.report)
                self.writer.tally(stretch, len(rows))
            yield each

    def _coded_change(self, instant: Instant) -> Rgb | None:
        if instant.change is None:
            return None
        return self.reader.coded_change(instant.recording, instant.change)

    def _light(self, instant: Instant) -> Rgb:
        tones = self.reader.tones(instant.frame)
        return self.reader.light(tones if instant.change is None else tones + instant.change)
