"""Intrinsics, from whichever tool's file."""

from blur3d.io.calibration.read import read_calibration
from blur3d.io.calibration.value import Calibration, Undecided, check_camera

__all__ = ["Calibration", "Undecided", "check_camera", "read_calibration"]
