"""Blur as a step of an MMSegmentation pipeline, which a config dict builds by this class's name.

>>> import numpy as np
>>> step = Blur(motion="car", p=1)  # dict(type="blur3d.augment.openmmlab.Blur", motion="car", p=1)
>>> results = {"img": np.zeros((48, 64, 3), np.uint8), "gt_seg_map": np.zeros((48, 64), np.uint8)}
>>> sorted(step(results))
['gt_seg_map', 'img']
"""

from typing import Any

from blur3d.augment.transform import Transform
from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera

_INSTANCES = {"gt_bboxes", "gt_masks", "gt_keypoints"}


class Blur:
    """Blurs `img`, and moves the maps in `seg_fields` with it.

    Args:
        transform: the name of a blur3d transform.
        depth_key: where the results hold a depth map in metres, if they do.
        camera: fx, fy, cx and cy of the image as it reaches this step.
        options: the transform's.
    """

    def __init__(
        self,
        transform: str = "MotionBlur",
        depth_key: str = "gt_depth_map",
        camera: tuple[float, float, float, float] | None = None,
        **options: Any,
    ) -> None:
        self.transform = Transform.from_dict({"type": transform, **options})
        self.depth_key, self.camera = depth_key, Camera(*camera) if camera else None

    def __repr__(self) -> str:
        return f"Blur({self.transform!r})"

    def __call__(self, results: dict[str, Any]) -> dict[str, Any]:
        draw, image = self.transform.draw(), results["img"]
        arguments = image, results.get(self.depth_key), self.camera, results.get("gt_seg_map")
        if self.transform.moves_labels and results.keys() & _INSTANCES:
            raise Blur3dError(
                "a rolling shutter would leave these instances behind; give the motion no readout"
            )
        results["img"], warp = self.transform.apply_and_warp(draw, *arguments)
        if warp:
            maps = {"gt_seg_map", self.depth_key, *results.get("seg_fields", ())}
            for key in maps & results.keys():
                results[key] = (warp.depth if key == self.depth_key else warp.mask)(results[key])
        return results
