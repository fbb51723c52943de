"""The picture that fills the window: from anywhere, or from a camera beside what it filmed."""

from typing import NamedTuple

import cv2
import numpy as np

from blur3d.deblur.scene.scene import Scene
from blur3d.deblur.viewpoint import Viewpoint
from blur3d.errors import Blur3dError
from blur3d.viewer.footage import Footage, Take

SHARP, BLURRED, DEPTH, FILMED, WIPE = "sharp", "re-blurred", "depth", "filmed", "filmed | sharp"
_SURROUND = 20, 21, 23


class Look(NamedTuple):
    mode: str
    camera: str | None
    """The one that the window stands at."""
    take: Take | None = None
    wipe: float = 0.0
    """The share of the width that is shown as filmed."""
    near: float = 0.0


def picture(
    scene: Scene, footage: Footage | None, window: Viewpoint, time: float, look: Look
) -> tuple[np.ndarray, str]:
    """With words for what it shows."""
    if look.camera is None:
        words = (
            f"{SHARP} (only a camera's view can be compared)"
            if look.mode in (FILMED, WIPE)
            else look.mode
        )
        return _rendered(scene, window, time, look), words
    camera = scene.cameras[look.camera]
    view = camera.scaled(window.camera.fy / camera.camera.fy)
    shown, words = _rendered(scene, view, time, look), look.mode
    if footage and look.take:
        try:
            kind = cv2.INTER_AREA if view.width < camera.width else cv2.INTER_CUBIC
            filmed = cv2.resize(
                footage.frame(look.take), (view.width, view.height), interpolation=kind
            )
        except Blur3dError as error:
            words = f"{SHARP} ({error})"
        else:
            edge = round(look.wipe * view.width)
            shown[:, :edge] = filmed[:, :edge]
            shown[:, edge : edge + (look.mode == WIPE)] = 255
            words = f"{look.mode}, frame {look.take.number} of {look.camera}"
    into_window = (window.camera.matrix @ np.linalg.inv(view.camera.matrix))[:2]
    size = window.width, window.height
    return cv2.warpAffine(
        shown, into_window, size, flags=cv2.INTER_CUBIC, borderValue=_SURROUND
    ), words


def _rendered(scene: Scene, view: Viewpoint, time: float, look: Look) -> np.ndarray:
    colour, depth = scene.render(view, time, look.mode == BLURRED, near=look.near)
    return scene.depth_picture(depth) if look.mode == DEPTH else colour
