"""A longer exposure of a clip, by its own motion."""

from blur3d.shutter.arrays import Exposed, long_exposure

__all__ = ["Exposed", "long_exposure"]
