"""The pieces of work on one clip. Each leaves files, so that a killed run goes on from them."""

import shutil
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import partial

import numpy as np

from blur3d.io.receipts import run_once
from blur3d.io.video import ClipWriter, read_stored
from blur3d.jobs.clips import frames, tracks
from blur3d.jobs.drafts import naming
from blur3d.jobs.flows import write_flow
from blur3d.jobs.plans import Facts
from blur3d.jobs.tasks import ClipTask
from blur3d.pool import Pool
from blur3d.progress import progress
from blur3d.restore import plan
from blur3d.restore.reader import VideoReader
from blur3d.restore.shots import DistinctFrame, Scan, scan
from blur3d.synth.warp import Warp

FLOW = "flow"
_STRETCH_FRAMES = 30
_BYTES, _BYTES_A_PIXEL = 200_000_000, 450
"""About the memory that one worker needs."""


@dataclass(frozen=True)
class ClipStretch:
    frames: range
    around: tuple[DistinctFrame, ...] = ()
    """For the clip's own motion: the stretch's distinct frames, and those around them."""
    boxes: dict[int, tracks.Rows] = field(default_factory=dict)
    """By frame."""


@dataclass(frozen=True)
class ClipJob:
    """All that a worker needs. Its paths are absolute."""

    task: ClipTask
    name: str
    writer: ClipWriter
    flow: bool = False

    def facts(self) -> Facts:
        """For the manifest. It also refuses a log or a folder that ends before the clip does."""
        if self.task.settings.shutter:
            return {}
        ends = read_stored(self.writer.info, [self.writer.frames[0], self.writer.frames[-1]])
        with naming(self.writer.info.path, {}):
            first, _ = (
                frames.plan_of(self.task, self.name, self.writer, end).facts for end in ends
            )
        return first

    def stretches(self, pool: Pool, show: bool) -> list[ClipStretch]:
        """The same whatever the workers. The clip's own motion needs its cuts and repeats first."""
        info, wanted = self.writer.info, self.writer.frames
        if not self.task.settings.shutter:
            return [ClipStretch(part) for part in plan.parts(wanted, _STRETCH_FRAMES)]
        work = partial(self._scan, VideoReader.open(info.path, self.task.settings.fps))
        blocks, scans = plan.blocks(info, wanted), []
        with progress(f"Scanning {info.path.name}", sum(map(len, blocks)), show=show) as advance:
            for block, future in pool.in_order(work, blocks):
                scans.append(future.result())
                advance(len(block))
        return [ClipStretch(s.frames, s.exposures) for s in plan.stretches(info, wanted, scans)]

    def run(self, stretches: list[ClipStretch], pool: Pool, show: bool) -> tracks.Rows:
        """Fills the stretches' folders, and returns their moved boxes."""
        memory = _BYTES + _BYTES_A_PIXEL * self.writer.info.width * self.writer.info.height
        results = self.writer.results(self._blur, stretches, pool, memory, "Blurring", show)
        return [row for moved in results for row in moved]

    def _scan(self, reader: VideoReader, block: range) -> Scan:
        def step() -> dict:
            return asdict(scan(reader, block, follow=False))

        return Scan(**run_once(self.writer.path(f"block-{block.start}"), step))

    def _blur(self, stretch: ClipStretch, threads: int) -> tracks.Rows:
        folder = self.writer.folder(stretch)
        if self.flow and not (folder / FLOW).is_dir():  # A killed run may have written none.
            shutil.rmtree(folder, ignore_errors=True)
        with naming(self.writer.info.path, {}):
            return run_once(folder, lambda: self._write(stretch, threads))

    def _write(self, stretch: ClipStretch, threads: int) -> tracks.Rows:
        writer, moved = self.writer, tracks.Rows()
        blurred = self._labelled(stretch, threads, moved)
        if writer.video:
            shown = (
                replace(frame, planes=writer.info.coding.replaced(frame.planes, rgb))
                for frame, rgb, _ in blurred
            )
            writer.write_part(stretch, ((frame, None, frame.time) for frame in shown))
        else:
            for frame, rgb, _ in blurred:
                light = writer.info.curve.to_linear(rgb)
                writer.write_picture(stretch, light, frame.number, exif=self.task.settings.exif)
        return moved

    def _labelled(
        self, stretch: ClipStretch, threads: int, moved: tracks.Rows
    ) -> Iterator[frames.Blurred]:
        """Also writes the flow, and adds to the moved boxes."""
        task, writer = self.task, self.writer
        if task.settings.shutter:
            made = frames.by_shutter(
                task, self.name, writer, stretch.frames, stretch.around, threads
            )
        else:
            made = frames.by_camera(task, self.name, writer, stretch.frames, threads)
        for done, each in enumerate(made, start=1):
            number = each.frame.number
            if self.flow:
                write_flow(
                    writer.folder(stretch) / FLOW / f"{writer.stem(number)}.flo", each.warp.flow
                )
            if number in stretch.boxes and isinstance(each.warp, Warp):
                rows, boxes = zip(*stretch.boxes[number], strict=True)
                moved += zip(rows, tracks.moved(np.array(boxes), each.warp).tolist(), strict=True)
            yield each
            writer.tally(stretch, done)
