"""Scores against a truth folder. Nothing that the fit imports may import this."""

from blur3d.deblur.scoring.images import REGIONS, RegionScore, psnr, score_images
from blur3d.deblur.scoring.lpips import LpipsUnavailable, load_lpips
from blur3d.deblur.scoring.motion import MotionScore, ScoredPath, score_motion
from blur3d.deblur.scoring.truth import Truth, read_truth

__all__ = [
    "REGIONS",
    "LpipsUnavailable",
    "MotionScore",
    "RegionScore",
    "ScoredPath",
    "Truth",
    "load_lpips",
    "psnr",
    "read_truth",
    "score_images",
    "score_motion",
]
