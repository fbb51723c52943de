"""Numbers that define the static field, for the kernels and their twins alike.

Numba's cache does not notice a change here: delete this folder's __pycache__ after one.
"""

STEP = 0.8
"""Cells between samples along a ray."""
EMPTY = -7.0
"""A sample of lower log-density is empty."""
OPAQUE, NEARLY_OPAQUE = 2e-3, 2e-2
"""A ray stops at this transmittance: in the fit, and in a picture."""
SEEN = 0.03
"""A cell counts as seen once a sample in it has this weight."""
NEAREST, FARTHEST = 50.0, 1e-4
"""The disparities at which rays start and end."""
TOE = 3e-3
"""Colours are compared as tones: the square root of this plus the light."""

LOWEST = (-12.0, 0.01, 0.01, 0.01)
HIGHEST = (8.0, 1.1, 1.1, 1.1)
"""Bounds of (log-density, R, G, B)."""
ROUNDING = (1.0, 0.02, 0.02, 0.02)
"""Differences below these are penalised by their square, larger ones by their size."""
MEMORY = 0.9
"""RMSprop's decay."""
TINY = 1e-7
