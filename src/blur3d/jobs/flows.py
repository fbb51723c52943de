"""Writing motion fields as Middlebury's .flo, which `--flow` and most flow tools read."""

import struct
from pathlib import Path

from blur3d.io.files import write_bytes
from blur3d.synth.objects import Flow


def write_flow(path: Path, flow: Flow) -> None:
    header = struct.pack("<4sii", b"PIEH", flow.shape[1], flow.shape[0])
    write_bytes(path, header + flow.astype("<f4").tobytes())
