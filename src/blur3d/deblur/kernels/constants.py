"""Numbers that define the field, for the kernels and their twins alike.

Numba's cache does not notice a change here: delete this folder's __pycache__ after one.
"""

STEP = 0.8
"""Cells between samples along a ray."""
EMPTY = -7.0
"""A sample of lower log-density is empty."""
OPAQUE = 2e-3
"""A ray stops at this transmittance."""
SEEN = 0.03
"""A cell counts as seen once a sample in it has this weight."""

LOWEST = (-12.0, 0.01, 0.01, 0.01)
HIGHEST = (8.0, 1.1, 1.1, 1.1)
"""Bounds of (log-density, R, G, B)."""
ROUNDING = (1.0, 0.02, 0.02, 0.02)
"""Differences below these are penalised by their square, larger ones by their size."""
MEMORY = 0.9
"""RMSprop's decay."""
TINY = 1e-7

DEGREE = 3
"""Of the polynomial that bends an object."""
POWERS = tuple(
    (i, j, k)
    for i in range(DEGREE + 1)
    for j in range(DEGREE + 1 - i)
    for k in range(DEGREE + 1 - i - j)
)
"""Its terms x^i y^j z^k, in the order in which they are stored."""
BENT_KNOTS = 6
"""Along a ray through a bent object."""
