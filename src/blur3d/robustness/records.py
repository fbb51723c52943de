"""Keeping the work of one set of settings from passing for that of another."""

import json
from pathlib import Path
from typing import Any

from blur3d.errors import Blur3dError
from blur3d.io.files import PARTIAL_PREFIX, read_json, write_json

VERSION = 1
SETTINGS = "settings.json"

_KEY = "blur3d.robustness"


def claim(folder: Path, settings: dict[str, Any], adopt: str | None = None) -> None:
    """Records the settings of a folder's work, or checks that the recorded ones still hold.

    A folder whose run failed before it made anything takes new settings. So does one whose only
    work is in the subfolder `adopt`, which keeps its own records.
    """
    path = folder / SETTINGS
    stored = read_record(path) if path.exists() else None
    for leftover in folder.glob(f"{PARTIAL_PREFIX}*"):
        leftover.unlink(missing_ok=True)
    paths = (path for path in folder.rglob("*") if path.relative_to(folder).parts[0] != adopt)
    if not any(map(_is_work, paths)):
        write_record(path, settings)
        return
    if stored is None:
        raise Blur3dError(f"{folder} already holds other files; give a new or empty folder")
    old, new = _flat(stored), _flat(json.loads(json.dumps(settings)))
    for key, value in old.items():
        if value != new.get(key):
            raise Blur3dError(
                f"{folder} was made with another {key} ({value!s:.40}, now "
                f"{new.get(key)!s:.40}); use the same, or give a new folder"
            )


def write_record(path: Path, content: dict[str, Any]) -> None:
    write_json(path, {_KEY: VERSION, **content})


def read_record(path: Path) -> dict[str, Any]:
    stored = read_json(path)
    version = stored.pop(_KEY, None) if isinstance(stored, dict) else None
    if not isinstance(version, int):
        raise Blur3dError(f"{path} was written by something else; give a new or empty folder")
    if version > VERSION:
        raise Blur3dError(f"{path} has format version {version}; upgrade blur3d to read it")
    return stored


def _is_work(path: Path) -> bool:
    return path.is_file() and not path.name.startswith((".", SETTINGS, "events.out.tfevents"))


def _flat(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= (
            _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat
