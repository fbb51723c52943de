"""Telling a calibration's format from its content."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tokenize import TokenError
from typing import Any
from xml.etree import ElementTree
from zipfile import BadZipFile

import numpy as np
import yaml

from blur3d.errors import Blur3dError
from blur3d.io.calibration.colmap import is_colmap, read_colmap
from blur3d.io.calibration.fields import from_fields
from blur3d.io.calibration.stereo import from_stereo, is_stereo
from blur3d.io.calibration.value import Calibration, Undecided, camera_of
from blur3d.text import read_text
from blur3d.text.tables import Row, Table, is_number, number, read_table

_MAX_BYTES = 100_000_000
_FIELD = re.compile(r"^[ \t]*[\w.]+[ \t]*:[ \t]*\S", re.MULTILINE)
_MATRIX = re.compile(r"(\w+\s*=\s*)?([\w.]+\()?(?P<numbers>\[[^=]*\])(, dtype=[\w.]+)?\)?;?")
"""As JSON has one, or as NumPy, PyTorch and MATLAB print one."""
_FAULTS = (TypeError, ValueError, AttributeError, IndexError, RecursionError, OverflowError)
_FORMATS = (
    "it is not JSON with fx, fy, cx and cy, nor a camera matrix, nor a file of OpenCV, ROS, "
    "Kalibr, Open3D, nerfstudio, COLMAP, Cityscapes, KITTI or Middlebury"
)


def read_calibration(path: Path | str, image: Path | None = None) -> Calibration:
    """`image` picks the camera in a file of several: by its name, or by KITTI's image_03."""
    with reading(path := Path(path)):
        if calibration := _read(path, image and image.absolute()):
            return calibration
        raise ValueError(_FORMATS)


def parse_yaml(text: str) -> Any:
    """The first document, as text, lists and maps. OpenCV's first line, %YAML:1.0, is not YAML."""
    text = re.sub(r"\A\s*%YAML.*", "", text).replace("\xa0", " ").expandtabs(4)
    return next(yaml.load_all(text, yaml.BaseLoader), None)  # ROS echoes one for each message.


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns whatever a parser raises into one line that names the file."""
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise ValueError(f"it is over the limit of {_MAX_BYTES:,} bytes")
        yield
        return
    except Undecided as error:
        raise Undecided(f"cannot use the calibration {path}: {error}") from None
    except KeyError as error:
        raise Blur3dError(f"{path} is a calibration without {error}") from None
    except json.JSONDecodeError as error:
        cause = f"it is not valid JSON: {error}"
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = f"it is not valid YAML: line {line}: {error.problem}"
    except (
        *_FAULTS,
        OSError,
        EOFError,
        BadZipFile,
        yaml.YAMLError,
        SyntaxError,
        TokenError,
    ) as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
    raise Blur3dError(
        cause if str(path) in cause else f"cannot read the calibration {path}: {cause}"
    )


def _read(path: Path, image: Path | None) -> Calibration | None:
    suffix = path.suffix.lower()
    if suffix == ".bin":
        return read_colmap(path, image)
    if suffix == ".npy":
        return Calibration(camera_of(np.lib.format.open_memmap(path, "r")))
    if suffix == ".npz":
        with np.load(path) as arrays:
            return from_fields(arrays, image)
    text = read_text(path).strip()
    if matrix := _MATRIX.fullmatch(text):
        words = re.findall(r"[^\s,;\[\]]+", matrix["numbers"])
        return Calibration(camera_of(words)) if all(map(is_number, words)) else None
    if text.startswith("{") or (suffix == ".json" and not text.startswith("[")):
        return from_fields(json.loads(text), image)
    if text.startswith("<"):
        return from_fields(_from_xml(ElementTree.fromstring(text)), image)
    if is_stereo(text):
        return from_stereo(text, image)
    if is_colmap(text):
        return read_colmap(path, image)
    if suffix == ".csv" or not (suffix in (".yml", ".yaml") or _FIELD.search(text)):
        return _from_table(read_table(path))
    fields = parse_yaml(text)
    return from_fields(fields, image) if isinstance(fields, dict) else None


def _from_table(table: Table) -> Calibration | None:
    """A matrix, or one row under the names of its columns."""
    if not table.rows:
        return None
    first, above = table.rows[0], [row for row in table.above if not row.comment]
    for header in table.above if len(table.rows) == 1 else ():
        named = dict(zip(header.cells, first.cells, strict=False))
        values = {name: number(cell) if is_number(cell) else cell for name, cell in named.items()}
        if len(header.cells) == len(first.cells) and (calibration := from_fields(values, None)):
            return calibration
    if above and sum(map(is_number, above[-1].cells)) > 1 and len(table.rows) < 3:
        raise table.fault(above[-1], "expected a row of numbers")
    width, rows = len(first.filled), [Row(row.line, row.filled) for row in table.rows]
    if len(rows) == 1 and width < 9:
        raise ValueError(f"its {width} numbers need a line of names above, such as fx fy cx cy")
    return Calibration(camera_of(replace(table, rows=rows).numbers(width, range(width))))


def _from_xml(element: ElementTree.Element) -> Any:
    if len(element):
        return {child.tag: _from_xml(child) for child in element}
    words = (element.text or "").split()
    return words[0] if len(words) == 1 else words
