"""Opening video files, with FFmpeg's failures told as one line."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer, OutputContainer
from av.format import Flags
from av.stream import Disposition, Stream

from blur3d.errors import Blur3dError

VIDEO_SUFFIXES = frozenset(
    {".3g2", ".3gp", ".asf", ".avi", ".dv", ".f4v", ".flv", ".m2t", ".m2ts", ".m4v", ".mkv", ".mov"}
    | {".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".vob", ".webm", ".wmv", ".y4m"}
)
MUXERS = {
    ".mp4": "mp4",
    ".mov": "mov",
    ".mkv": "matroska",
    ".m4v": "mp4",
    ".webm": "webm",
    ".avi": "avi",
}
MEND = "copy or export it again"
STILL = Disposition.attached_pic | Disposition.timed_thumbnails | Disposition.still_image

# Before PyAV 19, which dropped this option, a tag that is not UTF-8 stops a file from opening.
LENIENT: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__ < "19" else {}


@contextmanager
def opened(path: Path) -> Iterator[InputContainer]:
    """A file with video that can be decoded, on one thread."""
    try:
        if not path.stat().st_size:
            raise Blur3dError(f"{path} is truncated: it is empty; {MEND}")
        with path.open("rb") as file, av.open(file, "r", **LENIENT) as container:
            if not container.streams.video:
                raise Blur3dError(f"{path} is truncated or holds no video; {MEND}")
            moving = [s for s in container.streams.video if not s.disposition & STILL]
            if all(s.codec_context is None for s in moving or container.streams.video):
                raise Blur3dError(f"{path} is in a codec that FFmpeg cannot read; export as H.264")
            for stream in container.streams.video:
                if stream.codec_context is not None:
                    stream.codec_context.thread_count = 1
            yield container
    except av.FFmpegError as error:
        raise Blur3dError(f"{path} is truncated or no video ({error.strerror}); {MEND}") from None
    except OSError as error:
        raise Blur3dError(f"cannot read {path}: {error.strerror}") from None


@contextmanager
def created(
    path: Path, muxer: str, options: dict[str, str] | None = None, name: Path | None = None
) -> Iterator[OutputContainer]:
    """A new file, which errors call `name`. An MP4's index goes first, so that it streams."""
    options = dict(options or {})
    if muxer in ("mp4", "mov"):
        options["movflags"] = "+faststart" + options.get("movflags", "")
    if muxer in ("matroska", "webm"):
        options["fflags"] = "+bitexact"  # Its random identifiers would make each run's file differ.
    try:
        # An absolute path, so that FFmpeg takes no "name:" in it for a protocol.
        with av.open(str(path.absolute()), "w", muxer, container_options=options) as container:
            yield container
    except av.FFmpegError as error:
        raise Blur3dError(f"cannot write {name or path}: {error.strerror}") from None


def holds(muxer: str, stream: Stream) -> bool:
    """Whether a container takes a stream as it is. Only writing a header tells for certain."""
    try:
        with av.open(io.BytesIO(), "w", muxer) as trial:
            trial.add_stream_from_template(stream, opaque=True)
            trial.start_encoding()
    except (av.FFmpegError, ValueError):
        return False
    return True


def is_bare(container: InputContainer) -> bool:
    """Whether it is a codec's own stream, without timestamps."""
    return Flags.no_timestamps in Flags(container.format.flags)


def is_broadcast(container: InputContainer) -> bool:
    """Whether it is a stream without an index, whose clock starts anywhere."""
    return Flags.ts_discont in Flags(container.format.flags)
