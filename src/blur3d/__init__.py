"""Motion blur from 3D geometry."""
