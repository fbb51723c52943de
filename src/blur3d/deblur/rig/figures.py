"""The silhouettes of a large subject, such as a person, in one camera."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np
from jaxtyping import Bool, Float, Int, UInt8
from scipy.ndimage import binary_fill_holes

from blur3d.background.montage import montage_weights
from blur3d.background.pixels import Rgb, disc, grey, to_tone
from blur3d.background.plate import stratified_sample
from blur3d.colour import SRGB
from blur3d.deblur.rig.reel import Reel
from blur3d.deblur.rig.tracks import Track
from blur3d.io.video import Frame
from blur3d.restore.observation import Observation

_LONGEST_SIDE_PX = 480
_MOST_RATE, _MOST_FRAMES = 32, 1200
"""Faster clips are thinned, and of longer ones only so many frames are used."""
_PLATE_SAMPLES = 20
_LEAST_AREA = 0.004
"""Of the picture."""
_MOST_CUT = 0.5
"""How much of the picture's border it may touch, over the root of its area."""
_LEAST_PIECE = 0.3
"""Of the largest."""
_FEWEST_FRAMES = 8
_BANDS = 0, 0.06, 0.25, 0.5, 0.75, 0.94, 1
"""Shares of a silhouette's area, from its top."""
_LANDMARK_ERROR = 0.1
"""Of the subject's spread along its axis."""


@dataclass(frozen=True, eq=False)
class Figure:
    """Its reel is a small and thinned copy of the camera's."""

    reel: Reel
    plate: UInt8[np.ndarray, "height width"]
    frames: Int[np.ndarray, " n"]
    """Those that show it whole enough."""
    packed: UInt8[np.ndarray, "n height bytes"]
    downwards: Float[np.ndarray, " 2"]
    """Its long axis in the picture."""
    landmarks: tuple[Track, ...]
    """The middles of bands across that axis, which are roughly the same from any side."""

    @classmethod
    def of(cls, camera: int, reel: Reel, advance: Callable[[], None]) -> "Figure | None":
        part = slice(0, _MOST_FRAMES * (step := int(np.ceil(1 / reel.interval / _MOST_RATE))), step)
        reel = replace(reel, numbers=reel.numbers[part], times=reel.times[part]).within(
            _LONGEST_SIDE_PX
        )
        samples = list(
            map(_tones, reel.frames(stratified_sample(range(len(reel.times)), _PLATE_SAMPLES)))
        )
        shares = zip(montage_weights(samples), samples, strict=True)
        plate = np.sum([share[..., None] * sample for share, sample in shares], axis=0)
        masks = {}
        for index, frame in enumerate(reel.frames()):
            mask = _largest(Observation.of(0, _tones(frame), plate).moving > 0.5)
            cut = (mask.sum() - mask[1:-1, 1:-1].sum()) / np.sqrt(mask.sum() + 1)
            if (
                mask.mean() > _LEAST_AREA
                and cut < _MOST_CUT
                and (index == 0 or reel.times[index] > reel.times[index - 1])
            ):
                masks[index] = np.packbits(mask, axis=1)
        advance()
        if len(masks) < _FEWEST_FRAMES:
            return None
        shade = cv2.convertScaleAbs(grey(plate), alpha=255)
        figure = cls(reel, shade, np.array([*masks]), np.array([*masks.values()]), np.zeros(2), ())
        return figure._marked(camera)

    @property
    def times(self) -> Float[np.ndarray, " n"]:
        return self.reel.times[self.frames]

    def mask(self, row: int) -> UInt8[np.ndarray, "height width"]:
        return np.unpackbits(self.packed[row], axis=1, count=self.reel.size[0])

    def _marked(self, camera: int) -> "Figure":
        clouds = [np.argwhere(self.mask(row))[::3, ::-1] for row in range(len(self.frames))]
        moments = np.mean([np.cov(cloud.T) for cloud in clouds], axis=0)
        sizes, axes = np.linalg.eigh(moments + np.diag([0, 0.3 * np.trace(moments)]))
        down = axes[:, 1] * np.sign(axes[1, 1])
        middles = []
        for cloud in clouds:
            cuts = (np.array(_BANDS[1:-1]) * len(cloud)).astype(int)
            middles.append(
                [band.mean(0) for band in np.split(cloud[np.argsort(cloud @ down)], cuts)]
            )
        errors = np.tile(_LANDMARK_ERROR**2 * sizes[1] * np.eye(2), (len(clouds), 1, 1))
        radii = np.full(len(clouds), np.sqrt(sizes[0]))
        marks = (
            Track(camera, self.reel, self.frames, own, errors, radii)
            for own in np.swapaxes(middles, 0, 1)
        )
        return replace(self, downwards=down, landmarks=tuple(marks))


def _tones(frame: Frame) -> Rgb:
    return cv2.LUT(frame, to_tone(SRGB.to_linear(np.arange(256, dtype=np.float32) / 255)))


def _largest(moving: Bool[np.ndarray, "height width"]) -> Bool[np.ndarray, "height width"]:
    """With the pieces that are near it or large, and without holes."""
    count, labels, boxes, _ = cv2.connectedComponentsWithStats(
        cv2.dilate(moving.view(np.uint8), disc(3))
    )
    if count < 2:
        return moving
    areas = np.r_[0, boxes[1:, cv2.CC_STAT_AREA]]
    own = moving & (areas > _LEAST_PIECE * areas.max())[labels]
    return binary_fill_holes(cv2.morphologyEx(own.view(np.uint8), cv2.MORPH_CLOSE, disc(2)))
