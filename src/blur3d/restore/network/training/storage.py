"""Weights and checkpoints: safetensors files, with versioned JSON in their header."""

import hashlib
import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from blur3d.errors import Blur3dError
from blur3d.io.files import write_bytes
from blur3d.restore.network.definition import DeblurNet
from blur3d.restore.network.training.optimiser import MuonAdam

FORMAT = 1

_KEY = "blur3d.restorer"


def read_network(path: Path) -> DeblurNet:
    try:
        network = DeblurNet.load(path)
    except (OSError, SafetensorError, RuntimeError):
        cause = "holds no weights of the restoring network" if path.is_file() else "is no file"
        raise Blur3dError(f"{path} {cause}; give one that `blur3d train-restorer` wrote") from None
    if not all(values.isfinite().all() for values in network.parameters()):
        raise Blur3dError(f"{path} holds weights that are not finite; start from another file")
    return network


def write_weights(path: Path, network: DeblurNet, notes: dict[str, Any]) -> None:
    """In float16, as they are shipped."""
    _write(path, _plain({name: w.half() for name, w in network.state_dict().items()}), notes)


def read_notes(path: Path) -> dict[str, Any]:
    with safe_open(path, "pt") as file:
        return json.loads((file.metadata() or {})[_KEY])


def write_checkpoint(path: Path, optimiser: MuonAdam, steps: int) -> None:
    """The optimiser and its network, after so many steps."""
    tensors = _plain(optimiser.network.state_dict() | optimiser.tensors())
    _write(path, tensors, {"steps": steps, "checksum": _checksum(tensors, steps)})


def resume(path: Path, optimiser: MuonAdam) -> int | None:
    """Restores the optimiser and its network and returns the steps done, unless it is damaged."""
    try:
        notes, tensors = read_notes(path), load_file(path)
        if notes["checksum"] != _checksum(tensors, notes["steps"]):
            return None
    except (SafetensorError, LookupError, ValueError):
        return None
    network = optimiser.network
    network.load_state_dict({name: tensors.pop(name) for name in network.state_dict()})
    optimiser.restore(tensors)
    return notes["steps"]


def _plain(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: values.cpu().contiguous() for name, values in tensors.items()}


def _write(path: Path, tensors: dict[str, Tensor], notes: dict[str, Any]) -> None:
    write_bytes(path, save(tensors, {_KEY: json.dumps({"format": FORMAT} | notes)}))


def _checksum(tensors: dict[str, Tensor], steps: int) -> str:
    return hashlib.sha256(save(tensors, {"steps": str(steps)})).hexdigest()
