"""A web page over a fitted scene. Frames are rendered here and sent to the browser."""

from blur3d.extras import needs

with needs("viewer"):
    from blur3d.viewer.app import Viewer

__all__ = ["Viewer"]
