"""KITTI's `name: values` and Middlebury's `name=[values; values]`."""

import re
from pathlib import Path

from blur3d.io.calibration.value import Calibration, camera_of

_KITTI_COLOUR_CAMERA = 2


def is_stereo(text: str) -> bool:
    return bool(re.search(r"^\s*(cam0\s*=|(P|P_rect_0)[0-3]\s*:\s*[-+\d])", text, re.MULTILINE))


def from_stereo(text: str, image: Path | None) -> Calibration:
    """Of KITTI's four cameras, a folder such as image_03 picks one. 2 is the left colour one."""
    rows: dict[str, list[str]] = {}
    for name, rest in re.findall(r"^\s*(\w+)[ \t]*[:=](.*)", text, re.MULTILINE):
        values = re.findall(r"[^\s;\[\]]+", rest.partition("#")[0])
        if rows.setdefault(name, values) != values:
            raise ValueError(f"it gives {name} twice")

    def numbers(name: str, count: int) -> list[float]:
        if len(rows[name]) != count:
            raise ValueError(f"{name} has {len(rows[name])} values, not {count}")
        return [float(value) for value in rows[name]]

    if "cam0" in rows:
        (width,), (height,) = numbers("width", 1), numbers("height", 1)
        (baseline_mm,), (offset,) = numbers("baseline", 1), numbers("doffs", 1)
        camera = camera_of(numbers("cam0", 9))
        return Calibration(camera, (width, height), baseline_mm / 1000, offset)
    folders = re.findall(r"/image_0?([0-3])(?=/)", image.as_posix() if image else "")
    index = int(folders[-1]) if folders else _KITTI_COLOUR_CAMERA
    prefix = "P_rect_0" if f"P_rect_0{index}" in rows else "P"
    p, partner = numbers(f"{prefix}{index}", 12), f"{prefix}{index ^ 1}"
    camera = camera_of(p)
    baseline = abs(p[3] - numbers(partner, 12)[3]) / p[0] if partner in rows else None
    if f"S_rect_0{index}" not in rows:
        return Calibration(camera, None, baseline)
    width, height = numbers(f"S_rect_0{index}", 2)
    return Calibration(camera, (width, height), baseline)
