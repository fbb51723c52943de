"""Intrinsics from JSON (ours, Cityscapes), KITTI and Middlebury files."""

import math
import re
from dataclasses import dataclass, replace
from pathlib import Path

from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera
from blur3d.io.files import read_json, read_text

_CITYSCAPES_SIZE = (2048, 1024)
_KITTI_COLOUR_CAMERA = 2


@dataclass(frozen=True)
class Calibration:
    """A camera, and what else its file tells."""

    camera: Camera
    size: tuple[float, float] | None = None
    """The width and height that were calibrated."""
    baseline: float | None = None
    """Of the stereo pair, in metres."""
    disparity_offset: float = 0.0

    def for_image(self, width: int, height: int) -> "Calibration":
        """The calibration of an image of this size, which may be a resized one."""
        if self.size is None:
            if not (0 <= self.camera.cx <= width and 0 <= self.camera.cy <= height):
                raise Blur3dError(
                    f"the calibration's principal point ({self.camera.cx:g}, {self.camera.cy:g}) "
                    f"lies outside the {width}×{height} image; give its own fx,fy,cx,cy"
                )
            return self
        x, y = width / self.size[0], height / self.size[1]
        if abs(x / y - 1) > 0.01 + 1 / min(width, height):
            raise Blur3dError(
                f"the calibration is for {self.size[0]:g}×{self.size[1]:g} and the image is "
                f"{width}×{height}, another aspect ratio; give its own --camera fx,fy,cx,cy"
            )
        camera, offset = self.camera.scaled(x, y), self.disparity_offset * x
        return replace(self, camera=camera, size=(width, height), disparity_offset=offset)


def read_calibration(path: Path | str, kitti_camera: int = _KITTI_COLOUR_CAMERA) -> Calibration:
    """Tells the format from the content. Of KITTI's four cameras, 2 is the left colour one."""
    path = Path(path)
    text = read_text(path)
    try:
        if text.lstrip().startswith("{"):
            calibration = _from_json(read_json(path))
        else:
            calibration = _from_rows(_rows(text), kitti_camera)
        numbers = (*(calibration.size or ()), calibration.baseline or 1)
        if not all(0 < n < math.inf for n in numbers) or not math.isfinite(
            calibration.disparity_offset
        ):
            raise ValueError("its size and baseline must be numbers above 0")
    except KeyError as error:
        raise Blur3dError(f"{path} is a calibration without {error}") from None
    except (TypeError, ValueError, AttributeError, Blur3dError) as error:
        raise Blur3dError(f"cannot read the calibration {path}: {error}") from None
    return calibration


def kitti_camera_of(image: Path) -> int:
    """Which camera took it, from a folder such as image_03 or image_3."""
    numbers = re.findall(r"/image_0?([0-3])(?=/)", image.absolute().as_posix())
    return int(numbers[-1]) if numbers else _KITTI_COLOUR_CAMERA


def _from_json(fields: dict) -> Calibration:
    if "intrinsic" in fields:
        camera = Camera(*(fields["intrinsic"][key] for key in ("fx", "fy", "u0", "v0")))
        return Calibration(camera, _CITYSCAPES_SIZE, float(fields["extrinsic"]["baseline"]))
    camera = Camera(*(fields[key] for key in ("fx", "fy", "cx", "cy")))
    sized = "width" in fields or "height" in fields
    size = (float(fields["width"]), float(fields["height"])) if sized else None
    return Calibration(camera, size, float(fields["baseline"]) if "baseline" in fields else None)


def _rows(text: str) -> dict[str, list[str]]:
    """KITTI's `name: values` and Middlebury's `name=[values; values]`."""
    rows: dict[str, list[str]] = {}
    for name, rest in re.findall(r"^\s*(\w+)[ \t]*[:=](.*)", text, re.MULTILINE):
        values = re.findall(r"[^\s;\[\]]+", rest.partition("#")[0])
        if rows.setdefault(name, values) != values:
            raise ValueError(f"it gives {name} twice")
    return rows


def _from_rows(rows: dict[str, list[str]], index: int) -> Calibration:
    def numbers(name: str, count: int) -> list[float]:
        if len(rows[name]) != count:
            raise ValueError(f"{name} has {len(rows[name])} values, not {count}")
        return [float(value) for value in rows[name]]

    if "cam0" in rows:
        k, size = numbers("cam0", 9), (*numbers("width", 1), *numbers("height", 1))
        (baseline_mm,), (offset,) = numbers("baseline", 1), numbers("doffs", 1)
        return Calibration(
            Camera(k[0], k[4], k[2], k[5]), (size[0], size[1]), baseline_mm / 1000, offset
        )
    for prefix in ("P_rect_0", "P"):
        if f"{prefix}{index}" in rows:
            p = numbers(f"{prefix}{index}", 12)
            camera, partner = Camera(p[0], p[5], p[2], p[6]), f"{prefix}{index ^ 1}"
            baseline = abs(p[3] - numbers(partner, 12)[3]) / p[0] if partner in rows else None
            if f"S_rect_0{index}" not in rows:
                return Calibration(camera, None, baseline)
            width, height = numbers(f"S_rect_0{index}", 2)
            return Calibration(camera, (width, height), baseline)
    raise ValueError(
        "it is not JSON with fx, fy, cx and cy, nor Cityscapes', KITTI's or Middlebury's"
    )
