"""What changes on the stage."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from blur3d.deblur.synthetic import paint
from blur3d.deblur.synthetic.solids import Solid, Vector
from blur3d.deblur.synthetic.stage import Stage

_REST = 0.6
"""The share of the clip for which resting objects wait."""
_HOOP_COLOURS = ((0.8, 0.0, 0.0), (0.0, 0.1, 0.5)) * 3 + ((0.0, 0.4, 0.1),)


@dataclass(frozen=True)
class Mover:
    """A shape and a path of its centroid, as functions of progress from -1 to 1 over the clip."""

    shape: Callable[[float], list[Solid]]
    path: Callable[[float], Vector]
    stage: Stage

    def parts(self, frame: float) -> list[Solid]:
        progress, axis = self._progress(frame), np.array([0.2, 0.5, 0.84])
        turn = Rotation.from_rotvec(axis * self.stage.turn_deg * progress / 2, degrees=True)
        matrix, centre = turn.as_matrix(), self.position(frame)
        return [
            replace(part, centre=centre + matrix @ part.centre, rotation=matrix @ part.rotation)
            for part in self.shape(progress)
        ]

    def position(self, frame: float) -> Vector:
        stretch = 3 if self.stage.action == "pass" else 1
        return self.path(self._progress(frame)) * (stretch, 1, 1)

    def velocity(self, frame: float) -> Vector:
        """In metres a second."""
        return (self.position(frame + 1e-4) - self.position(frame - 1e-4)) / 2e-4 * self.stage.fps

    def _progress(self, frame: float) -> float:
        share = frame / max(self.stage.frames - 1, 1)
        if self.stage.action == "rest":
            share = 0.6 * (max(share - _REST, 0) / (1 - _REST)) ** 2
        return 2 * share - 1


def movers(stage: Stage) -> list[Mover]:
    tilt = Rotation.from_euler("zx", (25, 20), degrees=True).as_matrix()
    block = Solid("box", (0.22, 0.22, 0.22), (0, 0, 0), paint.lettered("LUBR3D"), tilt)
    squares = paint.chequered((0.1, 0.2, 0.6), (1, 0.9, 0.2))
    ball = Solid("ball", (0.2, 0.2, 0.2), (0, 0, 0), squares)
    random = np.random.default_rng([stage.seed, 3])
    hoops = [paint.mottled(dark, (1, 0.9, 0.5), (2, 1), random) for dark in _HOOP_COLOURS]
    return [
        Mover(
            lambda s: _bar(hoops, s) if stage.action == "bend" else [block],
            lambda s: np.array([1.1 * s, -0.3 + 0.2 * s, 1.2 - 0.6 * s * s]),
            stage,
        ),
        Mover(
            lambda _: [ball],
            lambda s: np.array([-1.1 * s, 0.55, 0.85 + 0.2 * s + 0.25 * s * s]),
            stage,
        ),
    ][: stage.objects]


def screen(stage: Stage, frame: int) -> list[Solid]:
    """A panel before the back wall that shows other colours in every frame."""
    if not stage.screen:
        return []
    random = np.random.default_rng([stage.seed, 2, frame])
    picture = paint.mottled(tuple(0.3 * random.random(3)), tuple(random.random(3)), (3, 2), random)
    return [Solid("box", (0.35, 0.02, 0.28), (0, 1.95, 1.9), picture, casts_shadow=False)]


def _bar(faces: list[paint.Faces], progress: float) -> list[Solid]:
    """Small blocks in an upright chain, which curves one way and then the other."""
    angles = np.linspace(-0.6, 0.6, len(faces)) * np.sin(2.5 * progress)
    turns = Rotation.from_rotvec(np.outer(angles, (0, 1, 0))).as_matrix()
    steps = 0.13 * turns[:, :, 2]
    centres = steps.cumsum(axis=0) - steps / 2
    return [
        Solid("box", (0.11, 0.11, 0.075), centre, face, turn)
        for centre, face, turn in zip(centres - centres.mean(0), faces, turns, strict=True)
    ]
