"""A drawn blur: a small value that can be stored and replayed."""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from blur3d.depth.maps import SMALLEST
from blur3d.errors import Blur3dError
from blur3d.geometry.shake import ANXIETIES, LEVELS
from blur3d.geometry.trajectory import Trajectory
from blur3d.synth.seeds import stream
from blur3d.values import Array, library, to_unit, type_name

MAX_LEVEL = 0.15
"""With `CLOSEST`, no drawn path can reach the scene."""
CLOSEST = 0.1
"""Under a drawn blur nothing counts as closer than this share of the near depth, so that a few
wrong pixels cannot streak across the picture."""
CLEARANCE = 1.5
"""Under a drawn motion nothing counts as closer than this many times the camera's travel."""


@dataclass(frozen=True)
class Shake:
    """One draw of Eq. 1."""

    level: str | float
    """L1, L2, L3, or the longest streak as a share of the focal length."""
    anxiety: str
    seed: int

    def __post_init__(self) -> None:
        if not (isinstance(self.size, Real) and 0 < self.size <= MAX_LEVEL):
            raise Blur3dError(
                f"the level is {', '.join(LEVELS)} or a share of the focal length up to "
                f"{MAX_LEVEL}, not {self.level!r}"
            )
        if self.anxiety not in ANXIETIES:
            raise Blur3dError(f"the anxiety is one of {', '.join(ANXIETIES)}, not {self.anxiety!r}")

    @property
    def size(self) -> float:
        return LEVELS.get(self.level, 0) if isinstance(self.level, str) else self.level

    def path(self, near: float, rotation: float = 0.0, drive: float = 0.0) -> Trajectory:
        """The path that streaks things at depth `near` by up to `size` of the focal length.

        `rotation` is the share of that streak that comes from turning, and `drive` steady travel
        along z during the exposure.
        """
        size = self.size
        return Trajectory.shake(
            size * near * (1 - rotation),
            self.anxiety,
            self.seed,
            rotation_rad=size * rotation,
            drive=drive,
        )

    def stream(self, purpose: str) -> np.random.Generator:
        """Further random numbers that belong to this draw, apart from its path's."""
        return stream(self.seed, purpose)

    @property
    def noise_seed(self) -> int:
        return int(self.stream("noise").integers(2**53))


def check_shake_options(near: float | None, rotation: float, drive: float) -> None:
    if near is not None and not 0 < near < np.inf:
        raise Blur3dError(f"the near depth is a distance above 0, not {near}")
    if not 0 <= rotation <= 1:
        raise Blur3dError(
            f"rotation is the share of the streak from turning, 0 to 1, not {rotation}"
        )
    if not np.isfinite(drive):
        raise Blur3dError(f"drive is a distance in metres, not {drive}")


def fitted(path: Trajectory, depth: Array | None) -> tuple[Trajectory, Array | None]:
    """For a drawn `Motion`. Without depth it only turns, and with depth it runs into nothing."""
    if not path.travels:
        return path, depth
    if depth is None:
        return path.scaled(0), None
    return path, without_strays(depth, CLEARANCE * path.length / CLOSEST)


def without_strays(depth: Array, near: float) -> Array:
    floor = CLOSEST * near
    if type_name(depth) == "float16":  # NumPy is slow at it, and it is converted in any case.
        depth = to_unit(depth)
    if depth.min() >= floor:
        return depth
    return floored(depth, floor)


def floored(depth: Array, floor: Array) -> Array:
    """No known depth is less than `floor`."""
    return library(depth).where((depth > SMALLEST) & (depth < floor), floor, depth)
