"""Models of transformers and timm, from the hub or a folder."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
import transformers
from PIL import Image

from blur3d.errors import Blur3dError
from blur3d.robustness.datasets.base import Rgb
from blur3d.robustness.tolerance.models.base import LEAST_SCORE, Model, foreign
from blur3d.robustness.tolerance.settings import TaskName
from blur3d.robustness.training.processes import choose_device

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

    @torch.inference_mode()
    def run(image: Rgb) -> Any:
        output = forward(processor(images=Image.fromarray(image), return_tensors="pt"))
        sizes = [image.shape[:2]]
        if task == "detection":
            return processor.post_process_object_detection(output, LEAST_SCORE, sizes)
        if task == "classification":
            return output.logits.softmax(dim=-1)
        if task == "segmentation":
            return processor.post_process_semantic_segmentation(output, target_sizes=sizes)[0]
        # ZoeDepth's processor pads, and must know of what.
        padded = {"source_sizes": sizes} if config.model_type == "zoedepth" else {}
        (found,) = processor.post_process_depth_estimation(output, target_sizes=sizes, **padded)
        return found["predicted_depth"].clip(min=0)

    relative = getattr(config, "depth_estimation_type", None) == "relative"
    return Model(
        name,
        run,
        digest,
        task=task,
        classes={} if task == "depth" else {int(n): c for n, c in config.id2label.items()},
        inverse_depth=relative or config.model_type == "dpt",
    )
