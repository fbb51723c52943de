"""Motion blur from 3D geometry: add it to photographs, take it out of video."""

import os

import lazy_loader

# The names are in __init__.pyi, and load on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# ONNX Runtime reports to its maker unless this is set before it is first imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
