"""Blur as a step of an MMSegmentation config: `python with_mmsegmentation.py IMAGE LABELS`."""

import sys

import mmseg.datasets  # noqa: F401 (it registers the other steps)
from mmengine.dataset import Compose
from mmengine.registry import init_default_scope

train_pipeline = [
    {"type": "LoadImageFromFile"},
    {"type": "LoadAnnotations"},
    {"type": "blur3d.augment.openmmlab.Blur", "motion": "car", "p": 1},
    {"type": "RandomCrop", "crop_size": (256, 256)},
    {"type": "PackSegInputs"},
]

init_default_scope("mmseg")
files = {"img_path": sys.argv[1], "seg_map_path": sys.argv[2]}
sample = Compose(train_pipeline)(files | {"seg_fields": [], "reduce_zero_label": False})
print(tuple(sample["inputs"].shape), tuple(sample["data_samples"].gt_sem_seg.shape))
