"""Scores against a truth folder. Nothing that the fit imports may import this."""

from blur3d.deblur.metrics.images import REGIONS, RegionScore, psnr, score_images
from blur3d.deblur.metrics.lpips import LpipsUnavailable, load_lpips
from blur3d.deblur.metrics.motion import MotionScore, Track, score_motion
from blur3d.deblur.metrics.truth import Truth, read_truth

__all__ = [
    "REGIONS",
    "LpipsUnavailable",
    "MotionScore",
    "RegionScore",
    "Track",
    "Truth",
    "load_lpips",
    "psnr",
    "read_truth",
    "score_images",
    "score_motion",
]
