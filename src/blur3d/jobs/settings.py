"""What decides a job's results. These are the command line's options and the manifest's header."""

from dataclasses import dataclass, replace
from typing import Literal, TypeVar

from blur3d.depth import CAMERA_HEIGHT_M, CHECKPOINT, RANGE_M

Level = Literal["L1", "L2", "L3"]

DEPTH_SOURCES = ("model", "ground", "embedded")
"""The values of --depth that name no file."""


@dataclass(frozen=True)
class Estimate:
    """The depth model."""

    depth_model: str = CHECKPOINT
    """A Depth Anything checkpoint, relative or metric: a hub name or a folder."""
    depth_range: tuple[float, float] | None = None
    """The metres of the nearest and farthest pixels of relative depth. Else 2 and 100 stand in."""
    depth_scaling: Literal["short-side", "least"] = "short-side"
    """Give the short side the model's size, as its authors do, or the side that is closer to it."""


@dataclass(frozen=True)
class Scene(Estimate):
    """Where each image's depth and camera come from."""

    depth: str = "model"
    """A depth file, a folder of them, "model" (estimated), "ground" (flat) or "embedded" (HEIC)."""
    depth_scale: float | None = None
    """The depth file's units per metre: 256 for KITTI, 1000 for millimetres."""
    depth_kind: Literal["depth", "inverse", "disparity", "relative", "packed"] | None = None
    """What the depth file holds, where its name and values do not tell."""
    inspect_depth: bool = True
    """Refuse depth files that look normalised or inverse, and take a saturated sky for far."""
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
    exif: bool = True
    """Keep each picture's EXIF, without its location."""


@dataclass(frozen=True)
class Blurring(Shaking):
    """The settings of `blur3d blur`."""

    level: Level | None = None
    """The nearest things streak by up to 0.4, 1 or 2% of the focal length. By default L2."""
    trajectory: str | None = None
    """A measured path in place of a drawn one: a TUM, EuRoC, KITTI or headed table of poses."""
    exposure: str | None = None
    """The seconds to take out of a longer --trajectory, such as 1/120, or "all"."""
    at: float | None = None
    """The middle of that exposure, in seconds on the trajectory's own clock."""
    pose_rate: float | None = None
    """Rows a second, for a trajectory without times: 10 for KITTI."""


@dataclass(frozen=True)
class Copying(Shaking):
    """The settings of `blur3d testsets`."""

    images: tuple[str, ...] = ()
    """Patterns for the files to blur, such as 'val/*.png'. By default the names must tell."""
    only: tuple[str, ...] = ()
    """Patterns for the files to take at all, such as '*/val/*'."""


Settings = TypeVar("Settings", bound=Estimate)


def as_in_format_1(settings: Settings) -> Settings:
    """With the options that a format 1 manifest lacks set as its results were made."""
    made_with = {
        "depth_range": settings.depth_range or RANGE_M,
        "depth_scaling": "least",
        "inspect_depth": False,
        "exif": False,
        "exposure": getattr(settings, "exposure", None)
        or (getattr(settings, "trajectory", None) and "all"),
    }
    return replace(settings, **{k: v for k, v in made_with.items() if hasattr(settings, k)})  # type: ignore[arg-type]
