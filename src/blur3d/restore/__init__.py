"""Sharp video from one fixed camera: a moving layer over a plate, fitted through the blur."""

from blur3d.restore.layers import Layers, read_layers
from blur3d.restore.run import Report, restore

__all__ = ["Layers", "Report", "read_layers", "restore"]
