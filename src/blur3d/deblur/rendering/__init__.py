"""Drawing: `rasterize` for the splats of what moves, and `voxels` for the static field."""
