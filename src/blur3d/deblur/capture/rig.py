"""What every pose format is read into, before frames are selected and images undistorted."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from jaxtyping import Float
from scipy.spatial import KDTree

from blur3d.deblur.capture.clips import Clip
from blur3d.deblur.capture.lens import Lens
from blur3d.io.calibration.labs import Timing, Unit

_SAME_POSE = 1e-4


@dataclass(frozen=True, eq=False)
class PosedClip:
    """A clip with its calibration. The lens may be for another size of image."""

    name: str
    clip: Clip
    lens: Lens
    world_from_camera: Float[np.ndarray, "4 4"]
    bounds: tuple[float, float] | None = None
    valid_masks: tuple[Path, ...] = ()
    timing: Timing = field(default_factory=Timing)
    alias: str = ""
    """The name by which the lab's own tools know the camera. `name` is the clip's."""
    corner: tuple[float, float] = (0.0, 0.0)
    """Where the clip's top left pixel lies in the picture that those tools calibrated."""


@dataclass
class Rig:
    layout: str
    source: Path
    """The file or folder that holds the poses."""
    cameras: list[PosedClip] = field(default_factory=list)
    unregistered: list[str] = field(default_factory=list)
    fps: float | None = None
    held_out: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unit: Unit = ""
    foreign_clocks: bool = False
    """Whether its file gives the starts of other clips than these."""
    scale_error: float = 0.0
    up: Float[np.ndarray, " 3"] | None = None


def coincident_cameras(poses: Mapping[str, Float[np.ndarray, "4 4"]]) -> list[tuple[str, str]]:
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
