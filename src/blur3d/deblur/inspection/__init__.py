"""What a capture's own pictures say about its cameras, before any fitting."""

from blur3d.extras import needs

with needs("deblur"):
    from blur3d.deblur.inspection.checks import CameraCheck, Inspection, inspect_capture
    from blur3d.deblur.inspection.drawing import draw_rig
    from blur3d.deblur.inspection.report import describe

__all__ = ["CameraCheck", "Inspection", "describe", "draw_rig", "inspect_capture"]
