"""A drawn scene that can be filmed at any instant, and so over any exposure."""

import cv2
import numpy as np

from blur3d.colour import SRGB

SIZE = 96, 160


def texture(shape, seed, low=0.03, high=0.3):
    cells = np.random.default_rng(seed).uniform(low, high, (shape[0] // 5, shape[1] // 5, 3))
    return cv2.resize(cells.astype(np.float32), shape[::-1], interpolation=cv2.INTER_CUBIC)


class Scene:
    """A bright square before a dark wall. `place` and `pan` give (x, y) at a time in frames."""

    def __init__(self, place, side=30, pan=lambda time: (0, 0), seed=0):
        self.place, self.pan = place, pan
        self.wall = texture((2 * SIZE[0], 2 * SIZE[1]), seed)
        colours = texture((30, 30), seed + 1, 0.4, 0.9)[:side, :side]
        self.square = np.dstack([colours, np.ones((side, side), np.float32)])

    def light(self, time):
        square, wall = _moved(self.square, self.place(time)), _moved(self.wall, self.pan(time))
        return square[..., :3] + (1 - square[..., 3:]) * wall

    def sharp(self, times):
        return np.stack([_bytes(self.light(time)) for time in times])

    def exposed(self, time, shutter):
        instants = time + shutter * ((np.arange(32) + 0.5) / 32 - 0.5)
        return _bytes(np.mean([self.light(instant) for instant in instants], axis=0))


def psnr(picture, truth):
    return 10 * np.log10(255**2 / np.mean((picture.astype(float) - truth) ** 2))


def _moved(picture, xy):
    return cv2.warpAffine(picture, np.column_stack([np.eye(2), xy]), SIZE[::-1])


def _bytes(light):
    return np.rint(255 * SRGB.from_linear(light)).astype(np.uint8)
