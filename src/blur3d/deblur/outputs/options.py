"""The settings of a render."""

import math
from dataclasses import dataclass

from blur3d.errors import Blur3dError


@dataclass(frozen=True)
class RenderOptions:
    camera: str | None = None
    """One of the capture's cameras, held out or not. Default: a smooth fly-through."""
    time: float | None = None
    """One instant, in seconds from the start of the clips. Default: the whole clip."""
    slow: float | None = None
    """Slow motion: pictures for each filmed frame. Default: 1, or enough for a smooth flight."""
    blurred: bool = False
    """Blur what moves again, as a camera would have recorded it."""
    depth: bool = False
    """Depth instead of colour."""
    scale: float = 1.0
    """Multiplies the camera's width and height."""

    def __post_init__(self) -> None:
        for name, value in (("slow", self.slow), ("scale", self.scale)):
            if value is not None and not 0 < value < math.inf:
                raise Blur3dError(f"--{name} must be above 0, not {value}")
