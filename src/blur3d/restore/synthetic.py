"""A small drawn scene for the demo and the tests: a bat swings and a ball flies past a wall.

Its blur is the mean of many sharp pictures, which shares nothing with the model.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from blur3d.background.pixels import Plane, Rgb, Rgba, gaussian
from blur3d.colour import SRGB

_INSTANTS = 24
_SIZE = 320, 240


@dataclass(frozen=True)
class Swing:
    """Time is in frames. The scene is drawn at 320×240 times `scale`."""

    scale: float = 1.0
    swung: bool = False
    """Whether the ball is swung on a string, further in each frame than twice its size."""

    @cached_property
    def wall(self) -> Rgb:
        random, (width, height) = np.random.default_rng(0), self._size
        tiles = random.uniform((0.2, 0.25, 0.3), (0.4, 0.5, 0.6), (9, 12, 3)).astype(np.float32)
        wall = cv2.resize(tiles, (width, height), interpolation=cv2.INTER_NEAREST)
        grain = gaussian(random.standard_normal((height, width), np.float32), 1.2)
        return gaussian(wall, 0.6) * np.exp(0.5 * grain)[..., None]

    def ball_at(self, time: float) -> np.ndarray:
        if self.swung:
            return self.scale * np.array([215 + 80 * np.cos(time), 110 + 85 * np.sin(time)])
        return self.scale * np.array([300 - 16 * time, 120 - 17 * time + 0.9 * time**2])

    def sharp(self, time: float) -> tuple[Rgb, Plane]:
        """Linear light, and how much of each pixel the moving things cover."""
        bat = self._placed(
            _BAT, (12, 12), self.scale * np.array([90, 215]), 90 + 50 * np.sin(time / 5 - 1.4)
        )
        ball = self._placed(_BALL, (20, 20), self.ball_at(time), 4 * time)
        moving = ball + (1 - ball[..., 3:]) * bat
        return moving[..., :3] + (1 - moving[..., 3:]) * self.wall, moving[..., 3]

    def exposed(self, time: float, shutter: float) -> Rgb:
        instants = time + shutter * ((np.arange(_INSTANTS) + 0.5) / _INSTANTS - 0.5)
        return np.mean([self.sharp(instant)[0] for instant in np.unique(instants)], axis=0)

    @property
    def _size(self) -> tuple[int, int]:
        return round(self.scale * _SIZE[0]), round(self.scale * _SIZE[1])

    def _placed(
        self, sprite: Rgba, pivot: tuple[int, int], place: np.ndarray, degrees: float
    ) -> Rgba:
        move = cv2.getRotationMatrix2D(pivot, degrees, self.scale)
        move[:, 2] += place - pivot
        return cv2.warpAffine(sprite, move, self._size)


def to_codes(light: Rgb) -> np.ndarray:
    return np.rint(255 * SRGB.from_linear(light)).astype(np.uint8)


def _sprite(inside: np.ndarray, marked: np.ndarray, colours: tuple[tuple[float, ...], ...]) -> Rgba:
    light = np.where(marked[..., None], *colours)
    return gaussian(
        (np.dstack([light, np.ones(inside.shape)]) * inside[..., None]).astype(np.float32), 0.6
    )


_Y, _X = np.mgrid[:41, :41] - 20
_BALL = _sprite(np.hypot(_X, _Y) < 17, (_X > 0) ^ (_Y > 0), ((0.85, 0.8, 0.7), (0.7, 0.05, 0.03)))
_Y, _X = np.mgrid[:25, :150] - 12
_BAT = _sprite(
    (np.abs(_Y) < 4 + _X / 22) & (_X > 0) & (_X < 134),
    _X // 22 % 2 == 0,
    ((0.8, 0.45, 0.05), (0.08, 0.03, 0.01)),
)
