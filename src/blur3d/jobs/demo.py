"""The blur demo, on the one RGB-D photograph that scikit-image ships."""

from pathlib import Path

import numpy as np

from blur3d.extras import needs
from blur3d.geometry.camera import Camera
from blur3d.io.depth import DepthMap, write_depth
from blur3d.io.files import write_json
from blur3d.io.images import Picture, write_image
from blur3d.io.outputs import Folder, guard
from blur3d.jobs.preview import draw_preview
from blur3d.jobs.settings import Blurring
from blur3d.jobs.sources import Shot

with needs("preview"):
    from skimage.data import stereo_motorcycle

# Middlebury 2014's calibration at this size, as scikit-image documents it.
_CAMERA = Camera(994.978, 994.978, 311.193, 254.877)
_BASELINE_M = 0.193001
_DISPARITY_OFFSET_PX = 31.086

NAME = "motorcycle.png"
_FILES = r"motorcycle(\.png|_depth\.npy|_camera\.json)|comparison\.png"


def motorcycle() -> Shot:
    """Middlebury's motorcycle (Scharstein et al. 2014), with its depth in metres."""
    image, _, disparity = stereo_motorcycle()
    depth = np.nan_to_num(_CAMERA.fx * _BASELINE_M / (disparity + _DISPARITY_OFFSET_PX))
    return Shot(Picture(image), DepthMap(depth), _CAMERA, "Middlebury", keep=None, files=())


def run(output: Path, *, overwrite: bool = False) -> Path:
    """Writes the comparison, whose path it returns, and the inputs to try the command on."""
    with guard(Folder(output, _FILES), job="blur demo", overwrite=overwrite) as writing:
        if not writing.done:
            shot, (folder,) = motorcycle(), writing.drafts
            write_image(folder / NAME, shot.picture.pixels)
            assert shot.depth
            write_depth(folder / "motorcycle_depth.npy", shot.depth.values)
            write_json(folder / "motorcycle_camera.json", vars(shot.camera))
            draw_preview(folder / "comparison.png", shot, folder, NAME, Blurring(level="L2"))
    return output / "comparison.png"
