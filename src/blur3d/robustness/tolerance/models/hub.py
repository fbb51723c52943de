"""Models of transformers and timm, from the hub or a folder."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from inspect import signature
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image

from blur3d.devices import choose_device
from blur3d.errors import Blur3dError
from blur3d.robustness.datasets.base import Rgb
from blur3d.robustness.tolerance.models.base import LEAST_SCORE, Model, foreign
from blur3d.robustness.tolerance.outputs import Size
from blur3d.robustness.tolerance.settings import TaskName

_HEADS: dict[str, TaskName] = {
    "ObjectDetection": "detection",
    "ImageClassification": "classification",
    "SemanticSegmentation": "segmentation",
    "UniversalSegmentation": "segmentation",
    "DepthEstimation": "depth",
}


def load(source: str, device_name: str | None) -> Model:
    device = choose_device(device_name)
    config, processor, head = _described(source)
    if getattr(config, "quantization_config", None):  # Their loaders fetch kernels.
        raise Blur3dError(f"{source} is quantised; name a function that runs it, as FILE.py:NAME")
    # timm saves this, and transformers would pass it twice.
    (getattr(config, "model_args", None) or {}).pop("num_classes", None)
    with _loading(source):
        # A config can name a kernel on the hub as its attention, and that is code too.
        network, report = getattr(transformers, f"AutoModelFor{head}").from_pretrained(
            source,
            config=config,
            trust_remote_code=False,
            use_kernels=False,
            attn_implementation=None,
            dtype=torch.float32,
            output_loading_info=True,
        )
    if missing := report["missing_keys"]:
        raise Blur3dError(f"{source} lacks weights, such as {min(missing)}; give a trained model")
    digest = hashlib.sha256(f"{config.to_json_string()}{processor.to_json_string()}".encode())
    for tensor in network.state_dict().values():
        digest.update(tensor.contiguous().numpy().tobytes())
    network.to(device).eval()
    name = Path(source).resolve().name if Path(source).exists() else source
    return _model(
        name, digest.hexdigest(), config, processor, head, lambda b: network(**b.to(device))
    )


def exported(folder: Path, name: str, digest: str, session: Any) -> Model:
    """An ONNX session in place of the network, as Optimum exports one beside its configs."""
    names = [output.name for output in session.get_outputs()]

    def forward(batch: Any) -> Any:
        values = session.run(None, {i.name: batch[i.name].numpy() for i in session.get_inputs()})
        return SimpleNamespace(**dict(zip(names, map(torch.from_numpy, values), strict=True)))

    config, processor, head = _described(str(folder))
    described = f"{digest}{config.to_json_string()}{processor.to_json_string()}"
    digest = hashlib.sha256(described.encode()).hexdigest()
    shape = session.get_inputs()[0].shape[-2:]
    if _crops(processor, head) and all(isinstance(side, int) for side in shape):
        # The graph takes one size, so the whole picture has to fit that.
        processor = type(processor).from_dict(
            processor.to_dict() | {"size": dict(zip(("height", "width"), shape, strict=True))}
        )
    return _model(name, digest, config, processor, head, forward)


@contextmanager
def _loading(source: str) -> Iterator[None]:
    """Without transformers' table of harmless spare weights. Missing ones are refused here."""
    before = transformers.logging.get_verbosity()
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    try:
        with foreign(f"cannot load {source}:"):
            yield
    finally:
        transformers.logging.set_verbosity(before)


def _described(source: str) -> tuple[Any, Any, str]:
    try:
        with _loading(source):
            config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
            head = _head(config, source)
            processor = transformers.AutoImageProcessor.from_pretrained(
                source, trust_remote_code=False
            )
    except Blur3dError as error:
        if "trust_remote_code" not in str(error.__cause__):
            raise
        raise Blur3dError(
            f"{source} brings code of its own, which blur3d does not run; if you trust it, load "
            "it in a function and name that, as FILE.py:NAME"
        ) from None
    return config, processor, head


def _head(config: Any, source: str) -> str:
    if config.model_type == "timm_wrapper" and config.num_labels:
        return "ImageClassification"
    kind = (config.architectures or [config.model_type])[0]
    for head in _HEADS:
        if f"For{head}" in kind:
            return head
    raise Blur3dError(
        f"{source} is a {kind}, not a model for detection, classification, semantic segmentation "
        "or depth; wrap it in a function, as FILE.py:NAME"
    )


def _model(
    name: str, digest: str, config: Any, processor: Any, head: str, forward: Callable[[Any], Any]
) -> Model:
    task = _HEADS[head]
    whole = {"do_center_crop": False} if _crops(processor, head) else {}

    def prepared(image: Rgb) -> Any:
        return processor(images=Image.fromarray(image), return_tensors="pt", **whole)

    @lru_cache(maxsize=64)
    def padding(size: Size) -> tuple[Size, Size]:
        """The size of the network's input and the picture's corner in it, in the picture's pixels.

        Processors pad in many ways, and few take it off again. It is what white leaves as black.
        """
        black, white = (prepared(np.full((*size, 3), v, np.uint8)).pixel_values for v in (0, 255))
        seen = (black != white).flatten(0, -3).any(dim=0).numpy()
        lines = seen.any(axis=1), seen.any(axis=0)
        zoom = np.divide(size, [line.sum() for line in lines])
        start = np.rint(zoom * [line.argmax() for line in lines]).astype(int)
        padded = np.maximum(np.rint(zoom * seen.shape).astype(int), start + size)
        return tuple(padded.tolist()), tuple(start.tolist())

    @torch.inference_mode()
    def run(image: Rgb) -> Any:
        output, (height, width) = forward(prepared(image)), image.shape[:2]
        if task == "classification":
            return output.logits.softmax(dim=-1)
        padded, (top, left) = padding((height, width))
        if task == "detection":
            (found,) = processor.post_process_object_detection(output, LEAST_SCORE, [padded])
            return found | {"boxes": found["boxes"].cpu() - torch.tensor([left, top] * 2)}
        if task == "segmentation":
            found = processor.post_process_semantic_segmentation(output, target_sizes=[padded])[0]
        else:
            finish = processor.post_process_depth_estimation
            sizes = signature(finish).parameters.keys() & {"source_sizes", "target_sizes"}
            found = finish(output, **{size: [padded] for size in sizes})[0]["predicted_depth"]
        return found[top : top + height, left : left + width].clip(min=0)

    return Model(
        name,
        run,
        digest,
        task=task,
        classes={} if task == "depth" else {int(n): c for n, c in config.id2label.items()},
        inverse_depth=_gives_inverse_depth(config) if task == "depth" else None,
        # Older files, such as those of ADE20K's SegFormers, have the second name.
        trained_reduced=any(
            getattr(processor, key, 0) for key in ("do_reduce_labels", "reduce_labels")
        ),
    )


def _crops(processor: Any, head: str) -> bool:
    """Whether it would cut off a part of a picture whose every part is judged."""
    return _HEADS[head] != "classification" and bool(getattr(processor, "do_center_crop", False))


def _gives_inverse_depth(config: Any) -> bool | None:
    """By the head that the config describes. None if it does not tell."""
    if kind := getattr(config, "depth_estimation_type", None):
        return kind == "relative"
    if hasattr(config, "max_depth") or hasattr(config, "bin_configurations"):
        return False
    # DPT's plain head is MiDaS's. The one with a projection is DINOv2's, trained on metres.
    return not config.add_projection if hasattr(config, "add_projection") else None
