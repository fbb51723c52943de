"""An ONNX file, with the preprocessing that it was trained with."""

from ast import literal_eval
from pathlib import Path
from typing import Any, Literal

import cv2
import msgspec
import numpy as np
import onnxruntime

from blur3d.errors import Blur3dError
from blur3d.extras import needs
from blur3d.io.receipts import job_key
from blur3d.robustness.datasets.base import Rgb
from blur3d.robustness.resizing import resized
from blur3d.robustness.tolerance.models import yolo
from blur3d.robustness.tolerance.models.base import LEAST_SCORE, Model, foreign
from blur3d.robustness.tolerance.settings import Loading, TaskName
from blur3d.text import read_json

_TYPES = {"tensor(float16)": np.float16, "tensor(uint8)": np.uint8, "tensor(double)": np.float64}
_GREY, _OVERLAP, _MOST = 114, 0.7, 300  # Ultralytics' padding and its suppression of overlaps.
_LONGEST_SIDE = 16384
_PROVIDERS = "CUDAExecutionProvider", "CPUExecutionProvider"


class Preprocessing(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    """The input is (scale × pixel − mean) / std."""

    size: int | tuple[int, int] | None = None
    resize: Literal["stretch", "letterbox", "crop"] = "stretch"
    crop_share: float = 1.0
    scale: float = 1 / 255
    mean: float | tuple[float, float, float] = 0.0
    std: float | tuple[float, float, float] = 1.0
    bgr: bool = False
    task: TaskName | None = None
    classes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        # Not by msgspec.Meta, which inside these unions crashes msgspec 0.23.
        sides = np.array(1 if self.size is None else self.size)
        if not (1 <= sides.min() <= sides.max() <= _LONGEST_SIDE and 0.1 <= self.crop_share <= 1):
            raise ValueError(f"size is 1 to {_LONGEST_SIDE} pixels, and crop_share 0.1 to 1")
        if not (self.scale > 0 and np.min(self.std) > 0):
            raise ValueError("scale and std are above 0")


def load(path: Path, loading: Loading) -> Model:
    usable = _PROVIDERS[1:] if loading.device == "cpu" else _PROVIDERS
    providers = [name for name in usable if name in onnxruntime.get_available_providers()]
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # It would print what it also raises.
    with foreign(f"cannot load {path}:"):
        session = onnxruntime.InferenceSession(path, options, providers)
    weights = job_key(
        sorted(f for f in path.parent.iterdir() if f.name.startswith(path.name) and f.is_file())
    )
    stated = loading.preprocessing or path.with_suffix(".json")
    notes = session.get_modelmeta().custom_metadata_map
    configs = (folder / "preprocessor_config.json" for folder in path.resolve().parents[:2])
    if loading.preprocessing or stated.exists():
        try:
            steps = msgspec.convert(read_json(stated), Preprocessing)
        except msgspec.ValidationError as error:
            raise Blur3dError(f"{stated}: {error}; see docs/tolerance.md") from None
    elif {"task", "names", "imgsz"} <= notes.keys():
        with foreign(f"cannot read Ultralytics' notes in {path}:"):
            steps = _of_ultralytics(notes, path.name)
    elif config := next(filter(Path.exists, configs), None):
        with needs("tolerance"):
            from blur3d.robustness.tolerance.models import hub

        return hub.exported(config.parent, path.name, weights, session)
    else:
        raise Blur3dError(
            f"{path} does not say how to prepare its input; write {stated.name} beside it, such as "
            '{"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}, or {} for RGB in 0..1'
        )
    task = steps.task or loading.task
    with foreign(f"cannot read Ultralytics' notes in {path}:"):
        finished = "imgsz" in notes and _gives_finished_rows(notes)
    return Model(
        path.name,
        _Network(session, steps, task, path, finished),
        job_key([weights, msgspec.to_builtins(steps)]),
        task=task,
        classes=dict(enumerate(steps.classes)),
    )


def _of_ultralytics(notes: dict[str, str], name: str) -> Preprocessing:
    task = yolo.task_of(notes["task"], name)
    return Preprocessing(
        size=tuple(literal_eval(notes["imgsz"])),
        resize="letterbox" if task == "detection" else "crop",
        task=task,
        classes=tuple(literal_eval(notes["names"]).values()),
    )


def _gives_finished_rows(notes: dict[str, str]) -> bool:
    """Whether Ultralytics exported it with its suppression of overlaps, or it needs none."""
    exported_with = literal_eval(notes.get("args", "{}"))
    return bool(literal_eval(notes.get("end2end", "False")) or exported_with.get("nms"))


class _Network:
    """Prepares an image, and brings the outputs back to its pixels."""

    def __init__(
        self, session: Any, steps: Preprocessing, task: str | None, path: Path, finished: bool
    ) -> None:
        self.session, self.steps, self.task, self.finished = session, steps, task, finished
        self.input, *others = session.get_inputs()
        shape = self.input.shape
        if others or len(shape) != 4 or 3 not in (shape[1], shape[3]):
            raise Blur3dError(
                f"{path} takes other inputs than one batch of RGB images; name a function that "
                "runs it, as FILE.py:NAME"
            )
        self.planar = shape[1] == 3
        own = shape[2:] if self.planar else shape[1:3]
        self.size = steps.size or (own if all(isinstance(side, int) for side in own) else None)

    def __call__(self, image: Rgb) -> Any:
        size = np.array(image.shape[:2])
        target = np.broadcast_to(self.size or size, 2)
        ratios = target / size
        zoom = {"letterbox": ratios.min(), "crop": ratios.max() / self.steps.crop_share}
        inner = np.rint(size * zoom.get(self.steps.resize, ratios)).clip(min=1).astype(int)
        start = (target - inner) // 2
        shift = np.array([[1.0, 0, start[1]], [0, 1, start[0]]])
        canvas = cv2.warpAffine(
            resized(image, *inner[::-1].tolist()),
            shift,
            target[::-1].tolist(),
            flags=cv2.INTER_NEAREST,
            borderValue=(_GREY,) * 3,
        )
        values = self.session.run(None, {self.input.name: self._batch(canvas)})
        named = {o.name: v for o, v in zip(self.session.get_outputs(), values, strict=True)}
        if "boxes" in named or self.task == "detection":
            found = named if "boxes" in named else self._detections(values[0])
            if 0 < np.abs(found["boxes"]).max(initial=0) <= 1.5:
                raise Blur3dError("returned boxes in shares of its input; export them in pixels")
            corners = np.reshape(found["boxes"], (-1, 2, 2)) - start[::-1]
            return found | {"boxes": (corners * (size / inner)[::-1]).reshape(-1, 4)}
        if (first := values[0]).squeeze().ndim < 2:
            return first
        if self.steps.resize == "crop":
            raise Blur3dError('sees only a crop, which suits classifiers; set "resize": "stretch"')
        if (
            self.task is None
            and first.ndim == 3
            and max(first.shape[1:]) > 8 * min(first.shape[1:])
        ):
            raise Blur3dError(f"returned shape {first.shape}, which may be boxes; give --task")
        if not self.planar and first.ndim == 4:
            first = np.moveaxis(first, -1, 1)
        top, left = np.rint(start / target * first.shape[-2:]).astype(int)
        bottom, right = np.rint((start + inner) / target * first.shape[-2:]).astype(int)
        return first[..., top:bottom, left:right]

    def _batch(self, canvas: Rgb) -> np.ndarray:
        steps, kind = self.steps, _TYPES.get(self.input.type, np.float32)
        values = canvas[..., ::-1] if steps.bgr else canvas
        if kind != np.uint8:
            mean, std = np.array(steps.mean, np.float32), np.array(steps.std, np.float32)
            values = (values * np.float32(steps.scale) - mean) / std
        return np.ascontiguousarray(
            (values.transpose(2, 0, 1) if self.planar else values)[None], kind
        )

    def _detections(self, output: np.ndarray) -> dict[str, Any]:
        """Finished rows, or the candidates of YOLOv8 and later: a column each, centre and size."""
        rows: np.ndarray = output.reshape(output.shape[-2:]).astype(np.float32)
        count = len(self.steps.classes)
        if not np.isfinite(rows).all():
            raise Blur3dError("returned NaN or infinity; check its weights and its preprocessing")
        if self.finished:
            rows = rows[:, :6]  # Keypoints or a mask's coefficients follow.
        elif count and 4 + count <= len(rows) < rows.shape[-1]:
            if not 0 <= rows[4 : 4 + count].min() <= rows[4 : 4 + count].max() <= 1:
                raise Blur3dError(
                    f"returned shape {output.shape}, but no scores where YOLOv8's candidates have "
                    "them; name a function that runs it, as FILE.py:NAME"
                )
            scores, labels = rows[4 : 4 + count].max(axis=0), rows[4 : 4 + count].argmax(axis=0)
            low, extent = (rows[:2] - rows[2:4] / 2).T, rows[2:4].T
            chosen = cv2.dnn.NMSBoxesBatched(
                np.hstack([low, extent]).tolist(),
                scores.tolist(),
                labels.tolist(),
                LEAST_SCORE,
                _OVERLAP,
            )
            rows = np.column_stack([low, low + extent, scores, labels])[list(chosen)[:_MOST]]
        if rows.shape[-1] != 6:
            raise Blur3dError(
                f"returned shape {output.shape}; a detector gives boxes, scores and labels by "
                'name, rows of six, or YOLOv8\'s candidates if its JSON lists "classes"'
            )
        return {"boxes": rows[:, :4], "scores": rows[:, 4], "labels": rows[:, 5]}
