"""Depth-consistent blur in a torchvision v2 pipeline, after the crop and before normalising."""

import torch
from torchvision import tv_tensors
from torchvision.transforms import v2

from blur3d import DepthBlur
from blur3d.augment.torchvision import Blur, Depth
from blur3d.jobs.demo import motorcycle

augment = v2.Compose(
    [
        v2.RandomResizedCrop(256),
        v2.RandomHorizontalFlip(),
        Blur(DepthBlur(p=1)),
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    ]
)

shot = motorcycle()
image = tv_tensors.Image(torch.tensor(shot.picture.pixels).permute(2, 0, 1))
labels = tv_tensors.Mask(shot.depth.values < 2.5, dtype=torch.uint8)
image, labels, depth = augment(image, labels, Depth(shot.depth.values, shot.camera))
print(tuple(image.shape), tuple(labels.shape), depth.camera)
