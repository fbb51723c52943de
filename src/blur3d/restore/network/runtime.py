"""Runs the network with ONNX Runtime. `definition` is its plain twin.

The convolutions are in the two graphs. Looking along the motion is left to OpenCV, which does it
several times as fast, and from whole frames, so that a tile needs no margin for the motion.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Literal, NamedTuple

import cv2
import numpy as np
import onnxruntime
from jaxtyping import Float32
from safetensors import SafetensorError
from safetensors.numpy import load_file

from blur3d.background.pixels import Box, Rgb, warp
from blur3d.errors import Blur3dError
from blur3d.restore.network import CHANGE_UNIT, CONTRAST, SHOWN_CONTEXT, TAPS, WEIGHTS

Device = Literal["cpu", "cuda", "coreml", "directml"]

STRIDE = 32
"""The sides of frames and tiles are multiples of this."""
_PROVIDERS = {
    "cpu": ("CPUExecutionProvider", "onnxruntime"),
    "cuda": ("CUDAExecutionProvider", "onnxruntime-gpu"),
    "coreml": ("CoreMLExecutionProvider", "onnxruntime for macOS"),
    "directml": ("DmlExecutionProvider", "onnxruntime-directml"),
}
"""Each device's provider, and the package that has it."""
_loading = Lock()


class MotionFeatures(NamedTuple):
    """What the motion stage finds, at a quarter of the frames' size."""

    flow: Float32[np.ndarray, "rows columns 8"]
    context: Float32[np.ndarray, "rows columns 16"]


@dataclass(frozen=True)
class Runtime:
    """It can be sent to other machines. Each process loads the graphs once, for all its threads."""

    weights: Path | None = None
    """None for the shipped ones, wherever they lie on a worker."""
    device: Device = "cpu"
    threads: int = 1
    """How many each call may use."""

    def check(self) -> None:
        """Refuses a device or weights that cannot be used."""
        self.motion([np.zeros((STRIDE, STRIDE, 3), np.float32)] * 3)

    def motion(self, frames: Sequence[Rgb]) -> MotionFeatures:
        """Estimates the motion of the second of three frames."""
        found = self._run("motion", np.stack([cv2.split(frame) for frame in frames]))
        return MotionFeatures(*(np.ascontiguousarray(maps[0].transpose(1, 2, 0)) for maps in found))

    def change(self, frames: Sequence[Rgb], features: MotionFeatures, tile: Box) -> Rgb:
        """Predicts the change that makes that frame sharp, within a tile."""
        before, now, after = frames
        quarter = tuple(slice(side.start // 4, side.stop // 4) for side in tile)
        flow, context = features.flow[quarter], features.context[quarter][..., :SHOWN_CONTEXT]
        back, on, *ends = (_enlarged(4 * flow[..., n : n + 2], 4) for n in range(0, 8, 2))
        others = [before[tile], after[tile], warp(before, back, tile), warp(after, on, tile)]
        others += [warp(now, tap * end, tile) for end in ends for tap in TAPS]
        own = now[tile]
        pictures = [4 * own - 2, *(cv2.addWeighted(o, CONTRAST, own, -CONTRAST, 0) for o in others)]
        planes = [
            picture[y::2, x::2, colour]
            for picture in pictures
            for colour, y, x in np.ndindex(3, 2, 2)
        ]
        planes += cv2.split(_enlarged(np.dstack([np.arcsinh(2 * flow) / 2, context]), 2))
        (change,) = self._run("restorer", np.stack(planes)[None])
        squares = change.reshape(3, 2, 2, *change.shape[2:])
        return CHANGE_UNIT * squares.transpose(3, 1, 4, 2, 0).reshape(own.shape)

    def _run(self, stage: str, values: np.ndarray) -> list[np.ndarray]:
        with _loading:
            sessions = _sessions(self, self.weights and self.weights.stat().st_mtime_ns)
        return sessions[stage].run(None, {"input": values})


def _enlarged(maps: np.ndarray, factor: int) -> np.ndarray:
    return cv2.resize(maps, None, fx=factor, fy=factor)


@lru_cache(2)
def _sessions(runtime: Runtime, version: object) -> dict[str, onnxruntime.InferenceSession]:
    if runtime.device not in _PROVIDERS:
        raise Blur3dError(f"--device is one of {', '.join(_PROVIDERS)}, not {runtime.device}")
    provider, package = _PROVIDERS[runtime.device]
    if provider not in onnxruntime.get_available_providers():
        raise Blur3dError(f"--device {runtime.device} needs {package} in place of onnxruntime")
    if runtime.device == "cuda":
        onnxruntime.preload_dlls()
    weights = _read_weights(runtime.weights or WEIGHTS)
    sessions = {
        stage: _session(stage, provider, runtime.threads, weights, prefixes)
        for stage, prefixes in (("motion", ("encoder", "motion")), ("restorer", ("restorer",)))
    }
    if any(session.get_providers()[0] != provider for session in sessions.values()):
        raise Blur3dError(f"{package} cannot use --device {runtime.device}; check its driver")
    return sessions


def _session(
    stage: str, provider: str, threads: int, weights: dict[str, np.ndarray], own: tuple[str, ...]
) -> onnxruntime.InferenceSession:
    options, names = onnxruntime.SessionOptions(), [n for n in weights if n.startswith(own)]
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.enable_mem_pattern = False  # Tiles have many sizes.
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(weights[name]) for name in names]
    options.add_external_initializers(names, values)
    graph = WEIGHTS.with_name(f"{stage}.onnx")
    return onnxruntime.InferenceSession(graph, options, [provider], enable_fallback=False)


def _read_weights(path: Path) -> dict[str, np.ndarray]:
    try:
        weights = {name: values.astype(np.float32) for name, values in load_file(path).items()}
    except (SafetensorError, OSError, TypeError):
        weights = {}
    shapes = {name: values.shape for name, values in load_file(WEIGHTS).items()}
    fit = {name: values.shape for name, values in weights.items()} == shapes
    if not (fit and all(np.isfinite(values).all() for values in weights.values())):
        raise Blur3dError(f"{path} holds no weights of this network; train-restorer writes them")
    return weights
