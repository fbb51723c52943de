"""DeepLabV3+ and SegFormer, from their libraries."""

from abc import abstractmethod
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from jaxtyping import Float
from safetensors.torch import load
from torch import Tensor, nn
from torch.nn import functional

from blur3d.robustness.networks.base import Images, Net
from blur3d.robustness.settings import Network


class Segmenter(Net):
    """Images of any size to logits of that size."""

    multiple: int

    def forward(self, images: Images) -> Float[Tensor, "batch classes height width"]:
        height, width = images.shape[-2:]
        mean = images.new_tensor([0.485, 0.456, 0.406])[:, None, None]
        deviation = images.new_tensor([0.229, 0.224, 0.225])[:, None, None]
        padding = (0, -width % self.multiple, 0, -height % self.multiple)
        padded = functional.pad((images - mean) / deviation, padding, mode="replicate")
        logits = self.logits(padded.contiguous(memory_format=torch.channels_last))
        logits = functional.interpolate(logits, padded.shape[-2:], mode="bilinear")
        return logits[..., :height, :width]

    @abstractmethod
    def logits(self, images: Tensor) -> Float[Tensor, "batch classes rows columns"]: ...


class DeepLab(Segmenter):
    """DeepLabV3+ at output stride 16."""

    multiple = 16

    def __init__(self, network: Network, classes: int) -> None:
        from segmentation_models_pytorch import DeepLabV3Plus

        super().__init__()
        self.net = DeepLabV3Plus(
            f"tu-{network.backbone}",
            encoder_depth=network.stages,
            encoder_weights=network.pretrained or None,
            decoder_channels=network.width,
            decoder_atrous_rates=network.rates,
            decoder_aspp_separable=False,
            decoder_aspp_dropout=0.1,
            classes=classes,
            upsampling=1,
        )
        self.net.decoder.up.align_corners = False  # As all our resizing: no shift at the borders.

    def logits(self, images: Tensor) -> Tensor:
        return self.net(images)

    def backbone_parameters(self) -> Iterator[nn.Parameter]:
        return self.net.encoder.parameters()


class SegFormer(Segmenter):
    """SegFormer on a MiT encoder. Without weights or `config`, the encoder is MiT-B0."""

    multiple = 32

    def __init__(self, network: Network, classes: int, config: dict[str, Any] | None) -> None:
        from transformers import (
            SegformerConfig,
            SegformerForSemanticSegmentation,
            SegformerModel,
            logging,
        )

        super().__init__()
        logging.disable_progress_bar()
        encoder = _whole(SegformerModel, network.backbone) if network.pretrained else None
        settings = encoder.config if encoder else SegformerConfig(**config or {})
        settings.num_labels = classes
        self.net = SegformerForSemanticSegmentation(settings)
        if encoder:
            self.net.segformer.load_state_dict(encoder.state_dict())
        self.config = {key: getattr(settings, key) for key in _SEGFORMER_SHAPE}

    def logits(self, images: Tensor) -> Tensor:
        return self.net(pixel_values=images).logits

    def backbone_parameters(self) -> Iterator[nn.Parameter]:
        return self.net.segformer.parameters()

    def weights(self) -> dict[str, Tensor]:
        """Under the hub's names: transformers renames its modules, but keeps reading those."""
        with TemporaryDirectory() as folder:
            self.net.save_pretrained(folder)
            return load(Path(folder, "model.safetensors").read_bytes())

    def restore(self, weights: dict[str, Tensor]) -> None:
        stored = _whole(type(self.net), None, config=self.net.config, state_dict=weights)
        self.net.load_state_dict(stored.state_dict())


def _whole(kind: Any, source: str | None, **options: Any) -> Any:
    """`from_pretrained`, which by itself leaves the weights that it does not find random."""
    model, report = kind.from_pretrained(source, output_loading_info=True, **options)
    if report["missing_keys"]:
        raise RuntimeError(f"it lacks weights, such as {min(report['missing_keys'])}")
    return model


_SEGFORMER_SHAPE = (
    *("num_encoder_blocks", "depths", "sr_ratios", "hidden_sizes", "patch_sizes", "strides"),
    *("num_attention_heads", "mlp_ratios", "decoder_hidden_size", "drop_path_rate"),
)
