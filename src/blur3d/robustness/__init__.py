"""The experiments of the DMBA paper: how much does blur hurt a network, and what training helps?"""

import lazy_loader

from blur3d.extras import needs

# The names are in __init__.pyi, and load on first use.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = needs("experiments")(_load)
