"""The public names of `measure.flight`, which users import from `rig`."""

from blur3d.measure.flight.fit import find_flights
from blur3d.measure.flight.free_flight import Bounce, Flight, FreeFlight

__all__ = ["Bounce", "Flight", "FreeFlight", "find_flights"]
