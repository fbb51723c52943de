"""Writes the restoring network's two stages as ONNX graphs, which hold no weights.

Run `make graphs` after a change to its definition.
"""

from collections.abc import Iterator
from io import BytesIO

import onnx
import torch
from torch import Tensor, nn

from blur3d.restore.network import WEIGHTS
from blur3d.restore.network.definition import DeblurNet

_OPSET = 18


class _Stage(nn.Module):
    """The weights keep the names that they have in the whole network."""

    def __init__(self, network: DeblurNet) -> None:
        super().__init__()
        self.encoder, self.motion, self.restorer = network.children()


class _Motion(_Stage):
    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        levels = self.encoder(frames)
        flows, context = self.motion(*([level[n : n + 1] for level in levels] for n in range(3)))
        return flows[-1], context


class _Restorer(_Stage):
    def forward(self, inputs: Tensor) -> Tensor:
        return self.restorer.unet(inputs)


def graphs() -> Iterator[tuple[str, onnx.ModelProto]]:
    network = DeblurNet.load()
    stages = {
        "motion": (_Motion(network), torch.zeros(3, 3, 64, 96)),
        "restorer": (_Restorer(network), torch.zeros(1, 128, 32, 48)),
    }
    for name, (stage, example) in stages.items():
        content = BytesIO()
        torch.onnx.export(
            stage.eval(),
            (example,),
            content,  # type: ignore[arg-type]
            input_names=["input"],
            dynamic_axes={"input": {2: "rows", 3: "columns"}},
            opset_version=_OPSET,
            do_constant_folding=False,
            dynamo=False,
        )
        yield name, _bare(onnx.load_from_string(content.getvalue()))


def _bare(model: onnx.ModelProto) -> onnx.ModelProto:
    """Without the weights, and with short names for the thousands of steps between them."""
    graph = model.graph
    for weight in graph.initializer:
        onnx.external_data_helper.set_external_data(weight, WEIGHTS.name)
        weight.ClearField("raw_data")
    inner = [name for node in graph.node for name in node.output if name.startswith("/")]
    short = {name: f"_{number}" for number, name in enumerate(inner)}
    for node in graph.node:
        node.name = ""
        for names in node.input, node.output:
            names[:] = [short.get(name, name) for name in names]
    return model


if __name__ == "__main__":
    for name, model in graphs():
        WEIGHTS.with_name(f"{name}.onnx").write_bytes(model.SerializeToString())
