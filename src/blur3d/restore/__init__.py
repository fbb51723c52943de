"""Sharp video from one camera: a network, joined by fitted layers where the camera stands still."""

from blur3d.restore.read import Layers, read_layers
from blur3d.restore.report import FrameReport, Report
from blur3d.restore.run import restore

__all__ = ["FrameReport", "Layers", "Report", "read_layers", "restore"]
