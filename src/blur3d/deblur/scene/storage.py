"""A scene on disk: scene.json, and the safetensors file that it names."""

import hashlib
import json
import re
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from blur3d.deblur.kernels.grid import Grid
from blur3d.deblur.model.atlas import Atlas
from blur3d.deblur.model.backdrop import Backdrop
from blur3d.deblur.model.blur import MODELS
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.light import Lamp
from blur3d.deblur.model.motion import Motion
from blur3d.deblur.model.movers import Movers
from blur3d.deblur.model.world import World
from blur3d.deblur.scene.moving_object import Clock
from blur3d.deblur.scene.scene import Scene
from blur3d.deblur.scene.soundness import check_index, check_parts
from blur3d.deblur.viewpoint import Viewpoint
from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera
from blur3d.io.files import located, relative, write_bytes, write_json
from blur3d.io.outputs import Folder, guard
from blur3d.text import read_json

FORMAT, VERSION = "blur3d-scene", 1
INDEX = "scene.json"
CHECKPOINT = "checkpoint"

_TENSORS = r"fields-[0-9a-f]{16}\.safetensors"
_UNCHECKED = ("capture", "outside", "notes", "fit", "check")

Tensors = dict[str, Tensor]


def save_new_scene(scene: Scene, folder: Path, overwrite: bool) -> None:
    index, content = _serialise(scene, folder, {})
    with guard(Folder(folder, f"{re.escape(INDEX)}|{_TENSORS}"), overwrite=overwrite) as writing:
        _write(index, content, writing.drafts[0])


def save_scene(scene: Scene, folder: Path, fit: dict[str, Any]) -> None:
    """Into a folder that the fit has claimed. An old scene is whole until the new one is."""
    index, content = _serialise(scene, folder, fit)
    _write(index, content, folder)
    for old in list(folder.iterdir()):
        if re.fullmatch(_TENSORS, old.name) and old.name != index["tensors"]:
            old.unlink()


def identity(scene: Scene) -> str:
    """The same for the same scene, wherever it is stored."""
    return _serialise(scene, Path(), {})[0]["check"]


def _read_index(folder: Path) -> dict[str, Any]:
    if not (folder / INDEX).is_file():
        if (folder / CHECKPOINT / INDEX).is_file():
            raise Blur3dError(
                f"the fit of {folder} is not finished; run `blur3d fit` again to resume it"
            )
        raise Blur3dError(f"{folder} has no {INDEX}; name a folder that `blur3d fit` wrote")
    index = read_json(folder / INDEX)
    if not isinstance(index, dict) or index.get("format") != FORMAT:
        raise Blur3dError(
            f"{folder / INDEX} is not a blur3d scene; name a folder that `blur3d fit` wrote"
        )
    if index.get("version") != VERSION:
        raise Blur3dError(
            f"{folder / INDEX} has format version {index.get('version')}, and this blur3d reads "
            f"version {VERSION}; upgrade blur3d"
        )
    return index


def load_scene(folder: Path) -> Scene:
    return load_fit(folder.parent if folder.name == INDEX else folder)[0]


def load_fit(folder: Path) -> tuple[Scene, dict[str, Any]]:
    """The scene, and the fingerprints and number of stages of the fit that saved it."""
    index, mend = _read_index(folder), "copy the whole scene again, or fit with --overwrite"
    try:
        check_index(index)
        if index.get("check", _checksum(index)) != _checksum(index):
            raise ValueError("its numbers have changed since it was written")
        file = folder / Path(index["tensors"]).name
        content = file.read_bytes() if file.is_file() else b""
        if _file_name(content) == file.name:
            check_parts(scene := _build(index, load(content)))
            capture = located(index["capture"], folder.resolve()) if index["capture"] else None
            outside = tuple(located(name, folder.resolve()) for name in index.get("outside", ()))
            files = (folder / INDEX).absolute(), file.absolute()
            return replace(scene, capture=capture, outside=outside, files=files), index["fit"]
    except (LookupError, TypeError, ValueError, RuntimeError, SafetensorError) as error:
        raise Blur3dError(f"{folder / INDEX} is damaged ({error!s:.200}); {mend}") from None
    raise Blur3dError(f"{file}, which {INDEX} names, is missing or damaged; {mend}")


def _serialise(scene: Scene, folder: Path, fit: dict[str, Any]) -> tuple[dict[str, Any], bytes]:
    tensors: Tensors = {}
    index = _describe(scene, tensors)
    content = save({name: tensor.detach().contiguous().clone() for name, tensor in tensors.items()})
    capture = scene.capture and relative(scene.capture.resolve(), folder.resolve())
    outside = [relative(file, folder.resolve()) for file in scene.outside]
    index |= {"capture": capture, "outside": outside, "fit": fit, "tensors": _file_name(content)}
    return index | {"check": _checksum(index)}, content


def _checksum(index: dict[str, Any]) -> str:
    """Of all that the pictures and the motion depend on."""
    counted = {key: value for key, value in index.items() if key not in _UNCHECKED}
    return hashlib.sha256(json.dumps(counted, sort_keys=True).encode()).hexdigest()[:16]


def _write(index: dict[str, Any], content: bytes, folder: Path) -> None:
    write_bytes(folder / index["tensors"], content)
    write_json(folder / INDEX, index)


def _file_name(content: bytes) -> str:
    return f"fields-{hashlib.sha256(content).hexdigest()[:16]}.safetensors"


def _plain(record: Any) -> dict[str, Any]:
    """A dataclass of numbers and arrays, for JSON."""
    return {name: np.asarray(value).tolist() for name, value in vars(record).items()}


def _describe(scene: Scene, tensors: Tensors) -> dict[str, Any]:
    movers, backdrop, frames = scene.movers, scene.backdrop, scene.frames
    tensors.update({f"blur.{name}": value for name, value in movers.blur.state_dict().items()})
    return {
        "format": FORMAT,
        "version": VERSION,
        "notes": scene.notes,
        "frames": [frames.start, frames.stop, frames.step],
        "fps": scene.fps,
        "blur": movers.blur.name,
        "cameras": {
            name: asdict(view) | {"world_from_camera": view.world_from_camera.tolist()}
            for name, view in scene.cameras.items()
        },
        "held_out": scene.held_out,
        "gains": scene.gains.tolist(),
        "delays": movers.delays.tolist(),
        "world": _plain(scene.world),
        "static": {
            "shape": _put_grid(backdrop.grid, "static", tensors),
            "atlas": _plain(backdrop.atlas),
            "void": backdrop.void.tolist(),
            "distance": backdrop.distance,
        },
        "objects": [
            _put_body(body, f"objects.{i}", tensors) for i, body in enumerate(movers.bodies)
        ],
        "remainders": [
            _put_body(body, f"remainders.{i}", tensors) for i, body in enumerate(movers.remainders)
        ],
        "lamps": [_plain(lamp) for lamp in movers.lamps],
    }


def _build(index: dict[str, Any], tensors: Tensors) -> Scene:
    static, world, blur = index["static"], index["world"], MODELS[index["blur"]]()
    blur.load_state_dict({name: tensors[f"blur.{name}"] for name in blur.state_dict()})
    bodies, remainders = (
        tuple(_get_body(body, f"{kind}.{i}", tensors) for i, body in enumerate(index[kind]))
        for kind in ("objects", "remainders")
    )
    lamps = tuple(
        Lamp(
            **lamp
            | {name: torch.tensor(lamp[name]) for name in ("anchor", "direction", "strength")}
        )
        for lamp in index["lamps"]
    )
    atlas = Atlas(np.array(static["atlas"]["charts"]), np.array(static["atlas"]["boxes"]))
    grid = _get_grid(static["shape"], "static", tensors)
    return Scene(
        cameras={
            name: Viewpoint(
                Camera(**v["camera"]), np.array(v["world_from_camera"]), v["width"], v["height"]
            )
            for name, v in index["cameras"].items()
        },
        held_out=tuple(index["held_out"]),
        clock=Clock(range(*index["frames"]), index["fps"]),
        world=World(np.array(world["origin"]), np.array(world["rotation"]), world["scale"]),
        backdrop=Backdrop(grid, atlas, torch.tensor(static["void"]), static["distance"]),
        movers=Movers(blur, torch.tensor(index["delays"]), bodies, lamps, remainders),
        gains=np.array(index["gains"], np.float32),
        notes=tuple(index["notes"]),
    )


def _put_grid(grid: Grid, name: str, tensors: Tensors) -> list[int]:
    tensors[f"{name}.points"], tensors[f"{name}.filled"] = grid.points, grid.filled
    tensors[f"{name}.values"] = grid.values.half()
    return list(grid.shape)


def _get_grid(shape: list[int], name: str, tensors: Tensors) -> Grid:
    points, filled, values = (tensors[f"{name}.{part}"] for part in ("points", "filled", "values"))
    x, y, z = shape
    grid = Grid((x, y, z), points, filled, values.float())
    grid.check()
    return grid


def _put_body(body: Body, name: str, tensors: Tensors) -> dict[str, Any]:
    tensors.update({f"{name}.{part}": value for part, value in body.motion.tensors.items()})
    tensors[f"{name}.modes"] = body.modes
    return {
        "shape": _put_grid(body.grid, name, tensors),
        "origin": body.origin.tolist(),
        "cell": body.cell,
        "box": body.box.tolist(),
        "first": body.motion.first,
    }


def _get_body(record: dict[str, Any], name: str, tensors: Tensors) -> Body:
    parts = (tensors[f"{name}.{part}"] for part in ("path", "detail", "turn", "bend"))
    return Body(
        grid=_get_grid(record["shape"], name, tensors),
        origin=torch.tensor(record["origin"]),
        cell=record["cell"],
        motion=Motion(record["first"], *parts),
        box=torch.tensor(record["box"]),
        modes=tensors[f"{name}.modes"],
    )
