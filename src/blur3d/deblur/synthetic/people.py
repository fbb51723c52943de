"""People who walk about, drawn limb by limb over a picture. It is far quicker than tracing rays."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from blur3d.colour import to_srgb
from blur3d.deblur.synthetic.phones import NOISE, Phone
from blur3d.deblur.synthetic.solids import Solid, Vector, Vectors
from blur3d.deblur.synthetic.stage import Stage, room
from blur3d.deblur.synthetic.throws import Triple
from blur3d.deblur.synthetic.trace import TO_SUN
from blur3d.io.video import Frame, write_video

Projection = Callable[[Vectors], Float[np.ndarray, "*points 2"]]
"""From the world to pixels, and NaN far outside the picture."""

_BALL = Rotation.random(80, 0).apply([0, 0, 1])
"""The corners of a limb's round end."""
_SKIN = 205, 130, 100
_SHADOW = 0.8
_FINE = 2
"""Pixels that are drawn along the side of one that is kept."""


@dataclass(frozen=True)
class Walker:
    """Walks along centre + reach·sin(rate·t + phase), in x and in y. Metres and seconds."""

    centre: tuple[float, float] = (0, 0)
    reach: tuple[float, float] = (1.2, 0.8)
    rate: tuple[float, float] = (0.8, 1.1)
    phase: tuple[float, float] = (0, 1)
    height: float = 1.75
    clothes: tuple[Triple, Triple] = ((200, 30, 30), (30, 30, 70))
    """The shirt and the trousers, in levels of 255."""

    def place(self, time: float) -> Vector:
        """On the floor."""
        angles = np.multiply(self.rate, time) + self.phase
        return np.r_[self.centre + self.reach * np.sin(angles), 0]

    def limbs(self, time: float) -> Iterator[tuple[Vectors, Triple]]:
        """The corners of each, and its colour."""
        x, y, _ = self.place(time + 0.2) - self.place(time - 0.2)
        turn = Rotation.from_rotvec([0, 0, np.arctan2(y, x)]).as_matrix() * self.height / 1.75
        stride = 10 * time / self.height + self.phase[0]
        swing = 0.8 * np.hypot(x, y) * np.sin(stride)
        hips = np.array([0, 0, 0.07 + 0.85 * np.cos(swing)])
        shirt, trousers = self.clothes
        parts: list[tuple] = [((0, 0, 0.66), (0, 0, 0.06), 0.1, _SKIN)]
        for side in -1, 1:
            raised = max(1.5 * np.sin(1.7 * time + side + self.phase[1]), 0.15)
            leg = 0.85 * np.array([np.sin(side * swing), 0, -np.cos(swing)])
            arm = 0.6 * np.array([-np.sin(side * swing), side * np.sin(raised), -np.cos(raised)])
            parts += [
                ((0, 0.09 * side, 0), leg, 0.07, trousers),
                ((0, 0.06 * side, 0.05), (0, 0, 0.4), 0.11, shirt),
                ((0, 0.2 * side, 0.5), arm, 0.045, shirt),
            ]
        for start, way, radius, colour in parts:
            end = hips + start + radius * _BALL
            yield np.vstack([end, end + way]) @ turn.T + self.place(time), colour


def draw_people(
    picture: Frame, walkers: Sequence[Walker], times: np.ndarray, eye: Vector, project: Projection
) -> Float[np.ndarray, "height width 3"]:
    """The mean over these times of the picture with the walkers and their shadows before it."""
    fine, total = picture.repeat(_FINE, 0).repeat(_FINE, 1), np.zeros(picture.shape, np.float32)
    shaded = cv2.convertScaleAbs(fine, alpha=_SHADOW)

    def fill(canvas: np.ndarray, corners: Vectors, colour: Sequence[float]) -> None:
        pixels = _FINE * (project(corners) + 0.5) - 0.5
        if np.isfinite(pixels).all():
            cv2.fillConvexPoly(canvas, cv2.convexHull(pixels.round().astype(np.int32)), colour)

    for time in times:
        limbs = [limb for walker in walkers for limb in walker.limbs(time)]
        shadow = np.zeros(fine.shape[:2], np.uint8)
        for corners, _ in limbs:
            fill(shadow, corners - corners[:, 2:] * TO_SUN / TO_SUN[2], (1,))
        canvas = cv2.copyTo(shaded, shadow, fine.copy())
        for limb in sorted(limbs, key=lambda limb: -np.linalg.norm(limb[0].mean(0) - eye)):
            fill(canvas, *limb)
        total += cv2.resize(canvas, picture.shape[1::-1], interpolation=cv2.INTER_AREA)
    return total / len(times)


def film_people(
    folder: Path,
    walkers: Sequence[Walker],
    phones: Sequence[Phone],
    seed: int = 0,
    *,
    marked: bool = True,
) -> Path:
    """Writes a video of the `hall` for each phone, with a global shutter."""
    solids, random = hall(seed, marked=marked), np.random.default_rng(seed)
    for phone in phones:
        plate = 255 * to_srgb(phone.view(solids)[0].clip(0, 1)).reshape(*phone.size[::-1], 3)
        draw = partial(draw_people, plate.round().astype(np.uint8), walkers)
        exposures = phone.times[:, None] + phone.exposure_s * np.array([-0.25, 0.25])
        clean = (draw(times, np.array(phone.eye), phone.project) for times in exposures)
        noisy = (own + NOISE * random.standard_normal(own.shape, np.float32) for own in clean)
        frames = (own.round().clip(0, 255).astype(np.uint8) for own in noisy)
        write_video(folder / f"{phone.name}.mp4", frames, phone.fps, crf=18)
    return folder


def hall(seed: int = 0, *, marked: bool = True) -> list[Solid]:
    """An empty room. Unless `marked` with lines and doors, it has hardly a straight edge."""
    solids = [solid for solid in room(Stage(ring=True, seed=seed)) if not solid.casts_shadow]
    white, dark = (np.full((1, 2, 2, 3), shade) for shade in (0.9, 0.09))
    turns = Rotation.from_rotvec(np.outer(np.arange(4), (0, 0, np.pi / 2))).as_matrix()
    for turn in turns if marked else ():
        solids += [
            Solid("box", (4.5, 0.04, 0.002), turn @ (0, 1.5, 0), white, turn, False),
            Solid("box", (4.5, 0.01, 0.05), turn @ (0, 4.4, 2.4), dark, turn, False),
            Solid("box", (0.3, 0.01, 1), turn @ (2.6, 4.4, 1), dark, turn, False),
        ]
    return solids
