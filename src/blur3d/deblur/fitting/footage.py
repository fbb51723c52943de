"""The training videos as plates in memory, and the tiles that differ from them on disk."""

import tempfile
import threading
from collections.abc import Callable, Sequence

import cv2
import numpy as np
from jaxtyping import Float, Int, UInt8

from blur3d.colour import to_linear
from blur3d.deblur.capture import View
from blur3d.deblur.fitting import plates
from blur3d.deblur.start.stereo import resize, shrunk
from blur3d.deblur.viewpoint import Viewpoint
from blur3d.threads import spread

TILE = 16
_PLATE_SAMPLES = 48
_SMALL_PIXELS = 30_000, 120_000
"""Motion is detected at half size, within these bounds."""
_LINEAR = to_linear(np.arange(256) / 255).astype(np.float32)

Index = Int[np.ndarray, "*#batch"]


class Footage:
    """Arrays are padded to the largest camera; `valid` is false in the padding."""

    def __init__(
        self, sources: Sequence[View], views: Sequence[Viewpoint], advance: Callable[[], None]
    ):
        self.views, self.frame_count = list(views), len(sources[0].frame_numbers)
        self.small = [
            shrunk(v, int(np.clip(v.width * v.height // 4, *_SMALL_PIXELS))) for v in views
        ]
        self.masked = np.array([source.mask_clip is not None for source in sources])
        self.lags = np.array([source.lags for source in sources], np.float32)
        self.gains = np.ones((len(views), 3), np.float32)
        rows, columns = (-(-side // TILE) for side in _largest(views))
        self.plates = np.zeros((len(views), rows * TILE, columns * TILE, 3), np.uint8)
        self.valid = np.zeros(self.plates.shape[:3], bool)
        self._marks = _on_disk((len(views), self.frame_count, *_largest(self.small)), np.uint8)
        self._numbers = _on_disk((len(views), self.frame_count, rows, columns), np.int32)
        self._lock = threading.Lock()
        with tempfile.TemporaryFile() as self._file:
            self._file.write(bytes(TILE * TILE * 3))  # Number 0 stands for the plate.
            spread(lambda job: self._read(*job, advance), enumerate(sources))
            self._file.flush()
            self._tiles = np.asarray(np.memmap(self._file, np.uint8, "r")).reshape(
                -1, TILE, TILE, 3
            )

    def plate(self, camera: int) -> UInt8[np.ndarray, "height width 3"]:
        return self.plates[camera, : self.views[camera].height, : self.views[camera].width]

    def marks(self, camera: int, frame: int) -> UInt8[np.ndarray, "height width"]:
        """How each pixel of the small frame differs from the plate: see `plates`."""
        return self._marks[camera, frame, : self.small[camera].height, : self.small[camera].width]

    def light(self, camera: Index | int, encoded: np.ndarray) -> Float[np.ndarray, "*batch 3"]:
        """Linear light, with the camera's own brightness taken out."""
        return _LINEAR[encoded] / self.gains[camera]

    def look(
        self, camera: Index, frame: Index, y: Index, x: Index
    ) -> tuple[Float[np.ndarray, "*batch 3"], Float[np.ndarray, "*batch 3"]]:
        """The light of pixels in a frame, and in the plate."""
        number, plate = (
            self._numbers[camera, frame, y // TILE, x // TILE],
            self.plates[camera, y, x],
        )
        seen = np.where(number[..., None] > 0, self._tiles[number, y % TILE, x % TILE], plate)
        return self.light(camera, seen), self.light(camera, plate)

    def _read(self, camera: int, source: View, advance: Callable[[], None]) -> None:
        view, small = self.views[camera], self.small[camera]
        valid = np.ones((view.height, view.width), bool) if source.valid is None else source.valid
        self.valid[camera, : view.height, : view.width] = valid
        if self.frame_count == 1:
            self.plate(camera)[:] = next(source.frames())
            advance()
            return
        usable = resize(valid * np.uint8(255), small) == 255
        background, threshold = _background(source, small)
        total = np.zeros((view.height, view.width, 3), np.float32)
        weights = np.zeros((small.height, small.width), np.float32)
        masks = source.object_masks()
        for index, frame in enumerate(source.frames()):
            little = resize(frame, small)
            change = plates.difference(little, background) * usable
            marks = plates.marks(little, background, change > threshold)
            if masks:
                marks = np.where(
                    _small_mask(next(masks), small),
                    plates.CHANGED,
                    np.minimum(marks, plates.DIMMED),
                )
            self.marks(camera, index)[:] = marks
            near = cv2.dilate(marks.astype(np.uint8), np.ones((7, 7), np.uint8)) > 0
            self._keep(camera, index, frame, near)
            weight = np.where(
                near, 1e-2 / (1 + (change * np.float32(2 / threshold)) ** 4), np.float32(1)
            )
            total += frame * _enlarged(weight, view)[..., None]
            weights += weight
            advance()
        self.plate(camera)[:] = np.rint(total / _enlarged(weights, view)[..., None])

    def _keep(self, camera: int, index: int, frame: np.ndarray, near: np.ndarray) -> None:
        view, small = self.views[camera], self.small[camera]
        numbers = self._numbers[camera, index]
        y, x = np.nonzero(near)
        kept = np.zeros(numbers.shape, bool)
        for y_edge, x_edge in np.ndindex(2, 2):
            rows = (y + 0.99 * y_edge) * view.height / small.height // TILE
            columns = (x + 0.99 * x_edge) * view.width / small.width // TILE
            kept[rows.astype(int), columns.astype(int)] = True
        padded = np.zeros_like(self.plates[camera])
        padded[: view.height, : view.width] = frame
        tiles = padded.reshape(len(kept), TILE, -1, TILE, 3).swapaxes(1, 2)[kept]
        with self._lock:
            numbers[kept] = self._file.tell() // (TILE * TILE * 3) + np.arange(len(tiles))
            self._file.write(tiles.tobytes())


def _background(source: View, small: Viewpoint) -> tuple[np.ndarray, float]:
    part = slice(None, None, -(-len(source.frame_numbers) // _PLATE_SAMPLES))
    samples = np.array([resize(frame, small) for frame in source.frames(part)])
    masks = source.object_masks(part)
    marked = np.array([_small_mask(mask, small) for mask in masks]) if masks else None
    return plates.background(samples, marked)


def _small_mask(mask: np.ndarray, small: Viewpoint) -> np.ndarray:
    return resize(mask * np.uint8(255), small) > 63


def _enlarged(image: np.ndarray, view: Viewpoint) -> np.ndarray:
    return cv2.resize(image, (view.width, view.height), interpolation=cv2.INTER_NEAREST_EXACT)


def _largest(views: Sequence[Viewpoint]) -> tuple[int, int]:
    return max(view.height for view in views), max(view.width for view in views)


def _on_disk(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    with tempfile.TemporaryFile() as file:
        return np.asarray(np.memmap(file, dtype, "w+", shape=shape))
