"""Checkpoints: one safetensors file, with versioned JSON in its header."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from safetensors.torch import save as serialise
from torch import Tensor

from blur3d.errors import Blur3dError
from blur3d.io.files import atomic
from blur3d.robustness.networks import Net, build
from blur3d.robustness.settings import Network

VERSION = 1
MODEL = "model.safetensors"
"""A finished run's weights."""
STATE = "state.safetensors"
"""An unfinished run's weights and optimiser."""

_KEY = "blur3d.checkpoint"


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    header: dict[str, Any]
    """`network`, `classes` and `config` rebuild the network; `run` says how it was trained."""

    @classmethod
    def open(cls, path: Path | str) -> "Checkpoint":
        """Reads the header of a checkpoint, or of a run folder's finished model."""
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
            version = int(header["version"])
        except (SafetensorError, KeyError, TypeError, ValueError):
            raise Blur3dError(
                f"{path} is truncated or no blur3d checkpoint; to score another model, call "
                "blur3d.robustness.evaluate from Python"
            ) from None
        if version > VERSION:
            raise Blur3dError(f"{path} has format version {version}; upgrade blur3d to read it")
        return cls(path, header)

    @property
    def network(self) -> Network:
        stored = self.header["network"].items()
        return Network(**{key: tuple(v) if isinstance(v, list) else v for key, v in stored})  # type: ignore[arg-type]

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
    with atomic(path) as partial:  # safetensors' own writer makes files that only we can read.
        partial.write_bytes(serialise(tensors, {_KEY: json.dumps({"version": VERSION, **header})}))
