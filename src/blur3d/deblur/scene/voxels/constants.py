"""Numbers that define a voxel grid, for the kernel and its twin alike."""

STEP = 0.8
"""Cells between samples along a ray."""
EMPTY = -7.0
"""A sample of lower log-density is empty."""
NEARLY_OPAQUE = 2e-2
"""A ray stops at this transmittance."""
NEAREST, FARTHEST = 50.0, 1e-4
"""The disparities at which rays start and end."""
LOWEST, HIGHEST = (-12.0, 0.01, 0.01, 0.01), (8.0, 1.1, 1.1, 1.1)
"""Bounds of (log-density, R, G, B)."""
