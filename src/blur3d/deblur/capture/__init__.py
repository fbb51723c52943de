"""Posed cameras on one clock, read from the layouts that people keep them in."""

from blur3d.deblur.capture.load import load_capture
from blur3d.deblur.capture.views import Capture, View

__all__ = ["Capture", "View", "load_capture"]
