"""Telling videos and folders of frames from other files."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import av

from blur3d.io.images import IMAGE_SUFFIXES
from blur3d.io.tree import mirror, walk
from blur3d.io.video.container import LENIENT, VIDEO_SUFFIXES
from blur3d.io.video.folder import frame_files

_FORMATS = (
    "apng,asf,av1,avi,cine,dhav,dirac,dnxhd,dv,flv,gif,gxf,h261,h263,h264,hevc,ivf,jpeg_pipe,m4v,"
    "matroska,mjpeg,mlv,mov,mpeg,mpegts,mpegvideo,mpjpeg,mxf,nsv,nut,obu,ogg,rm,ser,swf,vc1,vvc,"
    "wtv,yuv4mpegpipe"
)
"""FFmpeg's readers of recordings. Others would show a text as a film, or follow a playlist."""
_NEVER = (IMAGE_SUFFIXES - {".gif"}) | {".insp", ".mpo", ".thm"}
"""Photographs, some of which hold several pictures."""


def is_video(file: Path) -> bool:
    """Whether it is named as a video, even if damaged, or else holds moving pictures."""
    suffix = file.suffix.lower()
    if suffix in VIDEO_SUFFIXES | _NEVER or not file.is_file():
        return suffix in VIDEO_SUFFIXES
    options = {"format_whitelist": _FORMATS}
    try:
        with file.open("rb") as data, av.open(data, "r", None, None, options, **LENIENT) as found:
            streams = found.streams.video
            packets = (p.stream_index for p in found.demux(streams) if p.size) if streams else ()
            first = list(islice(packets, len(streams) + 1))
            return len(set(first)) < len(first)
    except (av.FFmpegError, OSError):
        return False


def is_frame_folder(path: Path) -> bool:
    """Whether it is a folder with pictures, and with no videos at any depth but our outputs."""
    if not (path.is_dir() and frame_files(path)):
        return False
    return not any(is_video(path / name) for name in walk(path))


def own_names(names: Sequence[str]) -> dict[str, str]:
    """What each video's results are named after: its path, less its ending unless two share that.

    >>> own_names(["a.mts", "a.mp4", "b/c.mov"])
    {'a.mts': 'a.mts', 'a.mp4': 'a.mp4', 'b/c.mov': 'b/c'}
    """
    stems = {name: Path(name).with_suffix("").as_posix() for name in names}
    counts = Counter(stems.values())
    return {name: name if counts[stem] > 1 else stem for name, stem in stems.items()}


def find_videos(source: Path, output: Path) -> list[str]:
    """The relative paths of the videos in a tree, for a job that mirrors it into `output`."""
    videos = {name for name in walk(source, output, outputs=True) if is_video(source / name)}
    suffixes = {Path(name).suffix.lower() for name in videos}
    return [name for name in mirror(source, output, suffixes) if name in videos]
