"""Telling a calibration's format from its content."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from blur3d.io.calibration.colmap import camera_of_image, is_colmap
from blur3d.io.calibration.fields import from_fields
from blur3d.io.calibration.parsing import parse_yaml, reading
from blur3d.io.calibration.stereo import from_stereo, is_stereo
from blur3d.io.calibration.value import Calibration, camera_of
from blur3d.text import read_text
from blur3d.text.tables import Row, Table, is_number, number, read_table

_FIELD = re.compile(r"^[ \t]*[\w.]+[ \t]*:[ \t]*\S", re.MULTILINE)
_MATRIX = re.compile(r"(\w+\s*=\s*)?([\w.]+\()?(?P<numbers>\[[^=]*\])(, dtype=[\w.]+)?\)?;?")
"""As JSON has one, or as NumPy, PyTorch and MATLAB print one."""
_FORMATS = (
    "it is not JSON with fx, fy, cx and cy, nor a camera matrix, nor a file of OpenCV, ROS, "
    "Kalibr, Open3D, nerfstudio, COLMAP, Cityscapes, KITTI or Middlebury"
)


def read_calibration(
    path: Path | str, image: Path | None = None, *, distorted: bool = False
) -> Calibration:
    """`image` picks the camera in a file of several: by its name, or by KITTI's image_03.

    A caller that will use the distortion says so, and one that cannot be read is then refused. For
    any other caller a fisheye is.
    """
    with reading(path := Path(path)):
        if calibration := _read(path, image and image.absolute()):
            if distorted and calibration.unread:
                raise ValueError(calibration.unread)
            if not distorted and calibration.distortion and calibration.distortion.is_fisheye:
                raise ValueError(
                    "its fisheye is far from a pinhole; undistort the images, and give their "
                    "calibration"
                )
            return calibration
        raise ValueError(_FORMATS)


def _read(path: Path, image: Path | None) -> Calibration | None:
    suffix = path.suffix.lower()
    if suffix == ".bin":
        return camera_of_image(path, image)
    if suffix == ".npy":
        return Calibration(camera_of(np.lib.format.open_memmap(path, "r")))
    if suffix == ".npz":
        with np.load(path) as arrays:
            return from_fields(arrays, path, image)
    text = read_text(path).strip()
    if matrix := _MATRIX.fullmatch(text):
        words = re.findall(r"[^\s,;\[\]]+", matrix["numbers"])
        return Calibration(camera_of(words)) if all(map(is_number, words)) else None
    if text.startswith("{") or (suffix == ".json" and not text.startswith("[")):
        return from_fields(json.loads(text), path, image)
    if text.startswith("<"):
        return from_fields(_from_xml(ElementTree.fromstring(text)), path, image)
    if is_stereo(text):
        return from_stereo(text, image)
    if is_colmap(text):
        return camera_of_image(path, image)
    if suffix == ".csv" or not (suffix in (".yml", ".yaml") or _FIELD.search(text)):
        return _from_table(read_table(path))
    fields = parse_yaml(text)
    return from_fields(fields, path, image) if isinstance(fields, dict) else None


def _from_table(table: Table) -> Calibration | None:
    """A matrix, or one row under the names of its columns."""
    if not table.rows:
        return None
    first, above = table.rows[0], [row for row in table.above if not row.comment]
    for header in table.above if len(table.rows) == 1 else ():
        named = dict(zip(header.cells, first.cells, strict=False))
        values = {name: number(cell) if is_number(cell) else cell for name, cell in named.items()}
        if len(header.cells) == len(first.cells) and (
            calibration := from_fields(values, table.path, None)
        ):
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
