"""The one rasteriser of splats, with its back ends, and the photometric loss."""
