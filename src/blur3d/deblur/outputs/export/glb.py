"""The container of glTF 2.0: a JSON document and one buffer of arrays."""

import base64
import json
import struct
from pathlib import Path
from typing import Any

import numpy as np

from blur3d.io.files import write_bytes, write_json

VERTICES, INDICES = 34962, 34963
"""What an array is for, by OpenGL's numbers."""
_COMPONENTS = {"<u2": 5123, "<u4": 5125, "<f4": 5126}
_TYPES = {1: "SCALAR", 3: "VEC3", 4: "VEC4", 16: "MAT4"}


class Document:
    def __init__(self, **top: Any) -> None:
        self.json: dict[str, Any] = {"asset": {"version": "2.0", "generator": "blur3d"}, **top}
        self.buffer = bytearray()

    def add(self, kind: str, **item: Any) -> int:
        """Appends to one of the top-level lists, and returns the index."""
        self.json.setdefault(kind, []).append(item)
        return len(self.json[kind]) - 1

    def array(self, values: np.ndarray, target: int | None = None) -> int:
        """Stores scalars, vectors or matrices, a row each, and returns their accessor."""
        is_whole = values.dtype.kind in "iu"
        values = values.astype("<u4" if target == INDICES else "<u2" if is_whole else "<f4")
        place = {"byteOffset": len(self.buffer), "byteLength": values.nbytes}
        self.buffer += values.tobytes()
        rows = values.reshape(len(values), -1)
        return self.add(
            "accessors",
            bufferView=self.add(
                "bufferViews", buffer=0, **place, **({"target": target} if target else {})
            ),
            componentType=_COMPONENTS[values.dtype.str],
            type=_TYPES[rows.shape[1]],
            count=len(values),
            min=rows.min(0).tolist(),
            max=rows.max(0).tolist(),
        )

    def write(self, path: Path) -> None:
        """One file: binary for .glb, and text with the buffer inside for .gltf."""
        buffer: dict[str, Any] = {"byteLength": len(self.buffer)}
        document = self.json | {"buffers": [buffer]}
        if path.suffix.lower() == ".gltf":
            encoded = base64.b64encode(self.buffer).decode()
            buffer["uri"] = f"data:application/octet-stream;base64,{encoded}"
            write_json(path, document)
            return
        text = json.dumps(document).encode()
        text += b" " * (-len(text) % 4)
        chunks = struct.pack("<I4s", len(text), b"JSON") + text
        chunks += struct.pack("<I4s", len(self.buffer), b"BIN") + self.buffer
        write_bytes(path, struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks)
