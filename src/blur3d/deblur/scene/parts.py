"""What a scene holds, and so what is stored."""

from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path

import numpy as np
from jaxtyping import Float, UInt8

from blur3d.deblur.model.backdrop import Backdrop
from blur3d.deblur.model.movers import Movers
from blur3d.deblur.model.world import World
from blur3d.deblur.scene.moving_object import Clock
from blur3d.deblur.scene.recording import Recording
from blur3d.deblur.viewpoint import Viewpoint


@dataclass(frozen=True, eq=False)
class SceneParts:
    cameras: dict[str, Viewpoint]
    held_out: tuple[str, ...]
    clock: Clock
    world: World
    backdrop: Backdrop
    movers: Movers
    gains: Float[np.ndarray, "camera 3"]
    """The brightness of each training camera in linear light. New views have the median's."""
    notes: tuple[str, ...] = ()
    """What the fit assumed, found odd or could not explain, in sentences."""
    capture: Path | None = None
    outside: tuple[Path, ...] = ()
    """The capture's files that lie outside its folder."""
    files: tuple[Path, ...] = ()
    """What it was loaded from."""
    _: KW_ONLY
    plates: dict[str, UInt8[np.ndarray, "height width 3"]] = field(default_factory=dict)
    """Each training camera's own background, in sRGB. The static field serves other views."""
    occluders: dict[str, Float[np.ndarray, "height width"]] = field(default_factory=dict)
    """For each plate, its disparity in the normalised world where that is sure; 0 elsewhere."""
    recordings: dict[str, Recording] = field(default_factory=dict)
    unit: str = ""
    """Of length: "m", "mm", or empty if it is not known."""
    scale_error: float = 0.0
    """The standard error of that unit, as a share."""
    errors: dict[str, tuple[float, float]] = field(default_factory=dict)
    """For each training camera, where things move: the fit's PSNR against its footage, and the
    share of the change that is left unexplained."""

    @property
    def frames(self) -> range:
        return self.clock.frames

    @property
    def fps(self) -> float:
        return self.clock.fps

    @property
    def training_cameras(self) -> list[str]:
        return [name for name in self.cameras if name not in self.held_out]
