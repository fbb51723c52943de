"""Which frames all cameras share, and how fast they were recorded."""

import math
import re
from statistics import median_low

from blur3d.deblur.capture.clips import VideoClip
from blur3d.deblur.capture.rig import Rig, listing
from blur3d.errors import Blur3dError

ASSUMED_FPS = 30.0
_SAME_RATE = 0.005
"""Lets 29.97 stand beside 30."""


def select_frames(rig: Rig, frames: slice | str | None) -> range:
    """The wanted frames among those of the shortest clip. All clips start together."""
    lengths = [len(posed.clip) for posed in rig.cameras]
    shortest, longest = min(lengths), max(lengths)
    part = parse_frames(frames) if isinstance(frames, str) else frames or slice(None)
    if part.step is not None and part.step < 1:
        raise Blur3dError(f"--frames needs a step of 1 or more, not {part.step}")
    selected = range(shortest)[part]
    if not selected:
        raise Blur3dError(f"--frames selects none of the {shortest} frames; try 0:{shortest}")
    if selected != range(longest)[part]:
        short = rig.cameras[lengths.index(shortest)]
        if shortest < median_low(lengths) / 2 and frames is None:
            raise Blur3dError(
                f"{short.clip.path} has {shortest} frames where others have {longest}, so it looks "
                f"truncated; replace it, or pass --frames 0:{shortest}"
            )
        rig.notes.append(
            f"clips have {shortest} to {longest} frames; all are taken to start together, and are "
            f"cut to the length of {short.name}"
        )
    for posed in rig.cameras:
        if isinstance(posed.clip, VideoClip):
            rig.notes.extend(_video_notes(posed.name, posed.clip, selected))
    return selected


def parse_frames(text: str) -> slice:
    """START:STOP or START:STOP:STEP, as in Python.

    >>> parse_frames("10:50")
    slice(10, 50, None)
    """
    if not re.fullmatch(r"(-?\d+)?(:(-?\d+)?){1,2}", text.replace(" ", "")):
        raise Blur3dError(f"--frames is START:STOP or START:STOP:STEP, such as 10:50, not {text!r}")
    return slice(*(int(part) if part.strip() else None for part in text.split(":")))


def frame_rate(rig: Rig, stated: float | None) -> float:
    """The user's rate, else the videos', else the pose file's, else an assumed one."""
    if stated is not None:
        if not 0 < stated < math.inf:
            raise Blur3dError(f"--fps must be above 0, not {stated}")
        return stated
    videos = [posed.clip for posed in rig.cameras if isinstance(posed.clip, VideoClip)]
    if videos:
        usual = median_low(video.info.fps for video in videos)
        for video in videos:
            if abs(video.info.fps / usual - 1) > _SAME_RATE:
                raise Blur3dError(
                    f"{video.path} has {video.info.fps:.5g} frames a second where others have "
                    f"{usual:.5g}; convert it, or pass --fps if all were recorded at one rate"
                )
        return usual
    if rig.fps is None and len(rig.cameras[0].clip) > 1:
        rig.notes.append(
            f"the capture states no frame rate, so speeds assume {ASSUMED_FPS:g} frames a second; "
            "--fps sets it"
        )
    return rig.fps or ASSUMED_FPS


def _video_notes(name: str, clip: VideoClip, selected: range) -> list[str]:
    notes = []
    dropped = (gap + earlier for earlier, gap in enumerate(clip.info.gaps))
    if numbers := [str(frame) for frame in dropped if frame in selected]:
        notes.append(f"{name} dropped frame {listing(numbers)}; the frame before stands in")
    if clip.info.hdr:
        notes.append(f"{name} is HDR video but is read as sRGB; convert it to SDR for true colours")
    return notes
