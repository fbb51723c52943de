"""A camera's motion in the user's own units, and one draw of it."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, asdict, dataclass, fields
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from blur3d.errors import Blur3dError
from blur3d.geometry.camera import DEFAULT_FOV_DEG, Camera
from blur3d.geometry.distortion import DistortedCamera
from blur3d.geometry.motion_log import Axes, camera_from, read_log
from blur3d.geometry.pose_log import PoseLog
from blur3d.geometry.trajectory import Trajectory
from blur3d.io.files import located, relative, write_json
from blur3d.io.outputs import guard
from blur3d.synth.batch import NoiseBatch
from blur3d.synth.lens import median_streaks
from blur3d.synth.noise import Noise
from blur3d.synth.paths import SHAPE_NUMBERS, PathBatch, Style, wandering
from blur3d.synth.platforms import PLATFORMS
from blur3d.synth.ranges import Range, checked, ends
from blur3d.synth.seeds import normals, stream, uniforms
from blur3d.text import read_json

FORMAT = 1
STREAK_FOV_DEG = 40.0
"""The view assumed for a streak in pixels: narrow, so that the streak is nearly even."""

_KEY = "blur3d_motion"
_LIMITS = {
    "exposure": (1e-7, 10, "seconds"),
    "turn": (0, 50, "radians a second"),
    "speed": (-1000, 1000, "metres a second"),
    "readout": (-0.5, 0.5, "seconds"),
    "streak": (0, 1500, "pixels"),
}
_NUMBERS = {
    "pitch": (0, 100, "shares of the yaw"),
    "roll": (0, 1, "shares of the turn"),
    "wander": (0, 1000, "radians a second"),
    "fov": (0.1, 170, "degrees"),
    "noise_at": (1e-7, 10, "seconds"),
    "at": (-1e15, 1e15, "seconds"),
}
_centred, _from_fov = lru_cache(Camera.centred), lru_cache(Camera.from_fov)


@dataclass(frozen=True)
class Move:
    """One draw of a `Motion`: plain numbers that can be stored and replayed.

    `seed` decides the directions and the noise, so `dataclasses.replace(move, exposure=…)` is the
    same movement under another exposure.
    """

    exposure: float
    turn: float
    speed: float
    readout: float
    streak: float | None
    seed: int

    def stream(self, purpose: str) -> np.random.Generator:
        """Random numbers that belong to this draw."""
        return stream(self.seed, purpose)


@dataclass(frozen=True)
class Motion:
    """How a camera moves and exposes. Each of the first five is a number or a (low, high) range.

    Args:
        exposure: seconds.
        turn: radians a second, about an axis that is drawn and then wanders.
        speed: metres a second along `heading`. It needs depth in metres.
        readout: seconds from the first row's exposure to the last's; negative if the bottom is
            first. A rolling shutter skews the picture, so labels must move with it.
        streak: pixels, in place of `turn`: the camera turns as fast as gives that median streak.
        noise: the sensor's.
        noise_at: the exposure at which `noise` holds. A shorter one is then amplified to the same
            brightness, and so is noisier. By default the noise is the same at any exposure.
        fov: degrees across the longer side, for images that come without a camera.
        heading: the direction of travel in the camera's axes, or None for any.
        pitch: how much the camera nods, against 1 for turning left and right.
        roll: the largest share of the turn that is about the lens's axis.
        wander: how fast the turn's axis swings, in radians a second. It bends long streaks.
        depth_optional: leave the travel out for an image without depth, rather than refuse it.
        log: a gyro or pose log to take exposures from, in place of `turn` and `speed`.
        axes: where that logger's x, y and z point, as "FLU"; see `Trajectory.load`.
        at: the exposure's middle on the log's clock. By default it is drawn.

    >>> motion = Motion(exposure=1 / 100, turn=(1, 2))
    >>> move = motion.draw(np.random.default_rng(0))
    >>> 1 < move.turn < 2, Motion.of(motion.to_dict()) == motion
    (True, True)
    """

    exposure: Range = 1 / 60
    turn: Range = 0.0
    speed: Range = 0.0
    readout: Range | None = None
    streak: Range | None = None
    _: KW_ONLY
    noise: Noise | None = None
    noise_at: float | None = None
    fov: float | None = None
    heading: tuple[float, float, float] | None = (0.0, 0.0, 1.0)
    pitch: float = 1.0
    roll: float = 0.3
    wander: float = 12.0
    depth_optional: bool = False
    log: str | None = None
    axes: Axes | None = None
    at: float | None = None

    def __post_init__(self) -> None:
        plain = vars(self)  # Frozen values that compare, hash and go into JSON.
        if self.axes is not None and not isinstance(self.axes, str):
            plain["axes"] = tuple(map(tuple, camera_from(self.axes).tolist()))
        if self.log is not None:
            plain["log"] = str(Path(self.log).resolve())
            if self.turn or self.speed or self.streak is not None:
                raise Blur3dError("a log gives the motion; leave out the turn, speed and streak")
        elif self.axes is not None or self.at is not None:
            raise Blur3dError("axes and a time describe a log, and none is given")
        stated = self._log().readout if self.log else 0.0
        plain["readout"] = stated if self.readout is None else self.readout
        optional = {field.name for field in fields(self) if field.default is None}
        for name, limits in (_LIMITS | _NUMBERS).items():
            if plain[name] is not None or name not in optional:
                plain[name] = checked(plain[name], name, *limits)
            if name in _NUMBERS and isinstance(plain[name], tuple):
                raise Blur3dError(f"{name} is one number, not {plain[name]}")
        if self.turn and self.streak is not None:
            raise Blur3dError("a streak in pixels decides the turn rate; give one of the two")
        if self.heading is not None:
            plain["heading"] = _direction(self.heading)
        plain["noise"] = Noise.of(self.noise)

    @classmethod
    def of(cls, given: "Motion | str | Path | Mapping[str, Any]", **changes: Any) -> "Motion":
        """From a platform's name, a file that `save` wrote, or options, with these changed.

        A speed that is given here always needs depth. A turn, a streak or a log takes the place
        of the others.
        """
        if isinstance(given, Mapping):
            motion = cls._built(given)
        elif isinstance(given, str) and given in PLATFORMS:
            motion = cls(**PLATFORMS[given], depth_optional=True)
        elif isinstance(given, str | Path) and (Path(given).suffix or Path(given).exists()):
            motion = cls.load(given)
        elif isinstance(given, Motion):
            motion = given
        else:
            raise Blur3dError(
                f"a motion is {', '.join(PLATFORMS)}, a .json file or a blur3d.Motion, "
                f"not {given!r:.60}"
            )
        cleared: dict[str, Any] = {}
        if changes.keys() & {"turn", "streak", "log"}:
            cleared |= {"turn": 0.0, "streak": None, "log": None, "axes": None, "at": None}
        if "log" in changes:
            cleared |= {"speed": 0.0, "readout": None}
        if "speed" in changes:
            cleared |= {"depth_optional": False}
        return (
            cls._built({f.name: getattr(motion, f.name) for f in fields(cls)} | cleared | changes)
            if changes
            else motion
        )

    @classmethod
    def load(cls, path: Path | str) -> "Motion":
        """The inverse of `save`. Options that the file leaves out have their defaults."""
        stored = read_json(path := Path(path))
        if not isinstance(stored, dict) or not isinstance(version := stored.pop(_KEY, FORMAT), int):
            raise Blur3dError(f'{path} holds no motion, such as {{"exposure": 0.01, "turn": 1}}')
        if version > FORMAT:
            raise Blur3dError(f"{path} was written by a newer blur3d; upgrade to read it")
        if isinstance(stored.get("log"), str):
            stored["log"] = located(stored["log"], path.parent.resolve())
        try:
            return cls._built(stored)
        except Blur3dError as error:
            raise Blur3dError(f"{path}: {error}") from None

    def save(self, path: Path | str, *, overwrite: bool = False) -> None:
        """Writes `to_dict`, with a format version and a log's path relative to the file."""
        inputs = [Path(self.log)] if self.log else []
        with guard(Path(path), inputs=inputs, overwrite=overwrite) as writing:
            write_json(writing.drafts[0], self.stored_in(Path(path).parent))

    def stored_in(self, folder: Path) -> dict[str, Any]:
        """What `save` writes to a file in that folder."""
        log = self.log and relative(Path(self.log), folder.resolve())
        return {_KEY: FORMAT, **self.to_dict(), "log": log}

    def to_dict(self) -> dict[str, Any]:
        """Plain values that JSON and YAML can hold."""
        return json.loads(json.dumps(asdict(self)))

    @property
    def travels(self) -> bool:
        return bool(self._log().positions.any() if self.log else self.speed)

    @cached_property
    def has_platforms_readout(self) -> bool:
        """Whether the readout came with a platform, rather than being chosen."""
        return any(
            (own["readout"], own["wander"]) == (self.readout, self.wander)
            for own in PLATFORMS.values()
        )

    @property
    def needs_depth(self) -> bool:
        return self.travels and not self.depth_optional

    def draw(self, rng: np.random.Generator) -> Move:
        """One value of each range, and a seed for the rest."""
        *shares, last = rng.random(6).tolist()
        exposure, turn, speed, readout, streak = [
            low + extent * share for (low, extent), share in zip(self._ranges, shares, strict=True)
        ]
        seed = int(last * 2**53)
        return Move(exposure, turn, speed, readout, None if self.streak is None else streak, seed)

    def camera(self, move: Move, width: int, height: int) -> Camera:
        """The camera to assume for an image that has none."""
        if self.fov or move.streak is None or self.needs_depth:
            return _from_fov(width, height, self.fov or DEFAULT_FOV_DEG)
        sweep = move.streak * (1 + abs(move.readout) / move.exposure)
        focal = max(_from_fov(width, height, STREAK_FOV_DEG).fx, 4 * sweep)
        return _centred(width, height, focal)

    def path(
        self, move: Move, camera: Camera, size: tuple[int, int], time: float = 0.0
    ) -> Trajectory:
        """The camera's path for an image of this height and width, `time` seconds into a clip.

        It is centred on its mean, so that a global shutter leaves labels in place. Only at a
        stated time of a log is the sharp image the view at that very time.
        """
        return self.paths([move], [camera], size, [time])[0]

    def paths(
        self,
        moves: Sequence[Move],
        cameras: Sequence[Camera],
        size: tuple[int, int],
        times: Sequence[float],
    ) -> Sequence[Trajectory]:
        """`path` for a whole batch. Unless they come from a log, they are a `PathBatch`."""
        if self.log:
            return [self._logged(*pair) for pair in zip(moves, times, strict=True)]
        numbers = [
            (m.exposure, m.turn, m.speed, m.readout, math.nan if m.streak is None else m.streak, t)
            for m, t in zip(moves, times, strict=True)
        ]
        seeds = [move.seed for move in moves]
        shapes = uniforms(seeds, "axis", SHAPE_NUMBERS)
        if self.heading:
            headings = np.full((len(moves), 3), self.heading)
        else:
            headings = normals(seeds, "heading", 3)
        intrinsics = np.array([(c.fx, c.fy, c.cx, c.cy) for c in cameras]).reshape(-1, 4)
        style = Style(self.pitch, self.roll, self.wander)
        table = np.array(numbers, float).reshape(-1, 6)

        def traced() -> PathBatch:
            return wandering(table, shapes, headings, intrinsics, size, style)

        lenses = {camera for camera in cameras if isinstance(camera, DistortedCamera)}
        if lenses and self.streak:  # The kernel scales a streak by a pinhole's perspective.
            paths = traced()
            for lens in lenses:
                own = np.array([camera == lens for camera in cameras])
                streaks = median_streaks(lens, paths.poses[own], size)
                table[own, 4] **= 2
                table[own, 4] /= (streaks * (1 - abs(paths.readouts[own]))).clip(min=1e-9)
        return traced()

    def noise_of(self, move: Move, picture: int = 0) -> Noise | None:
        """The noise of one of the pictures that share a draw."""
        if self.noise is None:
            return None
        gain = self.noise_at / move.exposure if self.noise_at else 1
        seed = int(move.stream("noise").integers(2**53)) + picture
        return Noise(gain * self.noise.shot, gain * self.noise.read, seed)

    def noises_of(self, moves: Sequence[Move], pictures: Sequence[int]) -> NoiseBatch | None:
        """`noise_of` for a whole batch."""
        if self.noise is None:
            return None
        exposures = np.array([move.exposure for move in moves])[:, None]
        gains = (self.noise_at or exposures) / exposures
        seeds = uniforms([move.seed for move in moves], "noise", 1)[:, 0] * 2**53
        levels = gains * (self.noise.shot, self.noise.read)
        return NoiseBatch(levels, seeds.astype(np.int64) + pictures)

    @classmethod
    def _built(cls, options: Mapping[str, Any]) -> "Motion":
        known = [field.name for field in fields(cls)]
        for name in options.keys() - known:
            raise Blur3dError(f"a motion has no {name!r}; its options are {', '.join(known)}")
        return cls(**options)

    @cached_property
    def _ranges(self) -> list[tuple[float, float]]:
        """The lowest and the extent of each."""
        ranges = self.exposure, self.turn, self.speed, self.readout or 0.0, self.streak or 0.0
        return [(low, high - low) for low, high in (ends(each, "a range") for each in ranges)]

    def _log(self) -> PoseLog:
        return read_log(Path(self.log or ""), self.axes)

    def _logged(self, move: Move, time: float) -> Trajectory:
        log, span = self._log(), move.exposure + abs(move.readout)
        if self.at is not None:
            return Trajectory.from_log(log, move.exposure, self.at + time, readout=move.readout)
        at = log.draw_time(span, move.stream("time").random(), time)
        return Trajectory.from_log(log, move.exposure, at, readout=move.readout).centred()


def _direction(given: Any) -> tuple[float, ...]:
    try:
        x, y, z = map(float, given)
    except (TypeError, ValueError):
        x = y = z = 0.0
    if not 0 < math.hypot(x, y, z) < math.inf:
        raise Blur3dError(f"heading is a direction (x, y, z) or None, not {given!r:.60}")
    return x, y, z
