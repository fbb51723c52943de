"""A scene's moving objects as coloured, animated meshes or point clouds."""

from blur3d.deblur.outputs.export.files import export_objects

__all__ = ["export_objects"]
