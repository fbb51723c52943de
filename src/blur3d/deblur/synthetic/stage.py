"""The room and the cameras. Metres, with z up."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from blur3d.deblur.synthetic import paint
from blur3d.deblur.synthetic.solids import Solid, Vector
from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera

_TARGET = np.array([0.0, 0.0, 0.85])
_DISTANCE = 3.6
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Stage:
    """What to film. The objects fly the same paths in any number of frames."""

    cameras: int = 9
    frames: int = 12
    width: int = 200
    height: int = 150
    objects: int = 1
    """0: nothing moves. 1: a thrown block. 2: also a ball that crosses behind it."""
    action: Literal["fly", "rest", "pass", "bend"] = "fly"
    """The objects fly in full view; rest for most of the clip first; enter and leave the views;
    or the block is a bar that bends."""
    screen: bool = False
    """A panel whose colours change in every frame, which no moving object explains."""
    turn_deg: float = 40.0
    """How far the objects turn during the clip."""
    pole: bool = False
    """A pole in front, which hides the objects for a while."""
    ring: bool = False
    """Cameras all round, instead of on an arc in front."""
    shutter: float = 0.8
    """The exposure as a fraction of the frame interval."""
    fps: float = 30.0
    seed: int = 0

    def __post_init__(self) -> None:
        if (
            min(self.cameras, self.frames, self.width, self.height) < 1
            or not 0 <= self.objects <= 2
        ):
            raise Blur3dError(f"{self} needs sizes of 1 or more, and 0 to 2 objects")

    @property
    def camera(self) -> Camera:
        return Camera.centred(self.width, self.height, 1.1 * self.width)

    @property
    def bounds(self) -> tuple[float, float]:
        return 1.6, 11.0 if self.ring else 9.0


def room(stage: Stage) -> list[Solid]:
    random = np.random.default_rng([stage.seed, 0])
    back = 4.4 if stage.ring else 2.0
    floor = paint.mottled((0.5, 0.38, 0.26), (0.82, 0.7, 0.52), (28, 28), random)
    crate = paint.mottled((0.15, 0.4, 0.35), (0.5, 0.8, 0.6), (4, 4), random)
    drum = paint.mottled((0.55, 0.2, 0.2), (0.95, 0.65, 0.5), (3, 5), random)
    solids = [
        Solid("box", (4.5, 4.5, 0.1), (0, 0, -0.1), floor, casts_shadow=False),
        Solid("box", (0.25, 0.25, 0.25), (-0.9, 1.3, 0.25), crate),
        Solid("post", (0.2, 0.2, 0.35), (1.0, 1.3, 0.35), drum),
    ]
    for quarter in range(4) if stage.ring else (0, 1, 3):
        turn = Rotation.from_euler("z", 90 * quarter, degrees=True).as_matrix()
        away = back if quarter == 0 else 4.4
        tiles = paint.mottled((0.5, 0.56, 0.64), (0.86, 0.89, 0.92), (28, 16), random)
        solids.append(
            Solid("box", (4.5, 0.1, 2.5), turn @ (0, away + 0.1, 2.4), tiles, turn, False)
        )
        for name, x in (("chelsea", -1.2), ("coffee", 1.2)) if quarter % 2 == 0 else ():
            picture = paint.photograph(name)
            solids.append(
                Solid("box", (0.75, 0.02, 0.5), turn @ (x, away, 1.6), picture, turn, False)
            )
    if stage.pole:
        stripes = paint.mottled((0.1, 0.1, 0.15), (0.9, 0.8, 0.3), (1, 12), random)
        solids.append(Solid("post", (0.06, 0.06, 1.1), (0.25, -1.1, 1.1), stripes))
    return solids


def poses(stage: Stage) -> list[Float[np.ndarray, "4 4"]]:
    """Each camera's world_from_camera. cam00 stands in the middle of the arc, to be held out."""
    random = np.random.default_rng([stage.seed, 1])
    index = np.arange(stage.cameras)
    arc = np.append(0, np.linspace(-0.4, 0.4, stage.cameras - 1))
    angles = 2 * np.pi * index / stage.cameras if stage.ring else arc
    heights = 0.9 + 1.2 * ((0.5 + _GOLDEN * index) % 1)
    eyes = np.stack([_DISTANCE * np.sin(angles), -_DISTANCE * np.cos(angles), heights], axis=-1)
    return [looking_at(eye + random.normal(0, 0.02, 3), _TARGET) for eye in eyes]


def looking_at(eye: Vector, target: Vector) -> Float[np.ndarray, "4 4"]:
    forward = (target - eye) / np.linalg.norm(target - eye)
    right = np.cross(forward, (0, 0, 1))
    right /= np.linalg.norm(right)
    pose = np.eye(4)
    pose[:3] = np.column_stack([right, np.cross(forward, right), forward, eye])
    return pose
