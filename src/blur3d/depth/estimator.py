"""Depth from a single image, with Depth Anything V2 through transformers."""

import threading
from functools import cache
from typing import Any, Literal

import cv2
import numpy as np
from jaxtyping import Float32

from blur3d.depth import CHECKPOINT, RANGE_M
from blur3d.errors import Blur3dError
from blur3d.extras import needs
from blur3d.io.images import to_rgb8

_ONE_AT_A_TIME = threading.Lock()  # The network uses all cores itself.
_MAX_ASPECT = 4  # The model enlarges the shorter side, so a sliver would exhaust memory.


class DepthEstimator:
    """A Depth Anything checkpoint.

    A metric checkpoint gives metres. A relative one gives inverse depth up to a scale and a
    shift, and its range is mapped linearly to 1/`far` .. 1/`near`.

    Args:
        checkpoint: a name on the Hugging Face hub, or a folder.
        device: PyTorch's name for it. By default the GPU, if there is one.
        scaling: give the image's short side the model's size, as its authors do, or the side that
            needs the least scaling, as transformers does.
    """

    def __init__(
        self,
        checkpoint: str = CHECKPOINT,
        near: float = RANGE_M[0],
        far: float = RANGE_M[1],
        *,
        device: str | None = None,
        scaling: Literal["short-side", "least"] = "short-side",
    ) -> None:
        if not 0 < near < far:
            raise Blur3dError(f"the depth range needs 0 < near < far, not {near} and {far}")
        self.near, self.far, self.scaling = near, far, scaling
        with _ONE_AT_A_TIME:
            self._processor, self._network = _load(str(checkpoint), device and str(device))

    @property
    def metric(self) -> bool:
        return self._network.config.depth_estimation_type == "metric"

    def __call__(self, image: np.ndarray) -> Float32[np.ndarray, "height width"]:
        """The z-depth of each pixel of an H×W or H×W×C image."""
        import torch

        height, width = image.shape[:2]
        shortest = max(max(height, width) // _MAX_ASPECT, 4)
        rgb = cv2.resize(to_rgb8(image), (max(width, shortest), max(height, shortest)))
        batch = self._processor(
            rgb, return_tensors="pt", input_data_format="channels_last", **self._sizing(rgb)
        )
        with _ONE_AT_A_TIME, torch.inference_mode():
            output = self._network(batch["pixel_values"].to(self._network.device))
        predicted = output.predicted_depth[0].cpu().numpy()
        if self.metric:
            inverse = 1 / predicted.clip(min=1e-3)
        else:  # A constant map says nothing about distance, and gets the near one.
            span = np.ptp(predicted)
            nearness = (predicted - predicted.min()) / span if span else np.ones_like(predicted)
            inverse = 1 / self.far + nearness * (1 / self.near - 1 / self.far)
        return 1 / cv2.resize(inverse, (width, height), interpolation=cv2.INTER_LINEAR)

    def _sizing(self, image: np.ndarray) -> dict[str, Any]:
        """The processor rounds both sides to whole patches."""
        if self.scaling == "least":
            return {}
        factor = self._processor.size["height"] / min(image.shape[:2])
        height, width = (round(side * factor) for side in image.shape[:2])
        return {"size": {"height": height, "width": width}, "keep_aspect_ratio": False}


def fills_default_range(depth: np.ndarray) -> bool:
    """Whether a stored map looks like a relative model's, whose metres nobody gave."""
    near, far = RANGE_M
    return bool(near <= depth.min() < 1.1 * near and far / 4 < depth.max() <= far)


@cache
def _load(checkpoint: str, device: str | None) -> tuple[Any, Any]:
    with needs("depth"):
        import torch
        import torchvision  # noqa: F401  (the image processor's)
        import transformers

    transformers.logging.disable_progress_bar()
    try:
        config = transformers.AutoConfig.from_pretrained(checkpoint, trust_remote_code=False)
        if config.model_type != "depth_anything":
            raise ValueError(f"it is a {config.model_type} model, not Depth Anything")
        processor = transformers.AutoImageProcessor.from_pretrained(checkpoint)
        network, report = transformers.AutoModelForDepthEstimation.from_pretrained(
            checkpoint, dtype=torch.float32, output_loading_info=True
        )
        if report["missing_keys"]:
            raise ValueError(f"it lacks weights, such as {min(report['missing_keys'])}")
    except Exception as error:  # The hub, its HTTP client and safetensors share no base class.
        cause = str(error).strip().partition("\n")[0].partition(". ")[0][:160]
        raise Blur3dError(
            f"cannot load the depth model {checkpoint} ({cause}); give a downloaded copy with "
            "--depth-model FOLDER, or use --depth FILE, --depth FOLDER or --depth ground"
        ) from error
    return processor, network.to(device or ("cuda" if torch.cuda.is_available() else "cpu")).eval()
