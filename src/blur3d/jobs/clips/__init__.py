"""Adding blur to videos and folders of frames."""

from blur3d.jobs.clips.run import ClipReport, blur_video

__all__ = ["ClipReport", "blur_video"]
