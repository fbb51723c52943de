"""What decides a job's results. These are the command line's options and the manifest's header."""

from dataclasses import dataclass
from typing import Literal

from blur3d.depth import CAMERA_HEIGHT_M, CHECKPOINT, RANGE_M

Level = Literal["L1", "L2", "L3"]


@dataclass(frozen=True)
class Estimate:
    """The depth model."""

    depth_model: str = CHECKPOINT
    """A Depth Anything checkpoint, relative or metric: a hub name or a folder."""
    depth_range: tuple[float, float] = RANGE_M
    """The metres that a relative model's nearest and farthest pixels are taken to be."""


@dataclass(frozen=True)
class Scene(Estimate):
    """Where each image's depth and camera come from."""

    depth: str = "model"
    """A depth file, a folder of them, "model" to estimate depth, or "ground" for flat ground."""
    depth_scale: float | None = None
    """The depth file's units per metre: 256 for KITTI, 1000 for millimetres."""
    depth_kind: Literal["depth", "inverse", "disparity"] | None = None
    """What the depth file holds, where its name and format do not tell."""
    camera: str | None = None
    """fx,fy,cx,cy, a calibration file or a folder of them. Else EXIF, else a 65° view."""
    camera_height: float = CAMERA_HEIGHT_M
    """Metres above the ground, for --depth ground."""
    keep: str | None = None
    """An image that is bright where things move with the camera and stay sharp, like a bonnet."""


@dataclass(frozen=True)
class Shaking(Scene):
    """How each image's blur is drawn and rendered, whatever its level."""

    model: Literal["physical", "paper"] = "physical"
    """The physical model has linear light and occlusion; the paper's is its Eq. 2."""
    seed: int = 0
    """Together with a file's relative path, it decides that file's path and noise."""
    anxiety: Literal["A1", "A2", "A3"] | None = None
    """How erratic the path is. By default each file draws one."""
    near: float | None = None
    """The metres that the level refers to. By default each image's nearest things."""
    rotation: float = 0.0
    """The share of the streak, 0 to 1, that comes from turning."""
    drive: float = 0.0
    """Metres of steady travel forwards during the exposure: speed × exposure time."""
    noise: tuple[float, float] | None = None
    """Shot and read noise to add after the blur, such as 0.0002 0.001."""


@dataclass(frozen=True)
class Blurring(Shaking):
    """The settings of `blur3d blur`."""

    level: Level | None = None
    """The nearest things streak by up to 0.4, 1 or 2% of the focal length. By default L2."""
    trajectory: str | None = None
    """A measured path in place of a drawn one: a TUM file that spans one exposure."""


@dataclass(frozen=True)
class Copying(Shaking):
    """The settings of `blur3d testsets`."""

    images: tuple[str, ...] = ()
    """Patterns for the files to blur, such as 'val/*.png'. By default the names must tell."""
    only: tuple[str, ...] = ()
    """Patterns for the files to take at all, such as '*/val/*'."""
