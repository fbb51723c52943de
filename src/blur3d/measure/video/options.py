"""What a user may say about one video."""

import math
from dataclasses import dataclass

import numpy as np

from blur3d.errors import Blur3dError
from blur3d.io.video import VideoInfo

_LEAST_ENDS_PX = 10
_PATCH_PX = 8, 400
_PATCH_SHARE = 2 / 45
"""The usual patch, as a share of the root of the picture's area."""
_LONGEST_READOUT_S = 0.1


@dataclass(frozen=True)
class VideoOptions:
    """Pixels are those of the video as a player shows it.

    Attributes:
        length: The metres between `ends`, in the plane of the motion.
        ends: u, v, u, v of that length's ends.
        diameter: A ball's, in metres. It serves in place of a length.
        fps: The rate at which it was filmed, where it plays at another or states none.
        readout: The seconds from the sensor's first row to its last; 0 for a global shutter.
            If it is not given, the errors allow for any.
        patch: The width in pixels of the surroundings by which a point is followed.
    """

    length: float | None = None
    ends: tuple[float, ...] | None = None
    diameter: float | None = None
    fps: float | None = None
    readout: float | None = None
    patch: float | None = None

    def __post_init__(self) -> None:
        if (self.length is None) != (self.ends is None):
            raise Blur3dError("--length METRES goes with --ends U,V,U,V; give both")
        if self.length is not None and self.diameter is not None:
            raise Blur3dError("give --length or --diameter, not both")
        for name, metres in ("length", self.length), ("diameter", self.diameter):
            if metres is not None and not 1e-6 <= metres <= 1e4:
                raise Blur3dError(f"--{name} is in metres, above 0; not {metres:g}")
        if self.ends is not None and (len(self.ends) != 4 or not np.isfinite(self.ends).all()):
            raise Blur3dError("--ends is four numbers, such as 120,610,480,612")
        if self.ends is not None and self.ends_px < _LEAST_ENDS_PX:
            raise Blur3dError(f"--ends lie under {_LEAST_ENDS_PX} px apart; take a longer length")
        if self.readout is not None and not abs(self.readout) <= _LONGEST_READOUT_S:
            raise Blur3dError(f"--readout is in seconds, such as 0.015; not {self.readout:g}")
        if self.patch is not None and not _PATCH_PX[0] <= self.patch <= _PATCH_PX[1]:
            raise Blur3dError(f"--patch is from {_PATCH_PX[0]} to {_PATCH_PX[1]} pixels")

    @property
    def ends_px(self) -> float:
        return math.dist(self.ends[:2], self.ends[2:]) if self.ends else math.nan

    def window_px(self, info: VideoInfo) -> float:
        """The patch's radius."""
        usual = max(_PATCH_SHARE * math.sqrt(info.width * info.height), _PATCH_PX[0])
        return (self.patch or usual) / 2

    def check(self, info: VideoInfo) -> None:
        ends, size = np.reshape(self.ends or (0, 0), (-1, 2)), (info.width, info.height)
        if np.any((ends < -0.5) | (ends > size)):
            raise Blur3dError(f"--ends lie outside the {size[0]}×{size[1]} pixels of {info.path}")
        if info.pictures and self.fps is None:
            raise Blur3dError(f"{info.path} is a folder of frames, which has no rate; give --fps")
