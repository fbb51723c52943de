"""Rendering a scene to pictures or a video."""

import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from blur3d.deblur.capture.discover import protect
from blur3d.deblur.outputs.flight import fly_through
from blur3d.deblur.outputs.options import RenderOptions
from blur3d.deblur.scene import Scene
from blur3d.deblur.viewpoint import Viewpoint
from blur3d.errors import Blur3dError
from blur3d.io.depth import write_depth
from blur3d.io.images import IMAGE_SUFFIXES, write_image
from blur3d.io.video import VIDEO_SUFFIXES, write_video
from blur3d.progress import progress

MOST_PICTURES = 100_000
_FLIGHT_PICTURES = 120
"""The least that a fly-through has by default, so that it is smooth."""
_STILL_FPS = 30.0

Shot = tuple[Viewpoint, float]


def render(
    scene: Scene, output: Path | str, options: RenderOptions | None = None, *, show: bool = False
) -> int:
    """Writes a video, one picture, or 000.png, 001.png, … in a folder. Returns how many pictures.

    Depth is shown in false colour. Beside a picture, an .npy file holds it in the capture's units.
    """
    output, options = Path(output), options or RenderOptions()
    protect(scene.capture, output)
    suffix = output.suffix.lower()
    if suffix == ".gif":
        raise Blur3dError(f"cannot write {output}; name an .mp4, a .png or a folder")
    shots = _shots(scene, options, single=suffix in IMAGE_SUFFIXES)
    files = [] if suffix in VIDEO_SUFFIXES else _files(output, len(shots))

    def pictures(advance: Callable[[], None]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for view, time in shots:
            colour, depth = scene.render(view, time, options.blurred)
            yield scene.depth_picture(depth) if options.depth else colour, depth
            advance()

    with progress("Rendering", len(shots), show=show) as advance:
        if not files:
            fps = scene.fps if options.time is None and len(scene.frames) > 1 else _STILL_FPS
            write_video(output, (picture for picture, _ in pictures(advance)), fps)
            return len(shots)
        for file, (picture, depth) in zip(files, pictures(advance), strict=True):
            write_image(file, picture)
            if options.depth:
                write_depth(file.with_suffix(".npy"), depth)
    return len(shots)


def _shots(scene: Scene, options: RenderOptions, single: bool) -> list[Shot]:
    time, steps = options.time, len(scene.frames) - 1
    if time is None and (single or not steps):
        time = float(scene.times[len(scene.times) // 2])
    if time is not None:
        if options.slow is not None:
            raise Blur3dError("--slow needs time to pass, but this is one instant; leave it out")
        times = np.full(1 if single or options.camera else _FLIGHT_PICTURES, time)
    else:
        slow = options.slow or (1 if options.camera else math.ceil(_FLIGHT_PICTURES / steps))
        if steps * slow >= MOST_PICTURES:
            raise Blur3dError(f"--slow {slow:g} makes over {MOST_PICTURES:,} pictures; lower it")
        times = scene.times[0] + np.arange(int(steps * slow + 1e-9) + 1) / slow / scene.fps
    if options.camera:
        views = [scene.camera(options.camera).scaled(options.scale)] * len(times)
    else:
        views = [view.scaled(options.scale) for view in fly_through(scene, len(times))]
    return list(zip(views, times.tolist(), strict=True))


def _files(output: Path, count: int) -> list[Path]:
    """Numbered pictures from a longer render would pass for the end of this one."""
    if output.suffix.lower() in IMAGE_SUFFIXES:
        return [output]
    if output.is_file():
        raise Blur3dError(f"{output} is a file; name a folder, an .mp4 or a .png")
    files = [output / f"{index:0{max(3, len(str(count - 1)))}}.png" for index in range(count)]
    others = set(output.glob("*.png")) - set(files)
    if stale := sorted(file.name for file in others if re.fullmatch(r"\d+", file.stem)):
        raise Blur3dError(
            f"{output} holds {stale[0]} from before; empty it, or name another folder"
        )
    return files
