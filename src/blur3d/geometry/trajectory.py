"""The camera's path during one exposure."""

from pathlib import Path
from typing import Literal

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation, Slerp

from blur3d.errors import Blur3dError
from blur3d.geometry.motion_log import Axes, read_log
from blur3d.geometry.pose_log import PoseLog

_IDENTITY = np.eye(3)
MEAN_POSES = 64


class Trajectory:
    """Poses of the moving camera in the sharp camera's frame (`sharp_from_moved`).

    Between poses the camera moves in a straight line and turns at a steady rate.

    Args:
        positions: (n, 3), in the depth's unit, normally metres.
        rotations: n SciPy rotations, (n, 3, 3) matrices or (n, 3) rotation vectors in radians.
        times: n rising times in any unit. By default the poses are evenly timed from 0 to 1.
        readout: how much later a rolling shutter exposes the last row than the first, in the unit
            of `times`; negative if it starts at the bottom. The poses then span the readout and
            one row's exposure.

    >>> Trajectory([[-0.01, 0, 0], [0.03, 0, 0]]).at([0.5]).positions
    array([[0.01, 0.  , 0.  ]])
    """

    def __init__(
        self,
        positions: ArrayLike,
        rotations: Rotation | ArrayLike | None = None,
        times: ArrayLike | None = None,
        readout: float = 0.0,
    ) -> None:
        self.positions: Float[np.ndarray, "n 3"] = np.array(positions, dtype=float)
        if self.positions.ndim != 2 or self.positions.shape[1] != 3 or not self.positions.size:
            raise Blur3dError(f"a path's positions have shape (n, 3), not {self.positions.shape}")
        if not np.isfinite(self.positions).all():
            raise Blur3dError("a path's positions must be finite numbers")
        self.rotations: Float[np.ndarray, "n 3 3"] = _matrices(rotations, len(self))
        self.times: Float[np.ndarray, " n"] = _unit_times(times, len(self))
        span = 1.0 if times is None else float(np.ptp(np.asarray(times, float))) or 1.0
        self.readout: float = readout / span
        """As a share of the whole path's time."""
        if not abs(self.readout) < 1:
            raise Blur3dError(
                f"the readout is {readout:g} and the path lasts {span:g}; it must span the readout "
                "and the exposure"
            )

    @classmethod
    def unchecked(
        cls, positions: np.ndarray, rotations: np.ndarray, times: np.ndarray, readout: float
    ) -> "Trajectory":
        """From its attributes as they stand, for poses that are known to be sound."""
        path = cls.__new__(cls)
        path.positions, path.rotations, path.times = positions, rotations, times
        path.readout = readout
        return path

    @classmethod
    def load(
        cls,
        path: Path | str,
        exposure: float | Literal["all"] | None = None,
        at: float | None = None,
        pose_rate: float | None = None,
        *,
        readout: float | None = None,
        axes: Axes | None = None,
    ) -> "Trajectory":
        """One exposure out of a log of poses or of a gyro, relative to its mid-time pose.

        Args:
            path: `world_from_camera` poses as a TUM, EuRoC, KITTI or headed table; or turn rates
                as a EuRoC, Gyroflow or headed table, or an action camera's video. Up to 1 s count
                as one exposure.
            exposure: the seconds to take out of a longer log, or "all".
            at: the middle of the exposure, in seconds on the log's own clock.
            pose_rate: rows a second, for a log without times. Its first row is at 0.
            readout: a rolling shutter's, in seconds. By default the log's own, or none.
            axes: where the logger's x, y and z point, seen from behind the camera: "FLU" is
                forward, left, up. Or a `camera_from_logger` rotation matrix.
        """
        return cls.from_log(read_log(Path(path), axes), exposure, at, pose_rate, readout)

    @classmethod
    def from_log(
        cls,
        log: PoseLog,
        exposure: float | Literal["all"] | None,
        at: float | None,
        pose_rate: float | None = None,
        readout: float | None = None,
    ) -> "Trajectory":
        """`load`, for a log that has been read."""
        readout = log.readout if readout is None else readout
        if not isinstance(exposure, str | None) and exposure > 0:
            exposure += abs(readout)
        log = log.exposed(exposure, at, pose_rate)
        if readout and log.times is None:
            raise Blur3dError(f"{log.path} has no times; with a readout, give --pose-rate and --at")
        return cls(log.positions, log.rotations, log.times, readout).from_middle()

    @classmethod
    def shake(
        cls,
        length: float,
        anxiety: str = "A2",
        seed: int | np.random.Generator | None = None,
        *,
        rotation_rad: float = 0.0,
        drive: float = 0.0,
    ) -> "Trajectory":
        """A random path (the paper's Eq. 1), centred on its mean so that labels stay in place.

        Args:
            length: how far the camera travels, in the depth's unit.
            anxiety: "A1" (nearly straight), "A2" or "A3" (erratic).
            seed: makes the draw repeatable.
            rotation_rad: how far the camera turns in all, along a second such path.
            drive: steady travel along z on top of the shake: speed × exposure time.
        """
        from blur3d.geometry.shake import unit_shake

        if not (length >= 0 and rotation_rad >= 0):
            raise Blur3dError("a shake's length and rotation cannot be negative")
        rng = np.random.default_rng(seed)
        positions = length * unit_shake(anxiety, rng)
        positions[:, 2] += drive * np.linspace(-0.5, 0.5, len(positions))
        return cls(positions, rotation_rad * unit_shake(anxiety, rng) if rotation_rad else None)

    def __len__(self) -> int:
        return len(self.positions)

    def __repr__(self) -> str:
        return f"Trajectory({len(self)} poses, length {self.length:.4g})"

    @property
    def length(self) -> float:
        """The distance travelled."""
        return float(np.linalg.norm(np.diff(self.positions, axis=0), axis=1).sum())

    @property
    def turns(self) -> bool:
        """Whether any pose is rotated."""
        return bool((self.rotations != _IDENTITY).any())

    @property
    def travels(self) -> bool:
        """Whether any pose is away from the sharp camera's place, so that depth matters."""
        return bool(self.positions.any())

    def instants(self, shares: ArrayLike, rows: ArrayLike, height: int) -> np.ndarray:
        """The path's times at which `rows` have had these shares of their exposure."""
        down = (np.minimum(np.maximum(rows, 0), height - 1) + 0.5) / height - 0.5
        return 0.5 + self.readout * down + (1 - abs(self.readout)) * (np.asarray(shares) - 0.5)

    def at(self, times: ArrayLike) -> "Trajectory":
        """The poses at rising times, where 0 opens the exposure and 1 closes it."""
        times = np.asarray(times, dtype=float)
        positions = np.stack([np.interp(times, self.times, axis) for axis in self.positions.T], 1)
        if len(self) == 1:
            return Trajectory(positions, self.rotations.repeat(len(times), axis=0), times)
        turned = (
            Slerp(self.times, Rotation.from_matrix(self.rotations))(times) if self.turns else None
        )
        return Trajectory(positions, turned, times)

    def evenly(self, count: int) -> "Trajectory":
        """`count` evenly timed poses, both ends included. A single one is the middle pose."""
        return self.at(np.linspace(0, 1, count) if count > 1 else [0.5])

    def from_middle(self) -> "Trajectory":
        """The same motion as the camera at mid-time sees it."""
        middle = self.at([0.5])
        return self._seen_from(middle.positions[0], middle.rotations[0])

    def centred(self) -> "Trajectory":
        """The same motion from the middle row's mean pose, so that labels there stay in place."""
        times = self.instants((np.arange(MEAN_POSES) + 0.5) / MEAN_POSES, 0, height=1)
        weights = np.interp(times, self.times, np.arange(len(self)))[:, None] - np.arange(len(self))
        weights = (1 - np.abs(weights)).clip(min=0).mean(axis=0)
        left, _, right = np.linalg.svd(np.tensordot(weights, self.rotations, 1))
        return self._seen_from(weights @ self.positions, left @ right if self.turns else _IDENTITY)

    def mounted(self, offset: ArrayLike) -> "Trajectory":
        """The path of a parallel camera fixed at `offset` from this one, as in a stereo pair."""
        positions = self.positions + (self.rotations - _IDENTITY) @ np.asarray(offset, float)
        return Trajectory(positions, self.rotations, self.times, self.readout)

    def scaled(self, factor: float) -> "Trajectory":
        """The same path with its positions in another unit."""
        if not np.isfinite(positions := self.positions * factor).all():
            raise Blur3dError("a path's positions must be finite numbers")
        return Trajectory.unchecked(positions, self.rotations, self.times, self.readout)

    def _seen_from(self, position: np.ndarray, rotation: np.ndarray) -> "Trajectory":
        positions = (self.positions - position) @ rotation
        return Trajectory.unchecked(
            positions, rotation.T @ self.rotations, self.times, self.readout
        )


def _matrices(rotations: Rotation | ArrayLike | None, count: int) -> Float[np.ndarray, "n 3 3"]:
    if rotations is None:
        return _IDENTITY[None].repeat(count, axis=0)
    values = np.array(
        rotations.as_matrix() if isinstance(rotations, Rotation) else rotations, float
    )
    if values.shape == (count, 3) and np.isfinite(values).all():
        return Rotation.from_rotvec(values).as_matrix()
    if values.shape != (count, 3, 3):
        raise Blur3dError(
            f"{count} positions need as many rotations: a SciPy Rotation, finite vectors of shape "
            f"({count}, 3) or matrices of shape ({count}, 3, 3), not {values.shape}"
        )
    if not np.abs(values @ values.mT - np.eye(3)).max() < 1e-3 or np.linalg.det(values).min() < 0:
        raise Blur3dError("a path's rotation matrices must be orthonormal and not mirror")
    return values


def _unit_times(times: ArrayLike | None, count: int) -> Float[np.ndarray, " n"]:
    if times is None:
        return np.linspace(0, 1, count)
    values = np.array(times, dtype=float)
    if values.shape != (count,) or not (np.isfinite(values).all() and (np.diff(values) > 0).all()):
        raise Blur3dError(f"{count} poses need as many finite times, each later than the last")
    return (values - values[0]) / (np.ptp(values) or 1)
