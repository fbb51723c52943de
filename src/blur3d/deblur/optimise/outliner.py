"""The networks' outlines in the few frames of a fit that need them, and the user's clicks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from blur3d.background import outlines
from blur3d.background.foreground import FOREGROUND
from blur3d.background.pixels import Mask, despeckle, resize
from blur3d.deblur.optimise.frames import FrameStore, Image, to_srgb8
from blur3d.errors import Blur3dError

_MOST_FRAMES = 3
"""Of one camera go through the detector. Tracking carries a subject through the rest."""


class SubjectClick(NamedTuple):
    """A user's click on a subject."""

    text: str
    """As it was given."""
    camera: int
    frame: int
    """Of that camera's store."""
    pixel: Float[np.ndarray, " 2"]
    """In its thumbnail."""


class Outliner:
    """It remembers its answers, which are of a thumbnail's size."""

    def __init__(self, stores: Sequence[FrameStore], clicks: Sequence[SubjectClick] = ()):
        self.clicks, self._stores = clicks, stores
        self.failure: outlines.NoModels | None = None
        """Why there are no outlines, if some were asked for."""
        self._found: list[dict[int, list[Mask]]] = [{} for _ in stores]
        self._clicked: dict[tuple[str, int, int], Mask] = {}

    def outlines(self, camera: int, frame: int) -> list[Mask]:
        store, found = self._stores[camera], self._found[camera]
        if frame not in found and len(found) < _MOST_FRAMES and not self.failure:
            picture = _picture(store, frame)
            moving = despeckle(store.labels(frame) == FOREGROUND).astype(np.uint8)
            try:
                masks = outlines.find_outlines(picture, resize(moving, picture.shape) > 0)
                found[frame] = [_shrunk(mask, store) for mask in masks]
            except outlines.NoModels as failure:
                self.failure = failure
        return found.get(frame, [])

    def outline_at(self, click: SubjectClick) -> Mask:
        """A user's click, or the same one as it was first carried into another frame."""
        if (key := (click.text, click.camera, click.frame)) not in self._clicked:
            store = self._stores[click.camera]
            picture = _picture(store, click.frame)
            place = (click.pixel + 0.5) * len(picture) / store.thumbnail_shape[0] - 0.5
            try:
                self._clicked[key] = _shrunk(outlines.outline_at(picture, place), store)
            except outlines.NoModels as failure:
                raise Blur3dError(
                    f"{failure}, which --subject needs; fit once with a network, or use --masks"
                ) from failure
        return self._clicked[key]


def _picture(store: FrameStore, frame: int) -> Image:
    """Up to twice a thumbnail's size, which is about what the detector was trained at."""
    return to_srgb8(store.picture(frame, store.thumbnail_box, max(store.thumbnail_scale // 2, 1)))


def _shrunk(mask: Mask, store: FrameStore) -> Mask:
    return resize(mask * np.uint8(255), store.thumbnail_shape) > 127
