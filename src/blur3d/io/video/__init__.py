"""Videos and folders of frames, read and written one frame at a time."""

from blur3d.io.video.container import VIDEO_SUFFIXES
from blur3d.io.video.contents import left_out
from blur3d.io.video.encoders import check_writable, result_suffix
from blur3d.io.video.excerpt import parse_frames
from blur3d.io.video.find import find_videos, is_frame_folder, is_video, own_names
from blur3d.io.video.join import copy_video, join_parts
from blur3d.io.video.probe import VideoInfo, probe_video
from blur3d.io.video.read import Frame, StoredFrame, read_stored, read_video
from blur3d.io.video.stretches import ClipWriter
from blur3d.io.video.write import write_part, write_video

__all__ = [
    "VIDEO_SUFFIXES",
    "ClipWriter",
    "Frame",
    "StoredFrame",
    "VideoInfo",
    "check_writable",
    "copy_video",
    "find_videos",
    "is_frame_folder",
    "is_video",
    "join_parts",
    "left_out",
    "own_names",
    "parse_frames",
    "probe_video",
    "read_stored",
    "read_video",
    "result_suffix",
    "write_part",
    "write_video",
]
