"""What training and checkpoints need of a network."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

from jaxtyping import Float
from torch import Tensor, nn

Images = Float[Tensor, "batch 3 height width"]
"""RGB in 0..1."""


class Net(nn.Module, ABC):
    config: dict[str, Any] | None = None
    """What, beside the `Network`, rebuilds it without a download."""

    @abstractmethod
    def backbone_parameters(self) -> Iterator[nn.Parameter]:
        """Those that start from published weights, and have their own learning rate."""

    def weights(self) -> dict[str, Tensor]:
        """As a checkpoint stores them."""
        return self.state_dict()

    def restore(self, weights: dict[str, Tensor]) -> None:
        self.load_state_dict(weights)
