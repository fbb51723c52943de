"""Cameras, poses and trajectories, in OpenCV axes: x right, y down, z forward."""
