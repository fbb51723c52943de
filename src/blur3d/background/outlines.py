"""Outlines of people and animals, by what they are: DETR finds boxes, and SAM 2 fills them.

Unlike a difference from the plate, an outline holds the parts that never move.
"""

import logging
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from blur3d.background.pixels import Mask
from blur3d.errors import Blur3dError
from blur3d.extras import needs

Picture = UInt8[np.ndarray, "height width 3"]

log = logging.getLogger(__name__)
_LOADING = threading.Lock()


@dataclass(frozen=True)
class OutlineConfig:
    detector: str = "facebook/detr-resnet-50"
    segmenter: str = "facebook/sam2.1-hiera-tiny"
    kinds: frozenset[str] = frozenset(
        {"person", "bird", "cat", "dog", "horse", "sheep", "cow", "elephant", "bear", "zebra"}
        | {"giraffe"}
    )
    """The detector's classes that are alive."""
    least_score: float = 0.7
    """A whole person scores over 0.95 even when blurred, and an arm alone up to 0.6."""
    side_px: int = 512
    """Of SAM's input. Its own 1024 takes several times as long, and we crop to the boxes."""
    same: float = 0.7
    """Two outlines are of one subject if they share so much of the smaller."""
    largest: float = 0.5
    """Of the picture. A click's outline that takes more is the floor or the room."""


CONFIG = OutlineConfig()
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
"""ImageNet's, which both networks were trained with."""


class NoModels(Blur3dError):
    """The networks are not installed, or cannot be downloaded."""


def find_outlines(picture: Picture, moving: Mask) -> list[Mask]:
    """Each person or animal whose box holds something that moves."""
    boxes = [box for box in _boxes(picture) if moving[box[1] : box[3], box[0] : box[2]].any()]
    if not boxes:
        return []
    corners = np.reshape(boxes, (-1, 2))
    margin = np.ptp(corners, axis=0).max() // 8
    low = (corners.min(axis=0) - margin).clip(min=0)
    high = (corners.max(axis=0) + margin).clip(max=picture.shape[1::-1])
    crop = np.s_[low[1] : high[1], low[0] : high[0]]
    prompts = ((corners - low) / (high - low)).reshape(1, -1, 4)
    outlines = np.zeros((len(boxes), *moving.shape), bool)
    outlines[:, *crop] = _segmented(picture[crop], "input_boxes", prompts)[0][:, 0]
    return merged(outlines)


def outline_at(picture: Picture, pixel: Float[np.ndarray, " 2"]) -> Mask:
    """The whole thing that a pixel is on: the largest of SAM's plausible answers."""
    prompt = ((pixel + 0.5) / picture.shape[1::-1]).reshape(1, 1, 1, 2)
    (masks,), (scores,) = _segmented(picture, "input_points", prompt)
    areas = masks.mean(axis=(1, 2))
    return masks[np.argmax(areas * (areas < CONFIG.largest) * (scores >= scores.max() / 2))]


def merged(outlines: Iterable[Mask]) -> list[Mask]:
    """Joins second outlines of one subject to the first, and drops any that spans two subjects."""
    kept: list[Mask] = []
    for new in filter(np.any, outlines):
        same = [
            index
            for index, old in enumerate(kept)
            if (old & new).sum() > CONFIG.same * min(old.sum(), new.sum())
        ]
        if not same:
            kept.append(new)
        elif len(same) == 1:
            kept[same[0]] = kept[same[0]] | new
    return kept


def _boxes(picture: Picture) -> list[np.ndarray]:
    """Left, top, right and bottom of each, surest first."""
    detector = _networks(CONFIG)[0]
    found = detector(pixel_values=_normalised(picture))
    scores, labels = (each.numpy() for each in found.logits[0].softmax(-1)[:, :-1].max(-1))
    middles, sides = np.split(found.pred_boxes[0].numpy(), 2, axis=1)
    boxes = np.c_[middles - sides / 2, middles + sides / 2].clip(0, 1) * (2 * picture.shape[1::-1])
    return [
        boxes[index].round().astype(int)
        for index in np.argsort(-scores)
        if scores[index] > CONFIG.least_score
        and detector.config.id2label[int(labels[index])] in CONFIG.kinds
    ]


def _segmented(picture: Picture, kind: str, prompts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Masks and their scores: one a box, or three a point. Prompts are in shares of the sides."""
    segmenter, side = _networks(CONFIG)[1], CONFIG.side_px
    method = cv2.INTER_AREA if min(picture.shape[:2]) > side else cv2.INTER_CUBIC
    pixels = _normalised(cv2.resize(picture, (side, side), interpolation=method))
    found = segmenter(
        pixel_values=pixels,
        multimask_output=kind == "input_points",
        **{kind: pixels.new_tensor(side * prompts)},
    )
    logits = found.pred_masks[0].numpy()
    masks = [[cv2.resize(each, picture.shape[1::-1]) > 0 for each in own] for own in logits]
    return np.array(masks), found.iou_scores[0].numpy()


def _normalised(picture: Picture) -> Any:
    import torch

    return torch.tensor((picture / 255 - _MEAN) / _DEVIATION).float().permute(2, 0, 1)[None]


def _networks(config: OutlineConfig) -> tuple[Any, Any]:
    """The detector and the segmenter. While one thread loads them, the others wait."""
    with _LOADING:
        return _load(config)


@cache
def _load(config: OutlineConfig) -> tuple[Any, Any]:
    try:
        with needs("deblur"):
            import timm  # noqa: F401  (the detector's backbone)
            import transformers
        log.warning(
            "blur3d outlines subjects with %s and %s, which download once (320 MB).",
            *(config.detector, config.segmenter),
        )
        transformers.logging.disable_progress_bar()
        transformers.logging.set_verbosity_error()  # Both checkpoints hold more than we load.
        sam: Any = transformers.Sam2Config.from_pretrained(config.segmenter)
        sam.prompt_encoder_config.image_size = config.side_px
        sam.vision_config.backbone_feature_sizes = [[config.side_px // n] * 2 for n in (4, 8, 16)]
        return (
            _loaded(transformers.DetrForObjectDetection, config.detector),
            _loaded(transformers.Sam2Model, config.segmenter, config=sam),
        )
    except Exception as error:  # The hub, its HTTP client and safetensors share no base class.
        cause = str(error).strip().partition("\n")[0].partition(". ")[0][:160]
        raise NoModels(f"cannot load {config.detector} and {config.segmenter} ({cause})") from error


def _loaded(kind: Any, source: str, **options: Any) -> Any:
    network, report = kind.from_pretrained(source, output_loading_info=True, **options)
    if report["missing_keys"]:
        raise ValueError(f"{source} lacks weights, such as {min(report['missing_keys'])}")
    return network.float().eval().requires_grad_(False)
