"""What every pose format is read into, before frames are selected and lenses straightened."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
from jaxtyping import Float
from scipy.spatial import KDTree

from blur3d.deblur.capture.clips import Clip
from blur3d.deblur.capture.lens import Lens
from blur3d.errors import Blur3dError

MAX_CAMERAS = 1000
_RIGID_TOLERANCE = 5e-3
"""Lets through a rotation that was printed with three decimals."""
_SAME_POSE = 1e-4

Unit = Literal["m", "mm", ""]
"""Empty where the format does not say, or the scale is arbitrary."""


@dataclass(frozen=True)
class Timing:
    """What a calibration tells of one camera's clock. Times are in seconds."""

    start_s: float | None = None
    """The mid-exposure of the first frame's middle row, on a clock that all cameras share."""
    fps: float | None = None
    """The rate of recording, where the clip states none or another."""
    exposure_s: float | None = None
    readout_s: float = 0.0
    """From the first stored row to the last."""


@dataclass(frozen=True, eq=False)
class Posed:
    """A clip with its calibration. The lens may be for another size of image."""

    name: str
    clip: Clip
    lens: Lens
    world_from_camera: Float[np.ndarray, "4 4"]
    bounds: tuple[float, float] | None = None
    valid_masks: tuple[Path, ...] = ()
    timing: Timing = Timing()
    alias: str = ""
    """The name by which the lab's own tools know the camera. `name` is the clip's."""
    corner: tuple[float, float] = (0.0, 0.0)
    """Where the clip's top left pixel lies in the picture that those tools calibrated."""


@dataclass
class Rig:
    layout: str
    source: Path
    """The file or folder that holds the poses."""
    cameras: list[Posed] = field(default_factory=list)
    unregistered: list[str] = field(default_factory=list)
    fps: float | None = None
    held_out: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unit: Unit = ""
    foreign_clocks: bool = False
    """Whether its file gives the starts of other clips than these."""
    scale_error: float = 0.0
    up: Float[np.ndarray, " 3"] | None = None


def rigid(
    rotation: Float[np.ndarray, "3 3"], position: Float[np.ndarray, " 3"], where: str
) -> Float[np.ndarray, "4 4"]:
    """A pose with an exact rotation. `where` names it if it is no rotation at all."""
    if not (np.isfinite(rotation).all() and np.isfinite(position).all()):
        raise Blur3dError(f"{where} has numbers that are not finite; calibrate that camera again")
    left, stretches, right = np.linalg.svd(rotation)
    if np.abs(stretches - 1).max() > _RIGID_TOLERANCE:
        raise Blur3dError(
            f"{where} is not rigid: it stretches by {stretches[-1]:.3g} to {stretches[0]:.3g}; "
            "scale only the positions, not the rotations"
        )
    if np.linalg.det(rotation) < 0:
        raise Blur3dError(f"{where} is not rigid: it is a mirror image; check its axes' signs")
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = left @ right, position
    return pose


def check_count(count: int, source: Path) -> None:
    if count > MAX_CAMERAS:
        raise Blur3dError(f"{source} has {count} cameras; keep at most {MAX_CAMERAS}")


def twins(poses: Mapping[str, Float[np.ndarray, "4 4"]]) -> list[tuple[str, str]]:
    """The pairs of cameras that have one pose, to the digits that a file keeps."""
    names, rows = list(poses), np.array([pose[:3] for pose in poses.values()])
    rows[..., 3] /= np.ptp(rows[..., 3], axis=0).max() or 1
    pairs = KDTree(rows.reshape(len(names), -1)).query_pairs(_SAME_POSE)
    return [(names[a], names[b]) for a, b in sorted(pairs)]


def listing(names: list[str], most: int = 6) -> str:
    """Names for a one-line message.

    >>> listing(["a", "b", "c"], most=2)
    'a, b and 1 more'
    """
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")
