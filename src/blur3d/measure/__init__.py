"""From tracks in 2D or 3D to speeds, their errors, flights, tables and overlays."""

import lazy_loader

# The names are in __init__.pyi, and load on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
