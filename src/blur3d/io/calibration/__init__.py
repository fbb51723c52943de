"""Calibration files: one camera's intrinsics from any tool's, and a module for each rig format."""

from blur3d.io.calibration.read import read_calibration
from blur3d.io.calibration.value import Calibration, Undecided, check_camera, check_lens

__all__ = ["Calibration", "Undecided", "check_camera", "check_lens", "read_calibration"]
