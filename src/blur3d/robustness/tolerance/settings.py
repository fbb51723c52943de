"""The question that is put to a model. These are the command line's options."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from blur3d.errors import Blur3dError

TaskName = Literal["detection", "classification", "segmentation", "depth"]


@dataclass(frozen=True)
class Question:
    """The camera, its motion, and what counts as good enough.

    A number may be a fraction, as 1/120, or a range, as 0.2..1.5. Each image draws its own value
    from a range, but the range of what is swept gives the sweep's ends.
    """

    platform: Literal["handheld", "car", "drone", "legged"] | None = None
    """Typical ranges of turn, speed, readout and noise, which the options change."""
    motion: Path | None = None
    """A motion.json in place of a platform."""
    turn: str | None = None
    """Radians a second. With no motion at all, it is 1."""
    exposure: str | None = None
    """Seconds. One exposure, without one turn rate, sweeps the turn rate."""
    speed: str | None = None
    """Metres a second. It needs --depth."""
    readout: str | None = None
    """A rolling shutter's seconds from the first row to the last."""
    noise: tuple[float, float] | None = None
    """The sensor's shot and read noise, such as 0.0002 0.001. Shorter exposures get more."""
    noise_at: str | None = None
    """The exposure at which that noise, or the platform's, holds. With --noise it is 1/60."""
    steps: tuple[str, ...] = ()
    """The exposures, or turn rates, to try. By default they double, from hardly any blur to a
    streak of about 8% of the picture."""
    keep: float = 0.8
    """The share of the sharp images' result that must remain, by its whole 95% interval."""
    labels: Path | None = None
    """COCO's JSON; a folder of YOLO's text, masks or depth maps; or, for class folders, IMAGES
    again. Without labels it measures agreement with the model's own sharp predictions."""
    confidence: float = 0.5
    """The score from which a detection counts. mAP takes all of them."""
    fov: float | None = None
    """Degrees across the longer side. Else --camera, else EXIF, else 65."""
    camera: str | None = None
    """fx,fy,cx,cy, a calibration file or a folder of them."""
    depth: str | None = None
    """For a speed: a folder of depth maps, or "ground" (flat)."""
    depth_scale: float | None = None
    """Those maps' units per metre: 256 for KITTI, 1000 for millimetres."""
    depth_kind: Literal["depth", "inverse", "disparity", "packed"] | None = None
    """What those maps hold, or else the depth labels, where names and values do not tell."""
    limit: int | None = None
    """Take only this many images, evenly spaced."""
    seed: int = 0
    """Together with an image's relative path, it decides that image's motion and noise."""

    def __post_init__(self) -> None:
        if not 0 < self.keep <= 1:
            raise Blur3dError(f"--keep is a share above 0 and up to 1, as 0.8, not {self.keep}")
        if not 0 <= self.confidence <= 1:
            raise Blur3dError(f"--confidence is a score from 0 to 1, not {self.confidence}")
        if self.platform and self.motion:
            raise Blur3dError("--platform and --motion each give a whole motion; give one")
        if self.fov is not None and self.camera:
            raise Blur3dError("--fov and --camera each give the lens; give one")
        if self.depth == "model":
            raise Blur3dError("estimate depth once with `blur3d depth`, and give its folder")


@dataclass(frozen=True)
class Loading:
    """What a model's own files do not say."""

    task: TaskName | None = None
    """By default the model or its output tells."""
    classes: Path | None = None
    """A text file that names the model's classes, one a line."""
    preprocessing: Path | None = None
    """An ONNX model's, as JSON. By default the .json of the same name."""
    inverse_depth: bool = False
    """The model gives inverse depth, up to a scale and a shift."""
    device: str | None = None
    """PyTorch's name for it. By default a GPU where there is one."""
    metric_depth: bool = False
    """The model gives depth itself, in any unit, whatever its config or its maps suggest."""
    reduce_labels: bool | None = None
    """In the masks, 0 is unlabelled and n is class n − 1. By default the model's processor says."""

    def __post_init__(self) -> None:
        if self.inverse_depth and self.metric_depth:
            raise Blur3dError("--inverse-depth and --metric-depth are opposites; give one")
