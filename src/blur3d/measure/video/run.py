"""Measuring one video from start to end."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from blur3d.errors import Blur3dError
from blur3d.io.outputs import guard
from blur3d.measure.flight.ballistics import GRAVITY_M_S2
from blur3d.measure.keypoints import files_of
from blur3d.measure.summary import figure
from blur3d.measure.track import Track
from blur3d.measure.video.clicks import read_clicks
from blur3d.measure.video.footage import RegisteredVideo
from blur3d.measure.video.motion import VideoMotion, check_output
from blur3d.measure.video.options import VideoOptions
from blur3d.measure.video.scale import Scale
from blur3d.measure.video.subjects import Subject, find_subjects
from blur3d.measure.video.tracks import track_of
from blur3d.restore.reader import VideoReader

MOST_FRAMES = 100_000
_MOST_GRAVITY = 2.0
"""A flight that falls faster or slower than g by this factor shows a wrong rate or length."""


def measure_video(
    video: Path | str,
    *outputs: Path | str,
    points: Path | str | None = None,
    options: VideoOptions | None = None,
    overwrite: bool = False,
    show: bool = False,
) -> VideoMotion:
    """Finds balls and other small, fast things in a video, or follows points through it.

    Args:
        video: A video, or a folder of its numbered frames.
        outputs: A .csv or .trc for the tracks, an .mp4 to see them, or a .png, .svg or .pdf plot.
        points: A table with the columns point,frame,u,v, or a pose estimator's keypoints.
        options: The scale, the rate and the like.
        overwrite: Whether other files may be replaced.
        show: Whether to show progress.
    """
    options, paths = options or VideoOptions(), [Path(output) for output in outputs]
    for path in paths:
        check_output(path)
    reader = VideoReader.open(Path(video), options.fps, upright=True)
    options.check(info := reader.info)
    if info.frame_count > MOST_FRAMES:
        raise Blur3dError(f"{video} has over {MOST_FRAMES:,} frames; cut out the part to measure")
    asked, refusals = read_clicks(Path(points), info) if points else ([], [])
    tables = files_of(Path(points)) if points else []
    job = "motion", info.content, tables, options
    with guard(*paths, inputs=[*info.files, *tables], job=job, overwrite=overwrite) as writing:
        footage = RegisteredVideo(reader, options.fps, show)
        window_px = options.window_px(info) / footage.shrink
        subjects = find_subjects(footage, asked, window_px, with_ball=bool(options.diameter))
        tracks, scales = [], []
        for subject in subjects:
            scale = _scale(footage, subject, subjects, options)
            if track := track_of(footage, subject, scale, options.readout):
                tracks.append(track)
                scales.append(scale)
                _check_gravity(footage, track, scale, options)
            else:
                refusals.append(
                    f"{points}: {subject.name} is not found in the frames beside its own; click "
                    "it where it is sharp and in plain view"
                )
        if not tracks:
            raise Blur3dError(_why_none(footage, refusals if asked else []))
        motion = VideoMotion(tracks, refusals, scales, footage)
        for draft, path in () if writing.done else zip(writing.drafts, paths, strict=True):
            motion.write(draft, path.name)
    return motion


def _scale(
    footage: RegisteredVideo, subject: Subject, subjects: Sequence[Subject], options: VideoOptions
) -> Scale:
    """By a diameter, each ball has its own, and all else that of the one that is seen longest."""
    if options.length:
        return Scale.of_length(footage, options.length, options.ends_px)
    if not options.diameter:
        return Scale(footage.shrink)
    balls = [each.thing for each in subjects if each.thing and each.thing.is_ball]
    if not balls:
        raise Blur3dError(
            f"no ball is found in {footage.info.path}, so --diameter gives no scale; give --length "
            "and --ends"
        )
    longest = max(balls, key=lambda ball: (ball is subject.thing, len(ball.streaks)))
    return Scale.of_ball(longest, options.diameter)


def _check_gravity(
    footage: RegisteredVideo, track: Track, scale: Scale, options: VideoOptions
) -> None:
    """Slow motion that states no rate would give speeds that are many times too low."""
    if track.flight and scale.is_metric and options.fps is None:
        fall, fps = float(np.linalg.norm(track.flight.gravity)), footage.info.fps
        if not 1 / _MOST_GRAVITY < fall / GRAVITY_M_S2 < _MOST_GRAVITY:
            raise Blur3dError(
                f"in {footage.info.path}, {track.name} falls at {figure(fall)} m/s², as if it were "
                f"filmed at {fps * (GRAVITY_M_S2 / fall) ** 0.5:.0f} frames a second; check the "
                f"metres, and give the true rate as --fps (--fps {fps:g} if it is no free fall)"
            )


def _why_none(footage: RegisteredVideo, refusals: Sequence[str]) -> str:
    if footage.shots[-1] > len(footage) / 3:
        return f"the camera of {footage.info.path} cannot be followed; film with more background"
    if refusals:
        return refusals[-1]
    return (
        f"no ball or other small, fast thing is found in {footage.info.path}; name what to follow "
        "with --points"
    )
