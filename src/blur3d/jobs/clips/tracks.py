"""A clip's boxes, as MOTChallenge's text has them: frame, id, left, top, width, height, …."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float

from blur3d.errors import Blur3dError
from blur3d.io.files import write_text
from blur3d.synth.warp import Warp
from blur3d.text.tables import read_table

Boxes = Float[np.ndarray, "n 4"]
"""Left, top, width and height."""
Rows = list[tuple[int, list[float]]]
"""Boxes, each with the number of its row."""


@dataclass(frozen=True)
class Tracks:
    values: Float[np.ndarray, "rows columns"]

    @classmethod
    def read(cls, path: Path, frame_count: int) -> "Tracks":
        table = read_table(path)
        if not table.rows or (width := len(table.rows[0].filled)) < 6:
            raise Blur3dError(f"{path} needs rows of frame, id, left, top, width and height")
        values = table.numbers(width, range(width))
        for row, (frame, _, _, _, *sides) in zip(table.rows, values[:, :6], strict=True):
            if frame % 1 or not 1 <= frame <= frame_count:
                raise table.fault(row, f"frames count from 1 to {frame_count}, not {frame:g}")
            if min(sides) < 0:
                raise table.fault(row, "a box's width and height cannot be negative")
        return cls(values)

    def by_frame(self, frames: range) -> dict[int, Rows]:
        """The boxes in these frames, which count from 0."""
        numbers, found = self.values[:, 0].astype(int) - 1, defaultdict(list)
        for row in np.flatnonzero((numbers >= frames.start) & (numbers < frames.stop)).tolist():
            found[int(numbers[row])].append((row, self.values[row, 2:6].tolist()))
        return found

    def write(self, path: Path, boxes: Rows) -> None:
        """These rows, in the file's order, with their other columns as they were."""
        rows = (
            [*self.values[n, :2], *np.round(box, 2), *self.values[n, 6:]]
            for n, box in sorted(boxes)
        )
        write_text(path, "".join(",".join(f"{n:.15g}" for n in row) + "\n" for row in rows))


def moved(boxes: Boxes, warp: Warp) -> Boxes:
    """They may reach beyond the picture. A side that does moves as the opposite one."""
    corners, limits = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]), warp.size[::-1] * 2
    inside = corners.clip(0, limits)
    landed = warp.boxes(inside)
    cut, shifts = (inside != corners) | (landed <= 0) | (landed >= limits), landed - inside
    corners += np.where(cut, np.roll(shifts, 2, axis=1), shifts)
    return np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])
