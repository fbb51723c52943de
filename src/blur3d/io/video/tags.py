"""The tags and chapters that a result keeps."""

import re
from fractions import Fraction
from typing import Any

from av.container import InputContainer
from av.stream import Disposition, Stream

from blur3d.io.video.excerpt import Excerpt
from blur3d.io.video.location import is_location_tag, tells_location
from blur3d.io.video.probe import CAPTURE_RATE_TAG, VideoInfo

_KEPT = ("creation_time", "title", "artist", "copyright", "timecode", CAPTURE_RATE_TAG)
"""A list of what stays, because makers hide the location under many names."""
_QUICKTIME_LANGUAGES = {"deu": "ger", "ell": "gre", "fre": "fra", "isl": "ice", "nld": "dut"}
_QUICKTIME_LANGUAGES |= {"swe": "sve", "zho": "chi"}
"""Where a language has two codes, FFmpeg writes only one of them into a .mov."""
_OF_THE_OLD_FILE = re.compile(r".*(brands?|version|uid)|encoder|software|duration")
_NAMED_TAGS = 3


def kept_tags(info: VideoInfo, source: InputContainer, excerpt: Excerpt) -> dict[str, str]:
    """Slow motion has no timecode and no capture rate."""
    found = info.timeline.track.stream(source).metadata | source.metadata
    tags = _chosen(found, _KEPT)
    timecode = tags.pop("timecode", "")
    if excerpt.slow > 1:
        tags.pop(CAPTURE_RATE_TAG, None)
    elif timecode:
        rate, time_base = info.timeline.rate, info.timeline.time_base
        cut_s = max(excerpt.start_s - int(info.timeline.stamps[0]) * time_base, Fraction(0))
        tags["timecode"] = later_timecode(timecode, round(cut_s * rate), max(round(rate), 1))
    return tags


def later_timecode(timecode: str, frames: int, rate: int) -> str:
    """After a semicolon, NTSC's count skips the first frames of nine minutes in ten.

    >>> later_timecode("00:00:59:29", 1, 30), later_timecode("00:00:59;29", 1, 30)
    ('00:01:00:00', '00:01:00;02')
    """
    if not (frames and (found := re.fullmatch(r"(\d+):(\d+):(\d+)([:;])(\d+)", timecode))):
        return timecode
    minutes, skipped = 60 * int(found[1]) + int(found[2]), rate // 15 * (found[4] == ";")

    def count_at(minute: int) -> int:
        return 60 * rate * minute - skipped * (minute - minute // 10)

    count = count_at(minutes) + rate * int(found[3]) + int(found[5]) + frames
    while count >= count_at(minutes + 1) + skipped * bool((minutes + 1) % 10):
        minutes += 1
    seconds, frame = divmod(count - count_at(minutes), rate)
    return f"{minutes // 60 % 24:02}:{minutes % 60:02}:{seconds:02}{found[4]}{frame:02}"


def lost_tags(source: InputContainer) -> list[str]:
    owners = [source.metadata, *(stream.metadata for stream in source.streams)]
    owners += [chapter["metadata"] for chapter in source.chapters()]
    lost = ["the location"] * any(is_location_tag(*tag) for tags in owners for tag in tags.items())
    keys = (key.lower() for key, text in source.metadata.items() if not is_location_tag(key, text))
    words = (re.sub(r".*\.|\W", "", key) for key in keys if key not in _KEPT)
    if names := [word for word in dict.fromkeys(words) if not _OF_THE_OLD_FILE.fullmatch(word)]:
        lost.append(f"tags ({', '.join(names[:_NAMED_TAGS] + ['…'] * (len(names) > _NAMED_TAGS))})")
    return lost


def kept_chapters(source: InputContainer, excerpt: Excerpt) -> list[Any]:
    kept: list[Any] = []
    for chapter in source.chapters():
        tick_s = chapter["time_base"] or Fraction(1)
        if span := excerpt.span(chapter["start"] * tick_s, chapter["end"] * tick_s):
            start, end = (round(1000 * time) for time in span)
            title = _chosen(chapter["metadata"], ("title",))
            times = {"start": start, "end": end, "time_base": Fraction(1, 1000)}
            kept.append({"id": len(kept) + 1, "metadata": title, **times})
    return kept


def describe_like(stream: Stream, source: Stream) -> None:
    """Gives a stream its source's language, title and role, such as commentary."""
    tags = _chosen(source.metadata, ("language", "title", "name"))
    if "language" in tags and stream.container.format.name == "mov":
        tags["language"] = _QUICKTIME_LANGUAGES.get(tags["language"], tags["language"])
    name = tags.pop("name", None)  # An MP4 track's title.
    stream.metadata.update({"title": name, **tags} if name else tags)
    if not stream.disposition & Disposition.attached_pic:
        stream.disposition = source.disposition


def _chosen(tags: dict[str, str], names: tuple[str, ...]) -> dict[str, str]:
    return {k.lower(): v for k, v in tags.items() if k.lower() in names and not tells_location(v)}
