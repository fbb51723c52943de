"""The variants of the physical model. A manifest replays byte for byte with that of its format."""

from enum import IntEnum


class Variant(IntEnum):
    """Each has all that the one before it has."""

    BASIC = 2
    """No shortcuts, no lamps, and sharpening lets no ridge grow. The paper's levels use it too."""
    SHARED = 3
    """Neighbours that move alike share their samples, and lamps leave trails."""
    DAYLIGHT = 4
    """White things that daylight explains are no lamps."""
    MIRRORED = 5
    """A rolling shutter sees the picture mirrored beyond its edge, and its skew is a pass of its
    own. Moving objects and the noise of floats have vector kernels."""

    @classmethod
    def of_format(cls, manifest_format: int) -> "Variant":
        return cls(min(max(manifest_format, cls.BASIC), LATEST))


LATEST = max(Variant)
