"""Checkpoints: one safetensors file, with versioned JSON in its header."""

import hashlib
import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import msgspec
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from safetensors.torch import save as serialise
from torch import Tensor

from blur3d.errors import Blur3dError
from blur3d.io.files import write_bytes
from blur3d.robustness.networks import Net, build
from blur3d.robustness.settings import Network

VERSION = 1
MODEL = "model.safetensors"
"""A finished run's weights."""
STATE = "state.safetensors"
"""An unfinished run's weights and optimiser."""

_KEY = "blur3d.checkpoint"


class _Header(TypedDict):
    network: Network
    classes: list[str]
    config: dict[str, Any] | None
    step: NotRequired[int]
    scaler: NotRequired[dict[str, Any]]


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    header: dict[str, Any]
    """`network`, `classes` and `config` rebuild the network; `run` says how it was trained."""

    @classmethod
    def open(cls, path: Path | str) -> "Checkpoint":
        """Checks a checkpoint, or a run folder's finished model, and keeps its header."""
        path = Path(path)
        if path.is_dir():
            if (path / STATE).is_file() and not (path / MODEL).is_file():
                raise Blur3dError(f"{path} is unfinished; train on, or name {path / STATE}")
            path = path / MODEL
        if not path.is_file():
            raise Blur3dError(f"{path} is missing; give a folder that `blur3d train` wrote")
        try:
            with safe_open(path, "pt") as file:
                header = json.loads((file.metadata() or {})[_KEY])
            if (version := header["version"]) <= VERSION:
                msgspec.convert(header, _Header)
                check, tensors = header.pop("check", None), load_file(path)
                if check in (None, _checksum(header, tensors)):
                    return cls(path, header)
                raise ValueError
        except (SafetensorError, KeyError, TypeError, ValueError):
            raise Blur3dError(
                f"{path} is damaged, truncated or no blur3d checkpoint; restore or delete it. To "
                "score another model, call blur3d.robustness.evaluate from Python"
            ) from None
        raise Blur3dError(f"{path} has format version {version}; upgrade blur3d to read it")

    @property
    def network(self) -> Network:
        return msgspec.convert(self.header["network"], Network)

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self.header["classes"])

    def tensors(self, group: str) -> dict[str, Tensor]:
        """The tensors of `net` or of `optimiser`."""
        stored = load_file(self.path).items()
        prefix = f"{group}/"
        return {key.removeprefix(prefix): value for key, value in stored if key.startswith(prefix)}

    def net(self) -> Net:
        """The trained network. Nothing is downloaded."""
        network = replace(self.network, pretrained=False)
        net = build(network, len(self.classes), self.header["config"])
        try:
            net.restore(self.tensors("net"))
        except RuntimeError as error:
            raise Blur3dError(f"{self.path} does not fit its network: {error!s:.300}") from None
        return net


def save(path: Path, header: dict[str, Any], **groups: dict[str, Tensor]) -> None:
    tensors = {
        f"{group}/{name}": tensor.detach().cpu().contiguous()
        for group, named in groups.items()
        for name, tensor in named.items()
    }
    header = {"version": VERSION, **header}
    metadata = {_KEY: json.dumps(header | {"check": _checksum(header, tensors)})}
    write_bytes(
        path, serialise(tensors, metadata)
    )  # Its own writer makes files that only we can read.


def _checksum(header: dict[str, Any], tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256(json.dumps(header).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {tuple(tensor.shape)}".encode())
        digest.update(tensor.flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()
