"""Sharp novel views and 3D motion from blurred multi-view video.

Names are imported on first use, so that reading a capture loads no PyTorch.
"""

from typing import TYPE_CHECKING

from blur3d.lazy import exports

if TYPE_CHECKING:
    from blur3d.deblur.capture import load_capture as load_capture
    from blur3d.deblur.export import export_objects as export_objects
    from blur3d.deblur.fitting.pipeline import fit as fit
    from blur3d.deblur.inspection import inspect_capture as inspect_capture
    from blur3d.deblur.moving_object import MovingObject as MovingObject
    from blur3d.deblur.options import FitOptions as FitOptions
    from blur3d.deblur.outputs.clip import render as render
    from blur3d.deblur.outputs.motion import write_motion as write_motion
    from blur3d.deblur.outputs.options import RenderOptions as RenderOptions
    from blur3d.deblur.scene import Scene as Scene
    from blur3d.deblur.scoring import score as score
    from blur3d.deblur.viewpoint import Viewpoint as Viewpoint

_MODULES = {
    "FitOptions": "options",
    "MovingObject": "moving_object",
    "RenderOptions": "outputs.options",
    "Scene": "scene",
    "Viewpoint": "viewpoint",
    "export_objects": "export",
    "fit": "fitting.pipeline",
    "inspect_capture": "inspection",
    "load_capture": "capture",
    "render": "outputs.clip",
    "score": "scoring",
    "write_motion": "outputs.motion",
}
__all__ = list(_MODULES)
__getattr__ = exports(__name__, _MODULES)
