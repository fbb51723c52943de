"""The blur demo, on the one RGB-D photograph that scikit-image ships."""

from pathlib import Path

import numpy as np
from skimage.data import stereo_motorcycle

from blur3d.geometry.camera import Camera
from blur3d.io.depth import DepthMap, write_depth
from blur3d.io.files import write_json
from blur3d.io.images import Picture, write_image
from blur3d.jobs.preview import draw_preview
from blur3d.jobs.settings import Blurring
from blur3d.jobs.sources import Shot

# Middlebury 2014's calibration at this size, as scikit-image documents it.
_CAMERA = Camera(994.978, 994.978, 311.193, 254.877)
_BASELINE_M = 0.193001
_DISPARITY_OFFSET_PX = 31.086

NAME = "motorcycle.png"


def motorcycle() -> Shot:
    """Middlebury's motorcycle (Scharstein et al. 2014), with its depth in metres."""
    image, _, disparity = stereo_motorcycle()
    depth = np.nan_to_num(_CAMERA.fx * _BASELINE_M / (disparity + _DISPARITY_OFFSET_PX))
    return Shot(Picture(image), DepthMap(depth), _CAMERA, "Middlebury", keep=None, files=())


def run(output: Path) -> Path:
    """Writes the comparison, whose path it returns, and the inputs to try the command on."""
    shot = motorcycle()
    write_image(output / NAME, shot.picture.pixels)
    write_depth(output / "motorcycle_depth.npy", shot.depth.values)
    write_json(output / "motorcycle_camera.json", vars(shot.camera))
    draw_preview(output / "comparison.png", shot, NAME, Blurring())
    return output / "comparison.png"
