"""The static field: a sparse voxel grid, its volume rendering and its optimiser, on the CPU."""
