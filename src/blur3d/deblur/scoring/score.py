"""Scoring a scene against a truth folder, or against the frames of its held-out cameras."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from blur3d.deblur import scoring
from blur3d.deblur.capture import load_capture
from blur3d.deblur.capture.load import has_poses
from blur3d.deblur.capture.rig import listing
from blur3d.deblur.markers import Marker
from blur3d.deblur.scene.scene import Scene
from blur3d.deblur.scoring.images import DistanceMap
from blur3d.errors import Blur3dError
from blur3d.progress import progress


@dataclass(frozen=True)
class Score:
    cameras: tuple[str, ...]
    images: dict[str, scoring.RegionScore]
    """By region: static, dynamic and whole."""
    motion: dict[int, scoring.MotionScore | None] = field(default_factory=dict)
    """By true object. None if no fitted one is left for it."""
    shutter: float | None = None
    true_shutter: float | None = None
    against_footage: bool = False
    """Whether re-blurred renders were compared with the cameras' own frames."""


def score(
    scene: Scene,
    truth: Path | str,
    camera: str | None = None,
    *,
    lpips: DistanceMap | None = None,
    show: bool = False,
) -> Score:
    """Compares sharp renders and motion with a truth folder.

    A capture with no truth folder serves too: its held-out cameras' frames, which are blurred, are
    compared with re-blurred renders.
    """
    folder = Path(truth)
    if not folder.is_dir():
        raise Blur3dError(f"{folder} is no folder; name a truth folder or the capture")
    if has_poses(folder) and not (folder / "truth").is_dir():
        return _score_footage(scene, folder, (camera,) if camera else scene.held_out, lpips, show)
    known = scoring.read_truth(folder)
    camera = camera or (_truth_camera(scene) if known.sharp else next(iter(scene.cameras)))
    view, frames = scene.camera(camera), scene.frames if known.sharp else range(0)

    def triples(advance: Callable[[], None]) -> Iterator[tuple]:
        for frame, time in zip(frames, scene.times, strict=False):
            yield scene.render(view, time).colour, *known.frame(frame, (view.width, view.height))
            advance()

    with progress("Scoring", len(frames), show=show) as advance:
        images = scoring.score_images(triples(advance), lpips)
    centres = (Marker(scene, index) for index in range(len(scene.objects)))
    tracks = {
        each.number: scoring.ScoredPath(np.array(each.moving.frames), *each.readings[:2])
        for each in centres
    }
    return Score(
        (camera,), images, scoring.score_motion(tracks, known.tracks), scene.shutter, known.shutter
    )


def _truth_camera(scene: Scene) -> str:
    if len(scene.held_out) == 1:
        return scene.held_out[0]
    if "cam00" in scene.cameras:
        return "cam00"
    raise Blur3dError(f"say with --camera which one the truth shows: {listing([*scene.cameras])}")


def _score_footage(
    scene: Scene, folder: Path, names: tuple[str, ...], lpips: DistanceMap | None, show: bool
) -> Score:
    frames = slice(scene.frames.start, scene.frames.stop, scene.frames.step)
    capture = load_capture(folder, frames)
    if not names:
        raise Blur3dError(
            f"{folder} has no truth, and the fit held no camera out; fit with --hold-out"
        )
    if (scale := scene.camera(names[0]).width / capture.view(names[0]).width) < 1:
        capture = load_capture(folder, frames, scale)

    def triples(advance: Callable[[], None]) -> Iterator[tuple]:
        for view in map(capture.view, names):
            viewpoint = scene.camera(view.name).resized(view.width, view.height)
            times = scene.clock.seconds(view.instants.clip(-0.5, len(scene.frames) - 0.5))
            for frame, time in zip(view.frames(), times, strict=True):
                yield scene.render(viewpoint, time, blurred=True).colour, frame, None
                advance()

    first = capture.view(names[0])
    if any((v.width, v.height) != (first.width, first.height) for v in map(capture.view, names)):
        raise Blur3dError(
            f"the held-out cameras of {folder} differ in size; score each with --camera"
        )
    valid = [view.valid for view in map(capture.view, names) if view.valid is not None]
    count = sum(len(view.instants) for view in map(capture.view, names))
    with progress("Scoring", count, show=show) as advance:
        images = scoring.score_images(
            triples(advance), lpips, np.all(valid, axis=0) if valid else None
        )
    return Score(names, images, shutter=scene.shutter, against_footage=True)
