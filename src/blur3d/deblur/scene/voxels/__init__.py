"""Voxel grids, which scenes of formats 1 and 2 hold. They are read and drawn, and never fitted."""
