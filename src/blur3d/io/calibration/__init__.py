"""Intrinsics, from whichever tool's file."""

from blur3d.io.calibration.read import read_calibration
from blur3d.io.calibration.value import Calibration, Undecided, check_camera, check_lens

__all__ = ["Calibration", "Undecided", "check_camera", "check_lens", "read_calibration"]
