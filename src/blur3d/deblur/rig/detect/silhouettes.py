"""The silhouettes of a large subject, such as a person, in one camera."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from jaxtyping import Float, UInt8
from scipy.ndimage import binary_fill_holes

from blur3d.background.foreground import align_plate, soft_mask
from blur3d.background.pixels import Mask, Rgb, disc, srgb_to_tone
from blur3d.background.plate import stratified_sample
from blur3d.deblur.rig.detect.stream import Stream, plate_of
from blur3d.deblur.rig.detect.tracks import Track2D


@dataclass(frozen=True)
class SilhouetteConfig:
    longest_side_px: int = 480
    """An outline is no surer in a larger picture."""
    most_rate: float = 32
    """Frames a second. Faster clips are thinned, since people move slowly."""
    most_frames: int = 1200
    """Bounds the time and the memory."""
    least_area: float = 0.004
    """Of the picture. What is smaller has no outline to speak of."""
    bands: tuple[float, ...] = (0.06, 0.25, 0.5, 0.75, 0.94)
    """Shares of the area from its top, which part the head, four bands and the feet."""
    landmark_error: float = 0.1
    """Of the subject's spread along its axis: a band's middle differs from side to side."""


CONFIG = SilhouetteConfig()


@dataclass(frozen=True, eq=False)
class SilhouetteTrack:
    """The frames that show the subject nearly whole. Its stream is small and thinned."""

    stream: Stream
    plate: Rgb
    packed: UInt8[np.ndarray, "n height bytes"]
    downwards: Float[np.ndarray, " 2"]
    """The subject's long axis in the picture."""
    landmarks: tuple[Track2D, ...]
    """The middles of bands across that axis, which are roughly the same from any side."""

    @property
    def times(self) -> Float[np.ndarray, " n"]:
        return self.landmarks[0].times

    def mask(self, index: int) -> UInt8[np.ndarray, "height width"]:
        return np.unpackbits(self.packed[index], axis=1, count=self.stream.size[0])


def find_silhouettes(camera: int, stream: Stream) -> SilhouetteTrack | None:
    step = int(np.ceil(1 / stream.interval / CONFIG.most_rate))
    part = slice(0, CONFIG.most_frames * step, step)
    stream = replace(stream, numbers=stream.numbers[part], times=stream.times[part])
    stream = stream.within(CONFIG.longest_side_px)
    plate = plate_of(list(stream.frames(stratified_sample(range(len(stream.times))))))
    frames, packed, clouds = [], [], []
    for index, frame in enumerate(map(srgb_to_tone, stream.frames())):
        new = index == 0 or stream.times[index] > stream.times[index - 1]
        if new and (aligned := align_plate(plate, frame)) is not None:
            mask = _subject(soft_mask(frame, aligned) > 0.5)
            on_border = mask.sum() - mask[1:-1, 1:-1].sum()
            if mask.mean() > CONFIG.least_area and on_border < np.sqrt(mask.sum()) / 2:
                frames.append(index)
                packed.append(np.packbits(mask, axis=1))
                clouds.append(np.argwhere(mask)[::3, ::-1])
    if len(frames) < 8:
        return None
    moments = np.mean([np.cov(cloud.T) for cloud in clouds], axis=0)
    sizes, axes = np.linalg.eigh(moments + np.diag([0, 0.3 * np.trace(moments)]))  # Upright.
    down = axes[:, 1] * np.sign(axes[1, 1])
    covariances = np.tile(CONFIG.landmark_error**2 * sizes[1] * np.eye(2), (len(frames), 1, 1))
    radii = np.full(len(frames), np.sqrt(sizes[0]))
    middles = np.stack([_band_middles(cloud, down) for cloud in clouds], axis=1)
    marks = (Track2D(camera, stream, np.array(frames), own, covariances, radii) for own in middles)
    return SilhouetteTrack(stream, plate, np.array(packed), down, tuple(marks))


def _band_middles(pixels: np.ndarray, down: np.ndarray) -> list[np.ndarray]:
    cuts = (np.array(CONFIG.bands) * len(pixels)).astype(int)
    return [band.mean(0) for band in np.split(pixels[np.argsort(pixels @ down)], cuts)]


def _subject(moving: Mask) -> Mask:
    """Keeps the largest piece, those near it and those a third as large, and fills holes."""
    near = cv2.dilate(moving.view(np.uint8), disc(3))
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(near)
    areas = np.r_[0, boxes[1:, cv2.CC_STAT_AREA]]
    own = moving & (areas > 0.3 * areas.max())[labels]
    return binary_fill_holes(cv2.morphologyEx(own.view(np.uint8), cv2.MORPH_CLOSE, disc(2)))
