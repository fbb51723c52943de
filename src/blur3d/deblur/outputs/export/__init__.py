"""A scene's objects as coloured, animated meshes or point clouds, or all of it as splats."""

from blur3d.deblur.outputs.export.files import export_objects, export_splats

__all__ = ["export_objects", "export_splats"]
