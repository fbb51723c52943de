"""How much does blur hurt a network, and what training helps?"""

import lazy_loader

from blur3d.extras import needs

# The names are in __init__.pyi, and load on first use.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    with needs(
        "tolerance" if name in ("Answer", "Tolerance", "measure_tolerance") else "experiments"
    ):
        return _load(name)
