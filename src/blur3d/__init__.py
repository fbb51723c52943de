"""Motion blur from 3D geometry: add it to photographs, take it out of video."""

import lazy_loader

# The names are in __init__.pyi, and load on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
