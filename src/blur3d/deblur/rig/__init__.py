"""Finding and checking poses, lenses and clocks."""

from blur3d.deblur.rig.refine import refine_on_plates

__all__ = ["refine_on_plates"]
