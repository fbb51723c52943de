"""A training camera's frames: its plate in memory, and the tiles that differ from it on disk."""

import tempfile
import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np
from jaxtyping import UInt8
from scipy import ndimage

from blur3d.background.foreground import BACKGROUND, FOREGROUND, SHADOW, Labels, segment
from blur3d.background.lighting import lighting
from blur3d.background.pixels import (
    FLOOR,
    Mask,
    Rgb,
    dilate,
    disc,
    downsample,
    resize,
    srgb_to_tone,
    thumbnail_scale,
    to_light,
)
from blur3d.background.plate import SAMPLES, blend, plate_weights, stratified_sample
from blur3d.colour import to_srgb
from blur3d.compiling import kernel
from blur3d.deblur.capture import View
from blur3d.deblur.rendering.loss import SRGB_LIGHT

Image = UInt8[np.ndarray, "height width 3"]

_TILE = 16
_SPOOL_BYTES = 1 << 20
"""A photograph stays in memory, so that a thousand of them do not each hold a file open."""
_CUT_PIXELS = 20_000, 500_000
"""The graph cut's pixels: at least for a camera, and at most for all. Many cameras need less."""
_LEVELS = 1 << 13
_CODES = np.rint(255 * to_srgb(to_light(np.arange(0, 1.01, 1 / _LEVELS)).clip(0, 1))).astype(
    np.uint8
)


def to_srgb8(tones: Rgb) -> Image:
    codes = np.empty(tones.shape, np.uint8)
    _look_up(np.ravel(tones).astype(np.float32, copy=False), _CODES, codes.ravel())
    return codes


@kernel
def _look_up(tones: Any, table: Any, codes: Any) -> None:
    """In one pass, where NumPy takes five."""
    for index in range(len(tones)):
        level = tones[index] * np.float32(_LEVELS) + np.float32(0.5)
        codes[index] = table[np.uint32(min(level, np.float32(len(table) - 1)) if level > 0 else 0)]


class Rectangle(NamedTuple):
    left: int
    top: int
    width: int
    height: int

    def of(self, image: np.ndarray, border: int = cv2.BORDER_REPLICATE) -> np.ndarray:
        """Cuts it out of an image. It must start within the image, and may end past it."""
        part = image[self.top : self.top + self.height, self.left : self.left + self.width]
        below, beside = self.height - part.shape[0], self.width - part.shape[1]
        return cv2.copyMakeBorder(part, 0, below, 0, beside, border)


class FrameStore:
    """It does not change after it is read. Labels are of a thumbnail's size."""

    def __init__(self, source: View, cameras: int, advance: Callable[[], None]):
        self.name, self.instants, self.interval = source.name, source.instants, source.interval
        self.exposure = source.exposure
        self.shape = source.height, source.width
        self.thumbnail_scale = scale = thumbnail_scale(self.shape)
        self.thumbnail_shape = source.height // scale, source.width // scale
        self.thumbnail_box = Rectangle(
            0, 0, self.thumbnail_shape[1] * scale, self.thumbnail_shape[0] * scale
        )
        valid = np.ones(self.shape, bool) if source.valid is None else source.valid
        self.valid = valid * np.uint8(255)
        self.masked = source.mask_clip is not None
        self.plate = self._plate(source, cameras)
        self._file, self._lock = tempfile.SpooledTemporaryFile(_SPOOL_BYTES), threading.Lock()  # noqa: SIM115
        self._places: list[list[tuple[int, tuple[int, ...], np.dtype]]] = []
        small_plate, masks = (
            srgb_to_tone(resize(self.plate, self.thumbnail_shape)),
            source.object_masks(),
        )
        usable = resize(self.valid, self.thumbnail_shape) == 255
        for frame in source.frames():
            small = srgb_to_tone(resize(frame, self.thumbnail_shape))
            light = lighting(small_plate, small)
            labels = segment(small, small_plate * resize(light, self.thumbnail_shape)) * usable
            if masks:
                labels, frame = self._masked(
                    labels, frame, self._thumbnail_mask(next(masks)), light
                )
            self._keep(frame, labels, light)
            advance()

    def __del__(self) -> None:
        if "_file" in vars(self):
            self._file.close()

    def labels(self, frame: int) -> Labels:
        return self._part(frame, 0)

    @cached_property
    def ghosted(self) -> Mask:
        """Where the plate may show the subject: most frames differ from it there, or all around."""
        frames = stratified_sample(range(len(self.instants)), 2 * SAMPLES)
        busy = np.mean([self.labels(frame) > BACKGROUND for frame in frames], axis=0) > 0.5
        return ndimage.binary_fill_holes(
            cv2.morphologyEx(busy.astype(np.uint8), cv2.MORPH_CLOSE, disc(7))
        )

    def nearest(self, time: float) -> int | None:
        """The frame that was recorded about then, if any."""
        frame = int(np.abs(self.instants - time).argmin())
        return frame if abs(self.instants[frame] - time) <= max(self.interval, 1) / 2 else None

    def light(self, frame: int, box: Rectangle, scale: int) -> Rgb:
        """How many times brighter than the plate's the tones of a frame's background are."""
        field = self._part(frame, 1)
        steps = np.array(field.shape[1::-1]) / self.shape[::-1]
        warp = np.c_[np.diag(steps * scale), (np.array(box[:2]) + scale / 2) * steps - 0.5]
        size, flags = (box.width // scale, box.height // scale), cv2.WARP_INVERSE_MAP + 1
        return cv2.warpAffine(field, warp, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)

    def picture(self, frame: int, box: Rectangle, scale: int) -> Rgb:
        """The tones of a part of a frame, downsampled by `scale`."""
        left, top = box.left // _TILE, box.top // _TILE
        right, bottom = (-(-(a + b) // _TILE) for a, b in zip(box[:2], box[2:], strict=True))
        numbers = Rectangle(left, top, right - left, bottom - top).of(self._part(frame, 2))
        inner = box._replace(left=box.left % _TILE, top=box.top % _TILE)
        tiles = self._part(frame, 3)[numbers].swapaxes(1, 2).reshape(len(numbers) * _TILE, -1, 3)
        own = downsampled_tones(inner.of(tiles), scale)
        if numbers.all():
            return own
        kept = cv2.resize(
            (numbers > 0).astype(np.uint8) * np.uint8(255),
            tiles.shape[1::-1],
            interpolation=cv2.INTER_NEAREST_EXACT,
        )
        plate = downsampled_tones(box.of(self.plate), scale) * self.light(frame, box, scale)
        return cv2.copyTo(own, (downsample(inner.of(kept), scale) == 255).astype(np.uint8), plate)

    def thumbnail(self, frame: int) -> Rgb:
        return self.picture(frame, self.thumbnail_box, self.thumbnail_scale)

    def _plate(self, source: View, cameras: int) -> Image:
        part = stratified_sample(range(len(self.instants)), SAMPLES)
        samples = [
            srgb_to_tone(resize(frame, self.thumbnail_shape)) for frame in source.frames(part)
        ]
        masks = [self._thumbnail_mask(mask) for mask in source.object_masks(part) or ()]
        most = max(_CUT_PIXELS[0], _CUT_PIXELS[1] // cameras)
        weights = plate_weights(samples, masks, most)
        return to_srgb8(blend(map(srgb_to_tone, source.frames(part)), weights))

    def _thumbnail_mask(self, mask: np.ndarray) -> Mask:
        return resize(mask * np.uint8(255), self.thumbnail_shape) > 63

    def _masked(self, labels: Labels, frame: Image, mask: Mask, light: Rgb) -> tuple[Labels, Image]:
        """Shadows stay. Whatever else moves outside a user's mask gives way to the plate."""
        other = dilate(labels == FOREGROUND, 2) & ~dilate(mask, 2)
        plate = to_srgb8(srgb_to_tone(self.plate) * resize(light, self.shape))
        frame = np.where(resize(other.astype(np.uint8), self.shape)[..., None], plate, frame)
        labels = np.where(mask, FOREGROUND, (labels == SHADOW) & ~other)
        return labels.astype(np.uint8), frame

    def _keep(self, frame: Image, labels: Labels, light: Rgb) -> None:
        rows, columns = (-(-side // _TILE) for side in self.shape)
        whole = Rectangle(0, 0, columns * _TILE, rows * _TILE)
        near = cv2.dilate(cv2.medianBlur(labels, 3), np.ones((25, 25), np.uint8)) * np.uint8(127)
        kept = resize(whole.of(resize(near, self.shape)), (rows, columns)) > 0
        tiles = whole.of(frame).reshape(rows, _TILE, columns, _TILE, 3).swapaxes(1, 2)
        numbers = (kept.cumsum().reshape(kept.shape) * kept).astype(np.int32)
        places = []
        for part in labels, light, numbers, np.concatenate([tiles[0, :1], tiles[kept]]):
            places.append((self._file.tell(), part.shape, part.dtype))
            self._file.write(np.ascontiguousarray(part).data)
        self._places.append(places)

    def _part(self, frame: int, which: int) -> np.ndarray:
        start, shape, kind = self._places[frame][which]
        part = np.empty(shape, kind)
        with self._lock:
            self._file.seek(start)
            self._file.readinto(part.data)
        return part


def downsampled_tones(image: Image, scale: int) -> Rgb:
    """Halves the sRGB codes, which is quick, but for the last halving in linear light."""
    if scale == 1:
        return srgb_to_tone(image)
    return np.sqrt(
        downsample(cv2.LUT(downsample(image, scale // 2), SRGB_LIGHT + np.float32(FLOOR)), 2)
    )
