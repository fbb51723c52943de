"""A checkpoint as a function from an image to labels or depth."""

from pathlib import Path

import torch
from torch.nn import functional

from blur3d.devices import choose_device
from blur3d.robustness.checkpoint import Checkpoint
from blur3d.robustness.datasets.base import Depth, Labels, Rgb
from blur3d.robustness.resizing import resized, scaled_size
from blur3d.robustness.training.examples import as_tensor


class Predictor:
    """The model that `blur3d train` left in a file or folder."""

    def __init__(self, path: Path | str, device: str | None = None) -> None:
        checkpoint = Checkpoint.open(path)
        self.path, self.network = checkpoint.path, checkpoint.network
        self.classes = checkpoint.classes
        self.device = choose_device(device)
        self.net = checkpoint.net().to(self.device).eval()

    @torch.inference_mode()
    def __call__(self, image: Rgb) -> Labels | Depth:
        """Labels at the image's size; or depth, in no fixed unit, at the network's."""
        if self.network.task == "depth":
            return (1 / self._run(image, *self.network.size[::-1])[0, 0]).cpu().numpy()
        logits = self._run(image, *scaled_size(image, self.network.scale))
        logits = functional.interpolate(logits, image.shape[:2], mode="bilinear")
        return logits[0].max(dim=0).indices.byte().cpu().numpy()

    def _run(self, image: Rgb, width: int, height: int) -> torch.Tensor:
        return self.net(as_tensor(resized(image, width, height)[None]).to(self.device))
