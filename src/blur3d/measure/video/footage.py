"""A video as it is measured: its distinct frames, the camera's motion, and each frame's plate."""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float
from scipy.signal import savgol_filter

from blur3d.background.foreground import align_plate, noise_map, residual
from blur3d.background.moving_plate import NEIGHBOURS, moving_plate, neighbours
from blur3d.background.pixels import Plane, Rgb, downsample
from blur3d.background.plate import stratified_sample
from blur3d.background.registration import camera_move, displacement_px
from blur3d.io.video import StoredFrame, read_stored
from blur3d.progress import progress
from blur3d.restore.plate import TREMOR, clean_plate
from blur3d.restore.reader import VideoReader
from blur3d.restore.shots import scan

_MOST_PIXELS = 1920 * 1088
"""A larger video is shrunk by a whole factor."""
_SPAN = 240
"""The most frames that share a plate, since light and furniture change."""
_BLOCK_BYTES = 100_000_000
"""Of frames that are decoded together, so that a video can be read backwards too."""
_KEPT_PIXELS = 16_000_000
"""Of frames with their plates, which later passes need again."""
_KEY_FRAMES, _DOUBT_FRAMES = 30, 9
_EVEN_SPACING = 13
"""Repeats pad a video to a higher rate, so the times of so many distinct frames are evened out."""


class RegisteredFrame(NamedTuple):
    """A frame with its plate. All three are in tones."""

    picture: Rgb
    plate: Rgb
    """The empty scene, placed and lit as in the picture."""
    doubt: Plane
    """How far the picture usually is from the plate, as at edges, leaves and what lingers."""


class RegisteredVideo:
    """Distinct frames go by their *index*, and pixels are those of the shrunk pictures.

    Attributes:
        numbers: Each one's frame in the video.
        times: In usual intervals between them, which last `interval_s`.
        shots: Each one's shot. One ends at a cut, and where the camera cannot be followed.
        to_scene: From each one's pixels to those of its shot's first frame.
        seconds: When each of the video's frames was recorded, repeats included.
    """

    def __init__(self, reader: VideoReader, fps: float | None = None, show: bool = False) -> None:
        """The reader is upright. `fps` overrules the video's own rate."""
        self.reader, self.show = reader, show
        self.info = info = reader.info
        self.shrink = int(np.ceil(np.sqrt(info.width * info.height / _MOST_PIXELS)))
        self.size = np.array([info.width, info.height]) // self.shrink
        self._block_size = int(np.clip(_BLOCK_BYTES / (2 * info.width * info.height), 10, 64))
        self._block, self._plate = lru_cache(3)(self._read_block), lru_cache(2)(self._clean_plate)
        kept = max(_KEPT_PIXELS // int(np.prod(self.size)), 3)
        self.picture, self.frame = lru_cache(16)(self._picture), lru_cache(kept)(self._frame)
        repeats, cuts = self._scan()
        self.numbers = np.setdiff1d(np.arange(info.frame_count), repeats)
        self.seconds = info.times * (info.fps / fps if fps else 1)
        seconds = self.seconds[self.numbers]
        if repeats:
            seconds = savgol_filter(seconds, min(_EVEN_SPACING, len(seconds)), 1)
        self.interval_s = float(np.median(np.diff(seconds)))
        self.times = seconds / self.interval_s
        self.shots, self.to_scene = self._follow_camera(cuts)

    def __len__(self) -> int:
        return len(self.numbers)

    def shot(self, index: int) -> range:
        return range(*np.searchsorted(self.shots, self.shots[index] + np.arange(2)))

    def carried(self, pixels: np.ndarray, start: int, end: int) -> np.ndarray:
        """Where the background at these pixels of one frame is in another."""
        move = np.linalg.solve(self.to_scene[end], self.to_scene[start])
        return pixels @ move[:2, :2].T + move[:2, 2]

    def registered(self, other: int, index: int, behind: Rgb) -> Rgb:
        """Another frame as this one's camera would see it, drawn over `behind`."""
        move = np.linalg.solve(self.to_scene[index], self.to_scene[other])[:2]
        if np.allclose(move, np.eye(2, 3)):
            return self.picture(other)
        result, border = behind.copy(), cv2.BORDER_TRANSPARENT
        cv2.warpAffine(self.picture(other), move, self.size, result, cv2.INTER_CUBIC, border)
        return result

    def drift(self, pixel: Float[np.ndarray, " 2"], index: int) -> Float[np.ndarray, " 2"]:
        """The background's velocity at a pixel."""
        shot = self.shot(index)
        before, after = max(index - 1, shot[0]), min(index + 1, shot[-1])
        step = self.carried(pixel, index, after) - self.carried(pixel, index, before)
        return step / (self.times[after] - self.times[before] or 1)

    def from_video(self, pixels: np.ndarray) -> np.ndarray:
        return (pixels + 0.5) * self.size / (self.info.width, self.info.height) - 0.5

    def to_video(self, pixels: np.ndarray) -> np.ndarray:
        return (pixels + 0.5) * (self.info.width, self.info.height) / self.size - 0.5

    def index_of(self, number: int) -> int:
        """Of a frame of the video, which may be a repeat."""
        return int(np.searchsorted(self.numbers, number, "right")) - 1

    def holds(self, pixel: Float[np.ndarray, " 2"]) -> bool:
        return bool(np.all((pixel >= -0.5) & (pixel <= self.size - 0.5)))

    def strays(self, move: Float[np.ndarray, "3 3"]) -> bool:
        """Whether a move of the camera is more than a tripod's tremor."""
        return displacement_px(move[:2], tuple(self.size[::-1])) > TREMOR * np.hypot(*self.size)

    def _picture(self, index: int) -> Rgb:
        block, row = divmod(index, self._block_size)
        return downsample(self.reader.tones(self._block(block)[row]), self.shrink)

    def _read_block(self, block: int) -> list[StoredFrame]:
        numbers = self.numbers[block * self._block_size :][: self._block_size]
        return list(read_stored(self.info, numbers.tolist()))

    def _scan(self) -> tuple[list[int], set[int]]:
        """The frames that repeat the one before, and those that follow a cut."""
        frames, scans = range(self.info.frame_count), []
        with progress("Looking through the video", len(frames), show=self.show) as advance:
            for block in (frames[first : first + _SPAN] for first in frames[::_SPAN]):
                scans.append(scan(self.reader, block, follow=False))
                advance(len(block))
        return [n for each in scans for n in each.repeats], {n for s in scans for n in s.cuts}

    def _follow_camera(self, cuts: set[int]) -> tuple[np.ndarray, np.ndarray]:
        """Frames are registered to a key frame while they are near it, so errors do not add up."""
        shots, to_scene, key, shown = [0], [np.eye(3)], 0, self.picture(0)
        with progress("Following the camera", len(self) - 1, show=self.show) as advance:
            for index in range(1, len(self)):
                picture = self.picture(index)
                move = None if self.numbers[index] in cuts else camera_move(shown, picture)
                if move is None and key != index - 1 and self.numbers[index] not in cuts:
                    key, shown = index - 1, self.picture(index - 1)
                    move = camera_move(shown, picture)
                shots.append(shots[-1] + (move is None))
                to_scene.append(np.eye(3) if move is None else to_scene[key] @ np.linalg.inv(move))
                if move is None or self.strays(move) or index - key == _KEY_FRAMES:
                    key, shown = index, picture
                advance()
        return np.array(shots), np.array(to_scene)

    def _frame(self, index: int) -> RegisteredFrame:
        picture, shot = self.picture(index), self.shot(index)
        ends = np.linspace(shot.start, shot.stop, -(-len(shot) // _SPAN) + 1).astype(int)
        first, stop = ends[np.searchsorted(ends, index, "right") - 1 :][:2]
        still = self._plate(range(self.numbers[first], self.numbers[stop - 1] + 1))
        if still and (plate := align_plate(still[0], picture)) is not None:
            return RegisteredFrame(picture, plate, still[1])
        samples = [picture]
        for other in neighbours(index, shot):
            samples.append(self.registered(other, index, samples[-1]))
        return RegisteredFrame(picture, *moving_plate(samples))

    def _clean_plate(self, span: range) -> tuple[Rgb, Plane] | None:
        """The plate and its doubt, or None if the camera moves."""
        if len(span) <= NEIGHBOURS // 2 or (plate := clean_plate(self.reader, span)) is None:
            return None
        plate, samples = downsample(plate, self.shrink), stratified_sample(span, _DOUBT_FRAMES)
        pictures = (downsample(each, self.shrink) for each in self.reader.read(samples))
        pairs = ((each, align_plate(plate, each)) for each in pictures)
        return plate, noise_map(residual(own, plate if lit is None else lit) for own, lit in pairs)
