"""Where depth comes from: files, a network or a flat ground."""

CHECKPOINT = "depth-anything/Depth-Anything-V2-Small-hf"
RANGE_M = (2.0, 100.0)
"""What a relative model's nearest and farthest pixels are taken to be."""
CAMERA_HEIGHT_M = 1.5
