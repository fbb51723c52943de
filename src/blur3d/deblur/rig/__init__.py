"""Finding and checking poses, lenses and clocks, and what flies."""

import lazy_loader

from blur3d.extras import needs

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = needs("deblur")(_load)
