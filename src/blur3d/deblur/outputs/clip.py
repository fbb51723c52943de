"""Rendering a scene to pictures or a video."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from blur3d.deblur.outputs.flight import fly_through
from blur3d.deblur.outputs.guard import guard_scene
from blur3d.deblur.outputs.options import RenderOptions
from blur3d.deblur.scene.scene import Scene
from blur3d.deblur.scene.storage import identity
from blur3d.deblur.viewpoint import Viewpoint
from blur3d.errors import Blur3dError
from blur3d.io.depth import write_depth
from blur3d.io.images import IMAGE_SUFFIXES, write_image
from blur3d.io.outputs import Folder
from blur3d.io.video import VIDEO_SUFFIXES, write_video
from blur3d.progress import progress

MOST_PICTURES = 100_000
_FLIGHT_PICTURES = 120
"""The least that a fly-through has by default, so that it is smooth."""
_STILL_FPS = 30.0

Shot = tuple[Viewpoint, float]


def render(
    scene: Scene,
    output: Path | str,
    options: RenderOptions | None = None,
    *,
    overwrite: bool = False,
    show: bool = False,
) -> int:
    """Writes a video, one picture, or 000.png, 001.png, … in a folder. Returns how many pictures.

    Depth is shown in false colour. Beside a picture, an .npy file holds it in the capture's units.
    """
    output, options = Path(output), options or RenderOptions()
    suffix = output.suffix.lower()
    if suffix == ".gif":
        raise Blur3dError(f"cannot write {output}; name an .mp4, a .png or a folder")
    shots = _shots(scene, options, single=suffix in IMAGE_SUFFIXES)
    outputs: list[Path | Folder] = [output]
    if suffix in IMAGE_SUFFIXES:
        outputs += [output.with_suffix(".npy")] * options.depth
    elif suffix not in VIDEO_SUFFIXES:
        outputs = [Folder(output, r"\d{3,}\.(png|npy)")]

    def pictures(advance: Callable[[], None]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for view, time in shots:
            colour, depth = scene.render(view, time, options.blurred)
            yield scene.depth_picture(depth) if options.depth else colour, depth
            advance()

    job = "render", identity(scene), options
    with guard_scene(*outputs, scene=scene, job=job, overwrite=overwrite) as writing:
        if writing.done:
            return len(shots)
        with progress("Rendering", len(shots), show=show) as advance:
            if suffix in VIDEO_SUFFIXES:
                moves = options.time is None and len(scene.frames) > 1
                fps = scene.fps * scene.clock.playback if moves else _STILL_FPS
                write_video(writing.drafts[0], (picture for picture, _ in pictures(advance)), fps)
                return len(shots)
            files = (
                [writing.drafts]
                if suffix in IMAGE_SUFFIXES
                else _numbered(writing.drafts[0], len(shots))
            )
            for names, (picture, depth) in zip(files, pictures(advance), strict=True):
                write_image(names[0], picture)
                if options.depth:
                    write_depth(names[1], depth)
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


def _numbered(folder: Path, count: int) -> list[tuple[Path, ...]]:
    """The name of each picture, and of its depth."""
    stems = (f"{index:0{max(3, len(str(count - 1)))}}" for index in range(count))
    return [(folder / f"{stem}.png", folder / f"{stem}.npy") for stem in stems]
