"""Motion blur from 3D geometry: add it to photographs, take it out of multi-view video."""

from typing import TYPE_CHECKING

from blur3d.lazy import exports

if TYPE_CHECKING:
    from blur3d.augment import DepthBlur
    from blur3d.errors import Blur3dError
    from blur3d.geometry.camera import Camera
    from blur3d.geometry.trajectory import Trajectory
    from blur3d.synth.apply import blur
    from blur3d.synth.noise import Noise

__all__ = ["Blur3dError", "Camera", "DepthBlur", "Noise", "Trajectory", "blur"]

_HOMES = {
    "Blur3dError": "errors",
    "Camera": "geometry.camera",
    "DepthBlur": "augment",
    "Noise": "synth.noise",
    "Trajectory": "geometry.trajectory",
    "blur": "synth.apply",
}
__getattr__ = exports(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
