"""The restoring network's motion around some points: a first guess for following them."""

from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Float

from blur3d.background.pixels import resize
from blur3d.measure.video.footage import RegisteredVideo
from blur3d.restore.network.runtime import STRIDE, Runtime

_MARGIN = 48
"""In cells, around the points."""
_MOST_CELLS = 160_000


@dataclass(frozen=True)
class Flow:
    """In cells."""

    moves: Float[np.ndarray, "rows columns 2 2"]
    """To the frames before and after."""
    corner: Float[np.ndarray, " 2"]
    spacing: Float[np.ndarray, " 2"]

    @classmethod
    def around(cls, footage: RegisteredVideo, index: int, places: np.ndarray, cell: int) -> "Flow":
        shot, size = footage.shot(index), footage.size // cell
        low = (places.min(axis=0) - _MARGIN).clip(0, size - 1).astype(int)
        high = (places.max(axis=0) + _MARGIN).clip(low + 1, size).astype(int)
        box = np.s_[low[1] * cell : high[1] * cell, low[0] * cell : high[0] * cell]
        shrink = max(np.sqrt(np.prod(high - low) / _MOST_CELLS), 1)
        width, height = seen = np.maximum(np.rint((high - low) / shrink), 1).astype(int)
        frames = []
        for other in np.clip(index + np.arange(-1, 2), shot[0], shot[-1]).tolist():
            part = resize(footage.picture(other)[box], (height, width)).clip(max=1)
            frames.append(
                cv2.copyMakeBorder(
                    part, 0, -height % STRIDE, 0, -width % STRIDE, cv2.BORDER_REPLICATE
                )
            )
        flow, spacing = Runtime().motion(frames).flow, 4 * (high - low) / seen
        moves = flow[..., :4].reshape(*flow.shape[:2], 2, 2)
        return cls(moves * spacing, low + spacing / 2 - 0.5, spacing)

    def at(self, places: Float[np.ndarray, "*n 2"]) -> Float[np.ndarray, "*n 2 2"]:
        x, y = np.moveaxis(np.rint((places - self.corner) / self.spacing).astype(int), -1, 0)
        return self.moves[y.clip(0, len(self.moves) - 1), x.clip(0, self.moves.shape[1] - 1)]
