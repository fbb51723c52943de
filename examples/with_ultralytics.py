"""Train YOLO with motion blur: `python with_ultralytics.py data.yaml [--depth]`.

With --depth, each images/…/a.jpg has its depth in metres as depth/…/a.jpg.npy.
"""

import sys
from pathlib import Path

import numpy as np
from ultralytics import YOLO
from ultralytics.models.yolo.detect import DetectionTrainer

from blur3d import MotionBlur
from blur3d.augment.albumentations import Blur
from blur3d.augment.ultralytics import blur_before_mosaic


def depth_of(image: Path) -> np.ndarray:
    return np.load(f"{image}.npy".replace("/images/", "/depth/"))


class Trainer(DetectionTrainer):
    """A mosaic has no one camera or depth, so each photograph is blurred as it is loaded."""

    def build_dataset(self, img_path, mode="train", batch=None):
        dataset = super().build_dataset(img_path, mode, batch)
        blur = MotionBlur(motion="drone")
        return blur_before_mosaic(dataset, blur, depth_of) if mode == "train" else dataset


if __name__ == "__main__":
    model, options = YOLO("yolo11n.yaml"), {"data": sys.argv[1], "epochs": 1, "imgsz": 160}
    if "--depth" in sys.argv:
        model.train(trainer=Trainer, **options)
    else:
        model.train(augmentations=[Blur(MotionBlur(streak=(3, 15)))], **options)
