"""A scene on disk: scene.json, and the safetensors file that it names."""

import hashlib
import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load, save

from blur3d.deblur.scene import format_1, layout
from blur3d.deblur.scene.parts import SceneParts
from blur3d.deblur.scene.soundness import check_index, check_parts
from blur3d.errors import Blur3dError
from blur3d.io.files import located, relative, write_bytes, write_json
from blur3d.io.outputs import Folder, guard
from blur3d.text import read_json

FORMAT, VERSION = "blur3d-scene", 3
INDEX = "scene.json"
CHECKPOINT = "checkpoint"

_TENSORS = r"fields-[0-9a-f]{16}\.safetensors"
_UNCHECKED = ("capture", "outside", "notes", "fit", "check")
_BUILDERS = {1: format_1.build, 2: layout.build, VERSION: layout.build}


def save_new_scene(scene: SceneParts, folder: Path, overwrite: bool) -> None:
    index, content = _serialise(scene, folder, {})
    with guard(Folder(folder, re.escape(INDEX)), overwrite=overwrite) as writing:
        _write(index, content, writing.drafts[0])
    _remove_other_tensors(folder, index)


def save_scene(scene: SceneParts, folder: Path, fit: dict[str, Any]) -> None:
    """Into a folder that the fit has claimed. An old scene is whole until the new one is."""
    index, content = _serialise(scene, folder, fit)
    _write(index, content, folder)
    _remove_other_tensors(folder, index)


def _remove_other_tensors(folder: Path, index: dict[str, Any]) -> None:
    """Only a scene names a file by such a digest."""
    for old in list(folder.iterdir()):
        if re.fullmatch(_TENSORS, old.name) and old.name != index["tensors"]:
            old.unlink()


def identity(scene: SceneParts) -> str:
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
    if index.get("version") not in tuple(_BUILDERS):
        raise Blur3dError(
            f"{folder / INDEX} has format version {index.get('version')}, and this blur3d reads "
            f"versions up to {VERSION}; upgrade blur3d"
        )
    return index


def load_fit(folder: Path) -> tuple[SceneParts, dict[str, Any]]:
    """The scene, and what the fit that saved it noted to resume. `format` is the scene's."""
    folder = folder.parent if folder.name == INDEX else folder
    index, mend = _read_index(folder), "copy the whole scene again, or fit with --overwrite"
    try:
        check_index(index)
        if index.get("check", _checksum(index)) != _checksum(index):
            raise ValueError("its numbers have changed since it was written")
        file = folder / Path(index["tensors"]).name
        content = file.read_bytes() if file.is_file() else b""
        if _file_name(content) == file.name:
            check_parts(scene := _BUILDERS[index["version"]](index, load(content)))
            capture = located(index["capture"], folder.resolve()) if index["capture"] else None
            outside = tuple(located(name, folder.resolve()) for name in index.get("outside", ()))
            files = (folder / INDEX).absolute(), file.absolute()
            scene = replace(scene, capture=capture, outside=outside, files=files)
            return scene, index["fit"] | {"format": index["version"]}
    except (LookupError, TypeError, ValueError, RuntimeError, SafetensorError) as error:
        raise Blur3dError(f"{folder / INDEX} is damaged ({error!s:.200}); {mend}") from None
    raise Blur3dError(f"{file}, which {INDEX} names, is missing or damaged; {mend}")


def _serialise(
    scene: SceneParts, folder: Path, fit: dict[str, Any]
) -> tuple[dict[str, Any], bytes]:
    described, tensors = layout.describe(scene)
    index = {"format": FORMAT} | described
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
