"""What one frame is restored from: it and its neighbours, cut down to what moves."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count

import cv2
import numpy as np

from blur3d.background.pixels import Plane, Rgb, Rgba, disc, downsample, gaussian, resize
from blur3d.restore.layers import match
from blur3d.restore.layers.motion import MotionGrid
from blur3d.restore.layers.streaks import StreakTrack, track_streaks
from blur3d.restore.observation import Observation

_GROW_PX, _CLOSE_PX = 7, 6
_UNIT_AREA, _UNIT_BOX = 70_000, 600_000
"""The most pixels in what moves, and in its box, at unit scale."""
_MARGIN_PX = 32
_MOST_BOX = 600_000
"""A larger box is fitted at less than its full size."""
_MATCHED_SIDE = 256
COARSEST = 4


@dataclass(frozen=True)
class FrameWindow:
    """A box in a frame and its neighbours. It may reach past the picture, as the subject does."""

    frames: Sequence[Observation]
    """The frame to restore, and then its neighbours, nearest first."""
    top: int
    left: int
    shape: tuple[int, int]
    unit: int
    """The power of two that shrinks what moves to the size at which it is mainly fitted."""

    @classmethod
    def around(cls, frames: Sequence[Observation]) -> "FrameWindow | None":
        """None if nothing differs from the plate in the own frame, or it has no neighbour."""
        differing = [frame.differing for frame in frames]
        if len(frames) < 2 or not differing[0].any():
            return None
        left, top, width, height = cv2.boundingRect(np.max(differing, axis=0))
        unit = 1
        while (
            width * height > _UNIT_BOX * unit**2 or _support(differing[0], unit).sum() > _UNIT_AREA
        ):
            unit *= 2
        margin, step = _MARGIN_PX * unit, 4 * COARSEST * unit
        height, width = (-(-(side + 2 * margin) // step) * step for side in (height, width))
        return cls(frames, top - margin, left - margin, (height, width), unit)

    def shrunk(self) -> "FrameWindow | None":
        """The window of its frames at `unit` scale, which takes little memory."""
        return FrameWindow.around([frame.shrunk(self.unit) for frame in self.frames])

    @property
    def offsets(self) -> list[float]:
        return [frame.time - self.frames[0].time for frame in self.frames]

    @property
    def finest(self) -> int:
        """The least shrinking that keeps a frame's time and memory bounded."""
        least = next(2**n for n in count() if np.prod(self.shape) <= _MOST_BOX * 4**n)
        return min(least, self.unit)

    @cached_property
    def places(self) -> tuple[tuple[slice, slice], tuple[slice, slice]]:
        """Where box and picture overlap: in the picture, and in the box."""
        sides = zip((self.top, self.left), self.shape, self.frames[0].moving.shape, strict=True)
        spans = [(start, max(start, 0), min(start + size, end)) for start, size, end in sides]
        rows, columns = ((slice(a, b), slice(a - start, b - start)) for start, a, b in spans)
        return (rows[0], columns[0]), (rows[1], columns[1])

    def cut(self, picture: np.ndarray, scale: int = 1) -> np.ndarray:
        in_picture, (rows, columns) = self.places
        below, beside = self.shape[0] - rows.stop, self.shape[1] - columns.stop
        box = cv2.copyMakeBorder(
            picture[in_picture], rows.start, below, columns.start, beside, cv2.BORDER_REPLICATE
        )
        return downsample(box, scale)

    def pasted(self, box: np.ndarray, method: int = cv2.INTER_LINEAR) -> np.ndarray:
        """A whole picture from the box at any scale."""
        picture = np.zeros((*self.frames[0].moving.shape, *box.shape[2:]), np.float32)
        picture[self.places[0]] = self.in_picture(box, method)
        return picture

    def in_picture(self, box: np.ndarray, method: int = cv2.INTER_LINEAR) -> np.ndarray:
        """The part of the box that lies in the picture, at full size."""
        return cv2.resize(box, self.shape[::-1], interpolation=method)[self.places[1]]

    def recorded(self, scale: int) -> Plane:
        """1 for the pixels that lie wholly in the picture."""
        whole = np.zeros([side // scale for side in self.shape], np.float32)
        whole[tuple(slice(-(-s.start // scale), s.stop // scale) for s in self.places[1])] = 1
        return whole

    def pictures(self, scale: int) -> list[tuple[Rgba, Rgba]]:
        """The frames' tones with `recorded`, and their plates' light."""
        recorded = self.recorded(scale)
        pairs = [
            (
                np.sqrt(downsample(light, scale // self.finest)),
                downsample(plate, scale // self.finest),
            )
            for light, plate in self._lights
        ]
        for tones, _ in pairs:
            tones[..., 3] = recorded
        return pairs

    @cached_property
    def _lights(self) -> list[tuple[Rgba, Rgba]]:
        def light(tones: Rgb) -> Rgba:
            box = self.cut(tones)
            return cv2.cvtColor(
                downsample(np.square(box, out=box), self.finest), cv2.COLOR_RGB2RGBA
            )

        return [(light(frame.tones), light(frame.plate)) for frame in self.frames]

    @cached_property
    def support(self) -> Plane:
        """Where the layer may lie, at `unit` scale."""
        return _support(self.cut(self.frames[0].differing), self.unit).astype(np.float32)

    def first_motion(self, shutter: float = 0) -> MotionGrid:
        """The matched motion. With a shutter, lone streaks give their own exposures' paths."""
        motion, tracks = self._matched
        for track in tracks if shutter else ():
            motion = motion.along(track, shutter, self.offsets)
        return motion

    def lone(self, scale: int) -> Plane:
        """1 on and around the lone streaks."""
        motion, tracks = self._matched
        nodes = np.zeros(motion.controls.shape[:2], np.float32)
        for track in tracks:
            nodes[track[0].nodes] = 1
        shape = [side // scale for side in self.shape]
        return resize(cv2.dilate(nodes, disc(2)), shape)

    @cached_property
    def _matched(self) -> tuple[MotionGrid, list[StreakTrack]]:
        """Matches the nearest frame on each side, and tracks the lone streaks."""
        scale = COARSEST * self.unit
        while max(self.shape) > _MATCHED_SIDE * scale:
            scale *= 2
        recorded = self.recorded(scale) > 0

        def match_frame(frame: Observation) -> match.MatchFrame:
            # Softened, or stripes would fit best a whole stripe off, where they fall on a pixel.
            tones, plate = (gaussian(self.cut(p, scale), 0.6) for p in (frame.tones, frame.plate))
            moving = self.cut(frame.moving, scale)
            moving = np.where(recorded, moving * (moving > 0.02), np.float32(-1))
            return match.MatchFrame(tones, plate, moving)

        furthest_first = zip(self.offsets[:0:-1], self.frames[:0:-1], strict=True)
        sides = {offset > 0: (offset, frame) for offset, frame in furthest_first}
        own = match_frame(self.frames[0])
        others = {offset: match_frame(frame) for offset, frame in sides.values()}
        moves = match.match(own, others)
        tracks = track_streaks(own, others)
        for track in tracks:
            for offset in track.keys() - {0}:
                moves[offset][track[0].nodes] = track[offset].middle - track[0].middle
        return MotionGrid.through(moves, match.node_mass(own.moving), match.CELL, scale), tracks


def _support(differing: np.ndarray, unit: int) -> np.ndarray:
    small = (downsample(differing * np.uint8(255), unit) > 0).astype(np.uint8)
    return cv2.erode(cv2.dilate(small, disc(_GROW_PX + _CLOSE_PX)), disc(_CLOSE_PX))
