"""Depth-consistent blur in an albumentations pipeline, after the crop and before normalising."""

import albumentations as A
import numpy as np

from blur3d import DepthBlur
from blur3d.augment.albumentations import Blur, with_camera
from blur3d.jobs.demo import motorcycle

augment = A.Compose(
    [A.RandomResizedCrop((256, 256)), A.HorizontalFlip(), Blur(DepthBlur(p=1)), A.Normalize()],
    additional_targets={"depth": "mask"},
)

shot = motorcycle()
labels = (shot.depth.values < 2.5).astype(np.uint8)
depth = with_camera(shot.depth.values, shot.camera)
out = augment(image=shot.picture.pixels, mask=labels, depth=depth)
print(out["image"].shape, out["mask"].shape)
