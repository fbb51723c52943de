"""From tracks in 2D or 3D to speeds, their errors, flights, tables and overlays."""
