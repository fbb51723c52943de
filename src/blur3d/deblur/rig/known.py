"""What the user knows of a rig that has no calibration."""

import math
from dataclasses import dataclass
from pathlib import Path

from blur3d.errors import Blur3dError


@dataclass(frozen=True)
class Known:
    """Lengths are in metres. One is needed for metres unless a ball flies and bounces."""

    intrinsics: Path | None = None
    """A calibration of the lenses: a lab's file, one camera's for all, or a folder of NAME.json."""
    distance: tuple[str, str, float] | None = None
    """Two cameras, and the metres between their lenses."""
    length: float | None = None
    """The metres between two points that stand still, which --ends shows."""
    ends: tuple[str, ...] = ()
    """Where two or more cameras see those points, each as CAMERA:X1,Y1,X2,Y2 in pixels."""
    ball_diameter: float | None = None
    """The metres across the ball."""

    def __post_init__(self) -> None:
        lengths = {
            "--distance": self.distance and self.distance[2],
            "--length": self.length,
            "--ball-diameter": self.ball_diameter,
        }
        given = {option: metres for option, metres in lengths.items() if metres is not None}
        if len(given) > 1:
            raise Blur3dError(f"{' and '.join(given)} both set the scale; give the surest one")
        for option, metres in given.items():
            if not 0 < metres < math.inf:
                raise Blur3dError(f"{option} is in metres above 0, not {metres}")
        if self.distance and self.distance[0] == self.distance[1]:
            raise Blur3dError(f"--distance names {self.distance[0]} twice; name two cameras")
        if (self.length is not None or self.ends) and (self.length is None or len(self.clicks) < 2):
            raise Blur3dError(
                "--length goes with --ends in two cameras or more, as in --length 2.44 --ends "
                "left:310,95,402,98 right:120,88,251,90"
            )

    @property
    def has_length(self) -> bool:
        return bool(self.distance or self.length or self.ball_diameter)

    @property
    def clicks(self) -> dict[str, tuple[float, ...]]:
        """Each camera's x1, y1, x2, y2."""
        clicks: dict[str, tuple[float, ...]] = {}
        for text in self.ends:
            name, _, numbers = text.rpartition(":")
            try:
                x1, y1, x2, y2 = map(float, numbers.split(","))
            except ValueError:
                raise Blur3dError(f"--ends takes CAMERA:X1,Y1,X2,Y2, not {text!r}") from None
            clicks[name] = x1, y1, x2, y2
        return clicks
