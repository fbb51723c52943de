"""What decides a job's results. These are the command line's options and the manifest's header."""

from dataclasses import dataclass, replace
from typing import Literal, TypeVar

from blur3d.depth import CAMERA_HEIGHT_M, CHECKPOINT, RANGE_M

Level = Literal["L1", "L2", "L3"]

FORMAT = 5
"""That of a new job's manifest. A job begun in an earlier one keeps the rules of that time."""

DEPTH_SOURCES = ("model", "ground", "embedded")
"""The values of --depth that name no file."""
LEVEL_OPTIONS = ("level", "anxiety", "near", "rotation", "drive")
MOTION_OPTIONS = ("streak", "platform", "motion", "exposure", "turn", "speed", "readout", "imu")


@dataclass(frozen=True)
class DepthModel:
    """The depth model."""

    depth_model: str = CHECKPOINT
    """A Depth Anything checkpoint, relative or metric: a hub name or a folder."""
    depth_range: tuple[float, float] | None = None
    """The metres of the nearest and farthest pixels of relative depth. Else 2 and 100 stand in."""
    depth_scaling: Literal["short-side", "least"] = "short-side"
    """Give the short side the model's size, as its authors do, or the side that is closer to it."""


@dataclass(frozen=True)
class SceneInputs(DepthModel):
    """Where each image's depth and camera come from."""

    depth: str | None = None
    """A depth file, a folder of them, "model" (estimated), "ground" (flat) or "embedded" (HEIC).
    Given with no motion, it chooses the paper's levels."""
    depth_scale: float | None = None
    """The depth file's units per metre: 256 for KITTI, 1000 for millimetres."""
    depth_kind: Literal["depth", "inverse", "disparity", "relative", "packed"] | None = None
    """What the depth file holds, where its name and values do not tell."""
    inspect_depth: bool = True
    """Refuse depth files that look normalised or inverse, and take a saturated sky for far."""
    camera: str | None = None
    """fx,fy,cx,cy, a calibration file or a folder of them. Else EXIF, else an assumed view."""
    camera_height: float = CAMERA_HEIGHT_M
    """Metres above the ground, for --depth ground."""
    keep: str | None = None
    """An image that is bright where things move with the camera and stay sharp, like a bonnet."""
    keep_by: Literal["brightness", "alpha"] | None = None
    """What counts in a mask that is partly clear, where the two give different shapes."""
    transfer: Literal["srgb", "linear"] | None = None
    """What the images' numbers are. By default their profile or gamma tells; without one, floats
    are linear light and integers sRGB."""


@dataclass(frozen=True)
class Moving:
    """The camera's motion. A number may be a fraction, as 1/120, or a range, as 0.2..1.5."""

    streak: str | None = None
    """The median streak in pixels. By default 2% of the picture's longer side."""
    platform: Literal["handheld", "car", "drone", "legged"] | None = None
    """Typical ranges of exposure, turn, speed, readout and noise, which the options change."""
    motion: str | None = None
    """A motion.json in place of a platform."""
    exposure: str | None = None
    """Seconds; by default 1/60. With --trajectory, "all" takes the whole file."""
    turn: str | None = None
    """Radians a second."""
    speed: str | None = None
    """Metres a second. It needs --depth."""
    readout: str | None = None
    """A rolling shutter's seconds from the first row to the last."""
    imu: str | None = None
    """A gyro or pose log (EuRoC, Gyroflow, TUM, a GoPro's video) to take the exposure from."""
    imu_axes: str | None = None
    """Where the logger's x, y and z point, as FLU for forward, left, up. By default as the
    camera's, RDF, or as the log states."""
    at: float | None = None
    """The exposure's middle, in seconds on the log's own clock. With --imu, it is drawn if not
    given. For a clip it is the first frame's."""
    lamps: bool = True
    """Let clipped lamps leave bright trails. The paper's levels never do."""


@dataclass(frozen=True)
class Shaking(SceneInputs, Moving):
    """How each image's blur is drawn and rendered, whatever its level."""

    model: Literal["physical", "paper"] = "physical"
    """The physical model has linear light and occlusion; the paper's is its Eq. 2."""
    seed: int = 0
    """Together with a file's relative path, it decides that file's path and noise."""
    anxiety: Literal["A1", "A2", "A3"] | None = None
    """How erratic a level's path is. By default each file draws one."""
    near: float | None = None
    """The metres that the level refers to. By default each image's nearest things."""
    rotation: float = 0.0
    """The share of a level's streak, 0 to 1, that comes from turning."""
    drive: float = 0.0
    """Metres of steady travel forwards under a level: speed × exposure time."""
    noise: tuple[float, float] | None = None
    """Shot and read noise to add after the blur, such as 0.0002 0.001."""
    exif: bool = True
    """Keep each picture's EXIF, without its location."""


@dataclass(frozen=True)
class Blurring(Shaking):
    """The settings of `blur3d blur`."""

    level: Level | None = None
    """The paper's method: the nearest things streak by up to 0.4, 1 or 2% of the focal length.
    With --depth alone it is L2."""
    trajectory: str | None = None
    """A measured path in place of a drawn one: a TUM, EuRoC, KITTI or headed table of poses."""
    pose_rate: float | None = None
    """Rows a second, for a trajectory without times: 10 for KITTI."""
    instances: str | None = None
    """A picture of each pixel's object number, or a folder of them."""
    travel: str | None = None
    """JSON, or a folder of it: by those numbers, each moving object's x, y and z in metres over
    the exposure."""
    flow: str | None = None
    """In place of those two: each pixel's own travel in pixels, as .flo, .npy or KITTI's PNG."""


@dataclass(frozen=True)
class ClipBlurring(Blurring):
    """The settings of `blur3d blur` for a video, or for numbered frames as one clip."""

    shutter: float | None = None
    """Blur a clip by its own motion, over this share of a frame: 0.5 is a 180° shutter."""
    fps: float | None = None
    """The rate of a folder of frames (30 if not given), or of a stream that has none."""
    frames: str = ":"
    """The part of a clip to write, as START:STOP."""


@dataclass(frozen=True)
class Copying(Shaking):
    """The settings of `blur3d testsets`."""

    images: tuple[str, ...] = ()
    """Patterns for the files to blur, such as 'val/*.png'. By default the names must tell."""
    only: tuple[str, ...] = ()
    """Patterns for the files to take at all, such as '*/val/*'."""


Settings = TypeVar("Settings", bound=DepthModel)


def given(settings: DepthModel, *options: str) -> list[str]:
    """Those of the options that the user set."""
    defaults = type(settings)()
    return [o for o in options if getattr(settings, o, None) != getattr(defaults, o, None)]


def method_of(settings: Shaking) -> Literal["trajectory", "motion", "level", "still"]:
    """What moves the camera."""
    if given(settings, "trajectory"):
        return "trajectory"
    if given(settings, *MOTION_OPTIONS):
        return "motion"
    if given(settings, *LEVEL_OPTIONS):
        return "level"
    if given(settings, "instances", "travel", "flow"):
        return "still"
    return (
        "level" if isinstance(settings, Copying) or given(settings, "depth", "model") else "motion"
    )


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
