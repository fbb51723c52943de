"""Sharp novel views and 3D motion from blurred multi-view video."""

import lazy_loader

from blur3d.extras import needs

# The names are in __init__.pyi, and load on first use.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = needs("deblur")(_load)
