"""Depth from a single image, with Depth Anything V2 through transformers."""

import threading
from functools import cache
from typing import Any

import cv2
import numpy as np
from jaxtyping import Float32

from blur3d.depth import CHECKPOINT, RANGE_M
from blur3d.errors import Blur3dError
from blur3d.io.images import to_rgb8

_ONE_AT_A_TIME = threading.Lock()  # The network uses all cores itself.
_MAX_ASPECT = 4  # The model enlarges the shorter side, so a sliver would exhaust memory.


class DepthEstimator:
    """A Depth Anything checkpoint, on the GPU if there is one.

    A metric checkpoint gives metres. A relative one gives inverse depth up to a scale and a
    shift, and its range is mapped linearly to 1/`far` .. 1/`near`.

    Args:
        checkpoint: a name on the Hugging Face hub, or a folder.
    """

    def __init__(
        self, checkpoint: str = CHECKPOINT, near: float = RANGE_M[0], far: float = RANGE_M[1]
    ) -> None:
        if not 0 < near < far:
            raise Blur3dError(f"the depth range needs 0 < near < far, not {near} and {far}")
        self.near, self.far = near, far
        with _ONE_AT_A_TIME:
            self._processor, self._network = _load(str(checkpoint))

    @property
    def metric(self) -> bool:
        return self._network.config.depth_estimation_type == "metric"

    def __call__(self, image: np.ndarray) -> Float32[np.ndarray, "height width"]:
        """The z-depth of each pixel of an H×W or H×W×C image."""
        import torch

        height, width = image.shape[:2]
        shortest = max(max(height, width) // _MAX_ASPECT, 4)
        rgb = cv2.resize(to_rgb8(image), (max(width, shortest), max(height, shortest)))
        batch = self._processor(rgb, return_tensors="pt", input_data_format="channels_last")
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


@cache
def _load(checkpoint: str) -> tuple[Any, Any]:
    import torch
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
    return processor, network.to("cuda" if torch.cuda.is_available() else "cpu").eval()
