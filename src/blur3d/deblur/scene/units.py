"""Naming the unit of a scene whose poses have none."""

from blur3d.deblur.scene.scene import Scene
from blur3d.errors import Blur3dError
from blur3d.text.tables import number


def in_unit(scene: Scene, unit: str | None, error: float = 0.0) -> Scene:
    """By `--unit`, which is m, mm or so many metres, and its standard error as a share."""
    if not 0 <= error < 1 or (error and unit is None):
        raise Blur3dError("--unit-error goes with --unit, as a share of it: 0.02 is 2%")
    if unit is None:
        return scene
    if scene.unit and unit != scene.unit:
        raise Blur3dError(f"the scene is in {scene.unit} already; leave --unit out")
    if unit in ("m", "mm"):
        return scene.measured_in(unit, 1.0, error)
    if not 1e-9 < number(unit) < 1e9:
        raise Blur3dError(f"--unit is m, mm, or the metres in one unit of the poses, not {unit!r}")
    return scene.measured_in("m", number(unit), error)
