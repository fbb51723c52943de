"""The pixels around a point in one frame, and what a sprite makes of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float, Int

from blur3d.background.foreground import noise_threshold, residual
from blur3d.background.pixels import Plane, Rgb, downsample, gaussian, grey, to_light
from blur3d.measure.video import smear
from blur3d.measure.video.footage import RegisteredFrame
from blur3d.measure.video.samples import near_segment
from blur3d.measure.video.smear import BEND, GAIN, POSITION, SWEEP, WARP

Pose = Float[np.ndarray, " 14"]
Sprite = Float[np.ndarray, "side side 4"]
Colours = Float[np.ndarray, "pixel 3"]
Weights = Float[np.ndarray, " pixel"]

REACH = 3.0
"""In windows, how far pixels count. Past one, every fourth stands for the others."""
LEAST_NOISE = 0.006
_MOST_PIXELS, _MOST_INSTANTS = 3200, 24
_OUTLIER = 1.2
"""A pixel counts half if its squared miss is so many times the usual one."""
_FLAT = np.zeros((2, 2))


@dataclass(frozen=True)
class FrameLayers:
    """A frame in linear light, shrunk to the sprite's cells."""

    light: Rgb
    plate: Rgb
    scales: Plane
    """From light to tones, where noise is about even."""
    mask: Plane
    """Where it differs from the plate."""

    @classmethod
    def of(cls, frame: RegisteredFrame, cell: int) -> "FrameLayers":
        light, plate = (downsample(to_light(tones), cell) for tones in frame[:2])
        apart = residual(downsample(frame.picture, cell), downsample(frame.plate, cell))
        mask = gaussian((apart > noise_threshold(apart)).astype(np.float32), 1)
        return cls(light, plate, 0.5 / np.sqrt(gaussian(grey(light), 2) + 0.02), mask)


@dataclass(frozen=True)
class SpriteView:
    """A sprite's pose in one frame, with the frame's pixels around it."""

    pose: Pose
    relief: Float[np.ndarray, "side side"]
    pixels: Int[np.ndarray, "pixel 2"]
    stride: int
    offsets: Float[np.ndarray, "pixel 2"]
    """Each pixel's offset from the streak, in windows."""
    areas: Weights
    """How many pixels each stands for."""
    fading: Weights
    """A weight that is 1 on the streak, and falls with the offset."""
    weights: Weights
    """They turn a squared miss in light into one in tones."""
    change: Colours
    """The frame's light less the plate's."""
    plate: Colours
    mask: Weights
    gains: Float[np.ndarray, "pixel 1"]
    """How the light on the sprite has changed."""

    @classmethod
    def of(
        cls, layers: FrameLayers, pose: Pose, window: float, relief: np.ndarray = _FLAT
    ) -> "SpriteView":
        position, sweep = pose[POSITION], 0.7 * pose[SWEEP]
        window *= np.clip(abs(np.linalg.det(pose[WARP].reshape(2, 2))) ** -0.5, 0.6, 1.6)
        shape = layers.light.shape
        pixels, gaps, stride = near_segment(position, sweep, REACH * window, shape, _MOST_PIXELS)
        squares = np.vecdot(gaps, gaps) / window**2
        kept = (squares <= 1) | ((pixels // stride) @ (1, 2) % 4 == 0)
        pixels, squares = pixels[kept], squares[kept]
        areas, at = stride**2 * np.where(squares > 1, 4.0, 1.0), (pixels[:, 1], pixels[:, 0])
        where = pixels, stride, gaps[kept] / window, areas, (1 + squares) ** -2
        plate, gains = layers.plate[at].astype(float), np.full((len(pixels), 1), pose[GAIN])
        seen = layers.scales[at] ** 2, layers.light[at] - plate, plate, layers.mask[at]
        return cls(pose, relief, *where, *seen, gains)

    @cached_property
    def exposure(self) -> tuple[Pose, np.ndarray, int, np.ndarray]:
        """The arguments that the kernels of `smear` share."""
        length = np.linalg.norm(self.pose[SWEEP]) + np.linalg.norm(self.pose[BEND]) / 2
        return self.pose, self.relief, int(min(length / 2 + 1.5, _MOST_INSTANTS)), self.pixels

    def layer(self, sprite: Sprite) -> Float[np.ndarray, "pixel 4"]:
        smear.smear(sprite, *self.exposure, layer := np.zeros((len(self.pixels), 4)))
        layer[:, :3] *= self.gains
        return layer

    def changed(self, layer: np.ndarray) -> Colours:
        return layer[:, :3] - layer[:, 3:] * self.plate

    def pull(self, misses: Colours, out: Sprite) -> None:
        """Adds the transpose of `changed(layer(…))`."""
        pulls = np.empty((len(misses), 4))
        pulls[:, :3], pulls[:, 3] = self.gains * misses, -np.vecdot(misses, self.plate)
        smear.gather(pulls, *self.exposure, out)

    def usual(self, misses: Colours) -> float:
        """The square of the mean miss near the point, in tones."""
        sizes = np.sqrt(np.vecdot(misses, misses) * self.weights)
        return float(np.average(sizes, weights=self.areas * self.fading) ** 2 + 3 * LEAST_NOISE**2)

    def trusted(self, misses: Colours) -> Weights:
        """The pixels' weights under Cauchy's loss."""
        squares = np.vecdot(misses, misses) * self.weights
        return self.areas * self.weights / (1 + squares / (_OUTLIER * self.usual(misses)))
