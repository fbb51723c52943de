"""A drone's blur in albumentations, before normalising. The labels follow its rolling shutter."""

import albumentations as A
import numpy as np

from blur3d import MotionBlur
from blur3d.augment.albumentations import Blur, with_camera
from blur3d.jobs.demo import motorcycle

augment = A.Compose(
    [
        A.RandomResizedCrop((256, 256)),
        A.HorizontalFlip(),
        Blur(MotionBlur(motion="drone", p=1)),
        A.Normalize(),
    ],
    A.BboxParams("pascal_voc"),
    additional_targets={"depth": "mask"},
)

shot = motorcycle()
labels = (shot.depth.values < 2.5).astype(np.uint8)
depth = with_camera(shot.depth.values, shot.camera)  # Only for the parallax; it may be left out.
out = augment(image=shot.picture.pixels, mask=labels, bboxes=[[120, 80, 690, 450, 0]], depth=depth)
print(out["image"].shape, out["mask"].shape)
