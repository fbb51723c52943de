"""Labels that follow the picture without leaving the card."""

from types import ModuleType

import numpy as np
import torch
from torch import Tensor

from blur3d.synth.card import sent
from blur3d.synth.exposure import CameraExposure
from blur3d.synth.gpu.holes import dense_inverse
from blur3d.synth.traced import TracedWarp
from blur3d.values import Array


class CardWarp(TracedWarp):
    """A `Warp` whose results are tensors on the device of `image`."""

    def __init__(
        self, exposure: CameraExposure, image: Tensor, depth: Array | None, flow: Array | None
    ) -> None:
        self.size, self._exposure = (image.shape[-2], image.shape[-1]), exposure
        self._like, self._keep = image.new_empty(0), None
        self._flow = None if flow is None else sent(flow, image)
        self._depth = None
        if depth is not None:
            self._depth = 1 / dense_inverse(sent(depth, image)[None], *self.size)[0]

    @property
    def _library(self) -> ModuleType:
        return torch

    def _here(self, values: np.ndarray) -> Tensor:
        return sent(values, self._like)

    def _numbers(self, values: Array) -> Tensor:
        return sent(values, self._like).double()

    def _whole(self, values: Array) -> Tensor:
        return values.long()
