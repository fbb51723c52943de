"""Writing a rig as the TOML that Pose2Sim and Anipose read, with our clocks in keys of its own."""

import json
import tomllib
from dataclasses import asdict
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from blur3d.deblur.capture.lab import clip_bytes, clip_digest, clip_fps
from blur3d.deblur.capture.lens import Lens
from blur3d.deblur.capture.names import last_number_key
from blur3d.deblur.capture.rig import PosedClip, Rig
from blur3d.geometry.camera import upright_from_stored


def as_toml(rig: Rig, **metadata: str) -> str:
    """Anipose looks a camera up by its name, and Pose2Sim by its place among the tables."""
    cameras = sorted(rig.cameras, key=lambda posed: last_number_key(posed.name))
    digits = len(str(len(cameras) - 1))
    tables = {f"cam_{index:0{digits}}": _table(posed) for index, posed in enumerate(cameras)}
    up = None if rig.up is None else rig.up.tolist()
    own = {"unit": rig.unit, "scale_error": rig.scale_error, "up": up, "notes": rig.notes}
    tables["metadata"] = {"adjusted": False, "error": 0.0, **own, **metadata}
    return "\n".join(
        f"[{name}]\n"
        + "".join(
            f"{k} = {json.dumps(v, ensure_ascii=False)}\n"
            for k, v in table.items()
            if v is not None
        )
        for name, table in tables.items()
    )


def metadata_of(text: str) -> dict[str, Any]:
    """Empty for any text that is no such file."""
    try:
        return tomllib.loads(text.replace("\xa0", " ")).get("metadata", {})
    except tomllib.TOMLDecodeError:
        return {}


def _table(posed: PosedClip) -> dict[str, Any]:
    lens = posed.lens.fitted(*posed.clip.size, posed.clip.path)
    camera_from_world = np.linalg.inv(posed.world_from_camera)
    coefficients, fisheye = _opencv(lens)
    name, (left, top) = posed.alias or posed.name, posed.corner
    return {
        "name": name,
        "size": [lens.width + round(left), lens.height + round(top)],
        "matrix": lens.camera.cropped(-left, -top).matrix.tolist(),
        "distortions": coefficients,
        "rotation": Rotation.from_matrix(camera_from_world[:3, :3]).as_rotvec().tolist(),
        "translation": camera_from_world[:3, 3].tolist(),
        "fisheye": fisheye,
        **asdict(posed.timing),
        "offset": [left, top] if left or top else None,
        "clip": None if name == posed.name else posed.name,
        "clip_bytes": clip_bytes(posed.clip),
        "clip_digest": clip_digest(posed.clip),
        "clip_fps": posed.timing.fps and clip_fps(posed.clip),
    }


def _opencv(lens: Lens) -> tuple[list[float], bool]:
    """OpenCV's coefficients, and whether of its fisheye. Other models are fitted with its five."""
    distortion = lens.distortion
    if distortion is None:
        return [0.0] * 5, False
    given = list(distortion.coefficients)
    if distortion.model == "OPENCV_FISHEYE":
        return given, True
    if (
        distortion.model == "FULL_OPENCV"
    ):  # Only (p2, p1) has a direction, and turns with the picture.
        given[3], given[2] = (
            upright_from_stored(distortion.orientation) @ (given[3], given[2])
        ).tolist()
        return given if any(given[5:]) else given[:5], False
    grid = np.meshgrid(np.linspace(0, lens.width, 20), np.linspace(0, lens.height, 20))
    rays = lens.camera.rays(np.reshape(grid, (2, -1)).T)
    x, y = flat = rays[:, :2].T
    r = x * x + y * y
    terms = (
        flat * r,
        flat * r**2,
        [2 * x * y, r + 2 * y * y],
        [r + 2 * x * x, 2 * x * y],
        flat * r**3,
    )
    shifts = (distortion.apply(rays).T - flat).ravel()
    return np.linalg.lstsq(np.reshape(terms, (5, -1)).T, shifts)[0].tolist(), False
