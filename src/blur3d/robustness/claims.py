"""Keeping the work of one set of settings from passing for that of another."""

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from blur3d.errors import Blur3dError
from blur3d.io.files import relative
from blur3d.io.outputs import in_the_way, remove_partials
from blur3d.io.receipts import is_record, read_record, write_record
from blur3d.io.tree import MARK, check_not_input, walk

SETTINGS = "settings.json"


def claim(
    folder: Path,
    settings: dict[str, Any],
    *,
    names: str = "",
    inputs: Iterable[Path] = (),
    overwrite: bool = False,
    adopt: str | None = None,
) -> None:
    """Records the settings of a locked folder's work, or checks that the recorded ones still hold.

    A folder whose run failed before it made anything takes new settings. So does one whose only
    work is in the subfolder `adopt`, which keeps its own records. With `overwrite`, the work of
    other settings goes: the files whose relative paths match `names`, unless they are `inputs`.
    """
    path, settings = folder / SETTINGS, portable(settings, folder)
    files = list(walk(folder, outputs=True)) if folder.exists() else []
    has_work = any(_is_work(name) and name.partition("/")[0] != adopt for name in files)
    is_ours = (folder / MARK).exists() or is_record(path) if path.exists() else not has_work
    if not is_ours:
        raise Blur3dError(f"{folder} already holds other files; give a new or empty folder")
    try:
        change = _change(portable(read_record(path), folder), settings) if path.exists() else None
        if change and has_work:
            raise in_the_way(folder, f"was made with another {change}")
    except Blur3dError:
        if not overwrite:
            raise
        check_not_input(stale := [folder / n for n in files if re.fullmatch(names, n)], inputs)
        for file in stale:
            file.unlink()
        has_work = False
    if not has_work:
        write_record(path, settings)
        (folder / MARK).touch()
    for each, inner, _ in os.walk(folder):
        inner[:] = [name for name in inner if name != adopt]
        remove_partials(Path(each))


def portable(value: Any, folder: Path) -> Any:
    """Settings as a file in `folder` stores them: absolute paths become relative to it."""
    if isinstance(value, dict):
        return {key: portable(each, folder) for key, each in value.items()}
    if isinstance(value, str) and Path(path := value.removeprefix("model:")).is_absolute():
        return value.removesuffix(path) + relative(Path(path).resolve(), folder.resolve())
    return json.loads(json.dumps(value))


def _change(stored: dict[str, Any], settings: dict[str, Any]) -> str | None:
    """The first setting that differs, in words."""
    old, new = _flat(stored), _flat(settings)
    changed = (key for key in old | new if old.get(key) != new.get(key))
    return next(
        (f"{key} ({old.get(key)!s:.40}, now {new.get(key)!s:.40})" for key in changed), None
    )


def _is_work(name: str) -> bool:
    return not name.rpartition("/")[2].startswith((SETTINGS, "events.out.tfevents"))


def _flat(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= (
            _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat
