"""What can be measured in a fitted scene: points on what moves, their speed, spin and flight."""

from blur3d.deblur.markers.marker import Marker, Readings
from blur3d.deblur.markers.points import markers_of

__all__ = ["Marker", "Readings", "markers_of"]
