"""A scene's markers, drawn on a camera's own video."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from blur3d.deblur.capture.clips import VideoClip
from blur3d.deblur.markers import Marker
from blur3d.deblur.markers.camera_video import CameraVideo
from blur3d.deblur.scene.scene import Scene
from blur3d.errors import Blur3dError
from blur3d.io.files import located
from blur3d.io.video import Frame, is_video, write_video
from blur3d.measure.overlay import Trail, overlaid
from blur3d.progress import progress

_NUDGE = 0.01
"""In frames, for the velocity in the picture."""


def write_overlay(
    path: Path, scene: Scene, markers: Sequence[Marker], camera: str | None, show: bool = False
) -> None:
    """On the frames that were fitted. The default camera is the first that was."""
    video = CameraVideo(scene, camera or scene.training_cameras[0])
    recording, capture = video.recording, scene.capture
    if not (recording.files and capture and recording.is_in(capture)):
        raise Blur3dError(
            f"the video of {video.name} is no longer in {capture or 'its capture'}, so nothing can "
            "be drawn on it; put it back, or fit again"
        )
    rows, first = range(len(recording.numbers)), located(recording.files[0], capture.resolve())
    pictures: Iterable[Frame] = (recording.read(capture, row) for row in rows)
    if is_video(first):
        pictures = VideoClip(first, white=recording.white).read(recording.numbers.tolist())
    trails = [_trail(video, marker) for marker in markers]
    with progress("Drawing", len(rows), show=show) as advance:
        drawn = overlaid(enumerate(pictures), trails, scene.speed_unit)
        write_video(path, (advance() or each for each in drawn), scene.fps * scene.clock.playback)


def _trail(video: CameraVideo, marker: Marker) -> Trail:
    """Each frame shows the marker when it exposed the marker's row."""
    clock, view, numbers = video.scene.clock, video.view, video.recording.numbers
    fitted = np.tile([view.width / 2, view.height / 2], (len(numbers), 1))
    for _ in range(2):
        read = marker.at(times := clock.seconds(video.counts(numbers, fitted)))
        fitted = view.project(read.positions)[0].clip(0, (view.width, view.height))
    pixels = np.where(read.trusted[:, None], video.recorded(read.positions), np.nan)
    ahead = read.positions + _NUDGE * read.velocities * np.median(np.diff(times))
    steps = np.nan_to_num(video.recorded(ahead) - pixels) / _NUDGE
    return Trail(marker.label, pixels, steps, read.speeds, read.speed_errors)
