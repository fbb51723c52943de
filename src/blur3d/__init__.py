"""Motion blur from 3D geometry: add it to photographs, take it out of multi-view video."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from blur3d.augment import DepthBlur
    from blur3d.errors import Blur3dError
    from blur3d.geometry.camera import Camera
    from blur3d.geometry.trajectory import Trajectory
    from blur3d.synth.apply import blur
    from blur3d.synth.noise import Noise

__all__ = ["Blur3dError", "Camera", "DepthBlur", "Noise", "Trajectory", "blur"]

# Loaded on first use, so that the command line starts at once.
_HOMES = {
    "Blur3dError": "errors",
    "Camera": "geometry.camera",
    "DepthBlur": "augment",
    "Noise": "synth.noise",
    "Trajectory": "geometry.trajectory",
    "blur": "synth.apply",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'blur3d' has no attribute {name!r}")
    return getattr(import_module(f"blur3d.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
