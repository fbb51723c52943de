"""Which codec keeps a source's size, depth and quality in a given container."""

from dataclasses import dataclass, replace
from pathlib import Path

import av

from blur3d.errors import Blur3dError
from blur3d.io.video.container import MUXERS
from blur3d.io.video.probe import VideoInfo


@dataclass(frozen=True)
class Encoder:
    """None reorders frames, so parts join at any timestamps."""

    name: str
    options: dict[str, str]
    muxers: tuple[str, ...] = ("mp4", "mov", "matroska", "avi")
    any_size: bool = False
    """Whether it takes an odd side with halved chroma."""


_X264 = {"preset": "veryfast", "bf": "0", "x264-params": "stitchable=1"}
_X265 = "log-level=none:bframes=0:open-gop=0:pools=none:frame-threads=1:info=0"
_VP9 = {"b": "0", "cpu-used": "5", "lag-in-frames": "0", "g": "120"}
_VP9_MUXERS = ("mp4", "matroska", "webm", "avi")

# A rate factor spends less on each frame of a fast video, hence the cap.
_FAITHFUL = {"crf": "6", "qmax": "10", "tune": "psnr"}

_H264 = Encoder("libx264", _X264 | _FAITHFUL)
_HEVC = Encoder("libx265", {"preset": "superfast", "x265-params": _X265} | _FAITHFUL)
_LOSSY_VP9 = Encoder("libvpx-vp9", _VP9 | {"crf": "2"}, _VP9_MUXERS, any_size=True)
_LOSSLESS = (
    Encoder("libx264", _X264 | {"qp": "0"}),
    Encoder("libx264rgb", _X264 | {"qp": "0"}),
    Encoder("ffv1", {"level": "3", "g": "1"}, ("mp4", "matroska", "avi"), any_size=True),
    Encoder("libvpx-vp9", _VP9 | {"lossless": "1"}, _VP9_MUXERS, any_size=True),
)


def as_written(info: VideoInfo, suffix: str) -> VideoInfo:
    """Few players take RGB, so only in Matroska does a folder of frames stay as it is."""
    if not info.pictures or suffix.lower() == ".mkv":
        return info
    return replace(info, coding=info.coding.for_players(), lossless=False)


def encoder_for(info: VideoInfo, suffix: str) -> Encoder | None:
    """The most widely played codec that serves, if the container can hold the video at all."""
    info = as_written(info, suffix)
    muxer, coding = MUXERS.get(suffix.lower()), info.coding
    # Matroska counts in milliseconds.
    if muxer in ("matroska", "webm") and info.timeline.rate > 1000:
        return None
    # AVI has no timestamps, rotation or colour tags, so it can only hold what came from one.
    if muxer == "avi" and info.path.suffix.lower() != ".avi":
        return None
    width, height = info.display.stored_size
    odd = (coding.chroma != "444" and width % 2) or (coding.chroma == "420" and height % 2)
    # Devices play 10 bits as HEVC, and not as H.264. x265 overruns frames under its block size.
    lossy = (_HEVC, _H264) if coding.bit_depth > 8 and min(width, height) >= 64 else (_H264,)
    # Grey H.264 comes back from decoders as colour.
    lossless = _LOSSLESS[2:] if coding.model == "gray" else _LOSSLESS
    for encoder in lossless if info.lossless else (*lossy, _LOSSY_VP9, *lossless):
        formats = {layout.name for layout in av.Codec(encoder.name, "w").video_formats or ()}
        if (
            muxer in encoder.muxers
            and input_format(encoder, info) in formats
            and (encoder.any_size or not odd)
        ):
            return encoder
    return None


def input_format(encoder: Encoder, info: VideoInfo) -> str:
    """Two encoders take 8-bit RGB only interleaved."""
    packed = info.coding.pixel_format == "gbrp" and encoder.name in ("libx264rgb", "ffv1")
    return "bgr0" if packed else info.coding.pixel_format


def result_suffix(info: VideoInfo) -> str:
    """The source's own suffix if its result can be written so, else .mp4."""
    suffixes = (".mp4", ".mkv") if info.pictures else (info.path.suffix, ".mp4", ".mkv")
    return next((suffix for suffix in suffixes if encoder_for(info, suffix)), ".mp4")


def check_writable(info: VideoInfo, output: Path) -> Encoder:
    """Refuses, before any work, a result that could not be written under this name."""
    if not info.timeline.timed:
        raise Blur3dError(
            f"{info.path} is a bare stream that states no frame rate; give it with --fps"
        )
    if encoder := encoder_for(info, output.suffix):
        return encoder
    raise Blur3dError(f"cannot write {info.path} as {output}; end its name with .mp4 or .mkv")
