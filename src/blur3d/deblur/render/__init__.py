"""Sparse voxel radiance fields: their storage, volume rendering and gradient descent."""
