from .track import Track as Track
from .video.motion import VideoMotion as VideoMotion
from .video.options import VideoOptions as VideoOptions
from .video.run import measure_video as measure_video
