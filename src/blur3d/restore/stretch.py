"""The pieces of work on one video. Each leaves files, so that a killed run goes on from them."""

import json
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from io import BytesIO
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from blur3d.colour import SRGB
from blur3d.errors import Blur3dError
from blur3d.io.files import sha256, write_bytes, write_json
from blur3d.io.images import write_image
from blur3d.io.video import StoredFrame, read_stored, write_part
from blur3d.restore.background import read_background
from blur3d.restore.footage import Footage
from blur3d.restore.guide import Guide, guided
from blur3d.restore.pixels import Picture, Plane
from blur3d.restore.restored import Restored, between, restore_frames
from blur3d.restore.survey import Survey, survey

PART, FRAMES, MATTES, _NOTE = "part.nut", "frames", "mattes", "note.json"


@dataclass(frozen=True)
class Stretch:
    frames: range
    span: range
    """The frames whose survey it uses."""


@dataclass
class Note:
    """What a stretch came to."""

    restored: int = 0
    streak_px: float = 0.0
    strays: int = 0
    """Frames that do not show the plate of their span."""


@dataclass(frozen=True)
class Job:
    """All that a worker needs. Its paths are absolute."""

    footage: Footage
    work: Path
    video: Path | None
    """The name that the result will have, or None for pictures."""
    slow: int
    background: Path | None
    mattes: bool
    guide: Guide | None = None

    def folder(self, stretch: Stretch) -> Path:
        return self.work / f"frames-{stretch.frames.start}"

    def surveyed(self, span: range, threads: int = 1) -> Survey:
        """A span's survey, made if it is not stored."""
        if not self.work.is_dir():
            raise Blur3dError(f"a worker cannot see {self.work}; all machines need it at that path")
        path = self.work / f"span-{span.start}.npz"
        with suppress(OSError, ValueError, EOFError, BadZipFile), np.load(path) as stored:
            return Survey(stored.get("plate"), float(stored["shutter"]))
        background = read_background(self.background, self.footage) if self.background else None
        found, content = survey(self.footage, span, background, threads), BytesIO()
        np.savez(content, **{k: v for k, v in vars(found).items() if v is not None})
        write_bytes(path, content.getbuffer())
        return found

    def shutter(self, span: range, threads: int) -> float | None:
        """A span's shutter, or None if the camera moves."""
        found = self.surveyed(span, threads)
        return None if found.plate is None else found.shutter

    def restore(self, stretch: Stretch) -> Note:
        """Fills the stretch's folder, unless it is whole already."""
        folder = self.folder(stretch)
        with suppress(OSError, ValueError, KeyError, TypeError):
            stored = json.loads((folder / _NOTE).read_bytes())
            if stored.pop("files") == _digests(folder):
                return Note(**stored)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        note = Note()
        pictures = self._pictures(stretch, note)
        if self.video:
            changes = ((f, self._change(f, tones), time) for _, f, tones, time in pictures)
            write_part(folder / PART, self.footage.info, changes, self.video, slow=self.slow)
        else:
            for name, _, tones, _ in pictures:
                write_image(folder / FRAMES / name, self._pixels(tones))
        write_json(folder / _NOTE, asdict(note) | {"files": _digests(folder)})
        return note

    def _pictures(
        self, stretch: Stretch, note: Note
    ) -> Iterator[tuple[str, StoredFrame, Picture, float]]:
        """Each picture's name, the frame before it, its tones and its time. Writes the mattes."""
        info = self.footage.info
        digits = max(len(str((info.frame_count - 1) * self.slow)), 3)
        for stored, step, tones, matte in self._instants(stretch, note):
            name = f"{stored.number * self.slow + step:0{digits}}.png"
            if self.mattes:
                opacity = np.rint(255 * info.display.to_shown(matte)).astype(np.uint8)
                write_image(self.folder(stretch) / MATTES / name, opacity)
            gap_s = info.times[stored.number + 1] - stored.time if step else 0
            yield name, stored, tones, stored.time + gap_s * step / self.slow

    def _instants(
        self, stretch: Stretch, note: Note
    ) -> Iterator[tuple[StoredFrame, int, Picture, Plane]]:
        info, frames, found = self.footage.info, stretch.frames, self.surveyed(stretch.span)
        if not (found.shutter or self.mattes or self.slow > 1):
            found = Survey(None)
        numbers = range(frames.start, min(frames.stop + (self.slow > 1), info.frame_count))
        results = restore_frames(self.footage, numbers, found)
        earlier: tuple[StoredFrame, Restored] | None = None
        for stored in read_stored(info, numbers):
            restored = next(results)
            if self.guide and (opinion := self.guide.opinion(stored.number)):
                restored.tones = guided(restored.frame.tones, restored.tones, opinion, self.footage)
            for step in range(1, self.slow) if earlier else ():
                assert earlier
                gap = (stored.time - earlier[0].time) * info.fps
                yield earlier[0], step, *between(earlier[1], restored, step / self.slow, gap)
            if stored.number in frames:
                note.restored += restored.tones is not restored.frame.tones
                note.strays += found.plate is not None and not restored.frame.has_plate
                note.streak_px = max(note.streak_px, restored.streak_px)
                yield stored, 0, *restored.at(0)
            earlier = (stored, restored) if self.slow > 1 else None
            del restored

    def _change(self, frame: StoredFrame, tones: Picture) -> Picture:
        return self.footage.coded(tones) - self.footage.coded(self.footage.tones(frame))

    def _pixels(self, tones: Picture) -> np.ndarray:
        """Upright sRGB, with 16 bits if the video has more than 8."""
        info = self.footage.info
        light = info.coding.in_srgb_primaries(self.footage.light(tones))
        kind = np.uint16 if info.coding.bit_depth > 8 else np.uint8
        return info.display.to_shown(
            np.rint(SRGB.from_linear(light) * np.iinfo(kind).max).astype(kind)
        )


def _digests(folder: Path) -> dict[str, str]:
    files = (file for file in folder.rglob("*.*") if file.name != _NOTE)
    return {file.relative_to(folder).as_posix(): sha256(file) for file in files}
