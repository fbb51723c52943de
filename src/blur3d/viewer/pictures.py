"""The picture that fills the window: from anywhere, or from a camera beside what it filmed."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from matplotlib import colormaps

from blur3d.deblur.scene.scene import Scene
from blur3d.deblur.viewpoint import Viewpoint
from blur3d.errors import Blur3dError
from blur3d.viewer.footage import CaptureFrames, Take

SHARP, BLURRED, DEPTH, FILMED, WIPE = "sharp", "re-blurred", "depth", "filmed", "filmed | sharp"
MOST_ENLARGEMENT = 2
"""The scene holds no detail that is finer than the capture's pixels by more than this."""
_MOST_PIXELS = 2_200_000
"""Of a camera's whole picture, of which a zoomed window shows a part."""
_SURROUND = 20, 21, 23


class Look(NamedTuple):
    mode: str
    camera: str | None
    """The one that the window stands at."""
    take: Take | None = None
    wipe: float = 0.0
    """The share of the width that is shown as filmed."""
    near: float = 0.0


class ShownPicture(NamedTuple):
    pixels: np.ndarray
    words: str
    depths: tuple[float, float] | None = None
    """Those of the first and the last colour, if it shows depth."""


def picture(
    scene: Scene, footage: CaptureFrames | None, window: Viewpoint, time: float, look: Look
) -> ShownPicture:
    if look.camera is None:
        drawn = _rendered(scene, window, time, look)
        is_compared = look.mode in (FILMED, WIPE)
        words = f"{SHARP} (only a camera's view can be compared)" if is_compared else look.mode
        return drawn._replace(words=words)
    camera = scene.cameras[look.camera]
    most = math.sqrt(_MOST_PIXELS / camera.width / camera.height)
    view = camera.scaled(min(window.camera.fy / camera.camera.fy, MOST_ENLARGEMENT, most))
    drawn = _rendered(scene, view, time, look)
    shown, words = _warped(drawn.pixels, view, window), drawn.words
    if footage and look.take:
        try:
            kind = cv2.INTER_AREA if view.width < camera.width else cv2.INTER_CUBIC
            size = view.width, view.height
            filmed = cv2.resize(footage.frame(look.take), size, interpolation=kind)
        except Blur3dError as error:
            words = f"{SHARP} ({error})"
        else:
            edge = round(look.wipe * window.width)
            shown[:, :edge] = _warped(filmed, view, window)[:, :edge]
            shown[:, edge : edge + (look.mode == WIPE)] = 255
            words = f"{look.mode}, frame {look.take.number} of {look.camera}"
    return ShownPicture(shown, words, drawn.depths)


def depth_colours(shares: np.ndarray) -> np.ndarray:
    """From red at 0, which is near, to blue at 1."""
    return colormaps["turbo"](0.95 - 0.85 * shares.clip(0, 1), bytes=True)[..., :3]


def _warped(pixels: np.ndarray, view: Viewpoint, window: Viewpoint) -> np.ndarray:
    """Both look from one place."""
    turn = window.rotation.T @ view.rotation
    into_window = window.camera.matrix @ turn @ np.linalg.inv(view.camera.matrix)
    size = window.width, window.height
    return cv2.warpPerspective(
        pixels, into_window, size, flags=cv2.INTER_CUBIC, borderValue=_SURROUND
    )


def _rendered(scene: Scene, view: Viewpoint, time: float, look: Look) -> ShownPicture:
    colour, depth = scene.render(view, time, look.mode == BLURRED, near=look.near)
    if look.mode != DEPTH:
        return ShownPicture(colour, look.mode)
    near, far = _depth_range(scene, view, look.near)
    colour = depth_colours(np.log(depth / near) / math.log(far / near))
    colour[~np.isfinite(depth)] = _SURROUND
    return ShownPicture(colour, look.mode, (near, far))


def _depth_range(scene: Scene, view: Viewpoint, near: float) -> tuple[float, float]:
    """Of all that the view shows at any time, so that the colours stay while it plays."""
    static, depths = scene.static_depth(view, near), list[float]()
    if np.isfinite(static).any():
        depths += np.quantile(static[np.isfinite(static)], [0.02, 0.98]).tolist()
    for moving in scene.objects:
        _, path, is_in_view = view.look_up(moving.position(moving.times))
        reach = moving.body.radius * scene.world.scale
        depths += [*(path - reach).clip(path / 2)[is_in_view], *(path + reach)[is_in_view]]
    low, high = min(depths, default=scene.distance), max(depths, default=scene.distance)
    return low, max(high, 1.05 * low)
