"""What a user has measured in one tab, as a small value that the browser keeps."""

import numpy as np
from msgspec import Struct

from blur3d.deblur.markers import Marker
from blur3d.deblur.markers.lengths import Spot, length_between
from blur3d.deblur.scene.scene import Scene

Vector = tuple[float, float, float]


class Point(Struct, frozen=True, array_like=True):
    name: str
    number: int
    """Of its object."""
    offset: Vector


class End(Struct, frozen=True, array_like=True):
    place: Vector
    covariance: tuple[Vector, Vector, Vector]
    on: str
    """What it lies on, in words."""

    @classmethod
    def of(cls, spot: Spot, frame: float) -> "End":
        assert spot.covariance is not None
        on = f"object {spot.pick.number} in frame {frame:g}" if spot.pick else "the background"
        x, y, z = map(tuple, spot.covariance.tolist())
        return cls(tuple(spot.place.tolist()), (x, y, z), on)


class KnownLength(Struct, frozen=True, array_like=True):
    """Rounded as the page prints them, so that `motion` gives the very same numbers."""

    metres: float
    """In one of the scene's units."""
    error: float
    """As a share."""

    @classmethod
    def of(cls, true_m: float, length: float, error: float) -> "KnownLength":
        return cls(float(f"{true_m / length:.6g}"), float(f"{error / length:.3g}"))


class Measurements(Struct, frozen=True):
    """In the scene's own frame and units."""

    points: tuple[Point, ...] = ()
    named: int = 0
    """How many points have had a name."""
    ends: tuple[End, ...] = ()
    typed: str = ""
    """The true length between the ends, as it was typed."""
    scale: KnownLength | None = None

    @property
    def length(self) -> tuple[float, float] | None:
        """With its standard error."""
        if len(self.ends) != 2:
            return None
        places, covariances = zip(*((end.place, end.covariance) for end in self.ends), strict=True)
        return length_between(np.array(places), np.array(covariances))

    def scaled(self, scene: Scene) -> Scene:
        return scene.measured_in("m", self.scale.metres, self.scale.error) if self.scale else scene

    def markers(self, scene: Scene) -> list[Marker]:
        return [Marker(scene, point.number, point.name, point.offset) for point in self.points]
