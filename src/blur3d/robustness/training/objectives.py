"""A network with its loss: a module from a batch to one number."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from blur3d.robustness.datasets.base import IGNORE
from blur3d.robustness.networks.base import Net
from blur3d.robustness.networks.monodepth import MonoDepth
from blur3d.robustness.training.alignment import aligned_loss
from blur3d.robustness.training.photometric import photometric_loss, pose_matrix

_RAREST = 1e-3  # Rarer classes weigh no more than one of this frequency.


class SegmentationLoss(nn.Module):
    """Cross-entropy, each class weighted by its frequency to the power of −`balance`."""

    weights: Tensor

    def __init__(self, net: Net, class_pixels: np.ndarray, balance: float) -> None:
        super().__init__()
        self.net = net
        weights = np.maximum(class_pixels / class_pixels.sum(), _RAREST) ** -balance
        self.register_buffer("weights", torch.tensor(weights, dtype=torch.float32))

    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        logits, labels = self.net(batch["input"]).float(), batch["labels"].long()
        total = functional.cross_entropy(
            logits, labels, self.weights, ignore_index=IGNORE, reduction="sum"
        )
        # PyTorch's own mean is NaN for a batch without a labelled pixel.
        return total / self.weights[labels[labels != IGNORE]].sum().clamp(min=1)


class DepthLoss(nn.Module):
    """The depth network gets `input`, which may be blurred. All else sees sharp frames."""

    def __init__(self, net: MonoDepth, align: bool = False) -> None:
        super().__init__()
        self.net = net
        self.loss = aligned_loss if align else photometric_loss

    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        disparities = self.net.depth(batch["input"])
        before, middle, after = batch["jittered"].unbind(dim=1)
        motions = self.net.pose(torch.cat([before, middle]), torch.cat([middle, after]))
        with torch.autocast(motions.device.type, enabled=False):
            arriving, leaving = motions.chunk(2)
            poses = [pose_matrix(arriving, inverse=True), pose_matrix(leaving)]
            before, middle, after = batch["frames"].unbind(dim=1)
            return self.loss(disparities, middle, [before, after], poses, batch["intrinsics"])
