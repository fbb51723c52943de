"""Finding a body that has moved too far for its picture's gradients to tell where."""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Float

from blur3d.deblur.optimise.footage import to_tones
from blur3d.deblur.optimise.shots import Shot
from blur3d.deblur.render.splatting import Drawing

_TRIES = 4000
_SPREADS = 1, 1 / 4, 1 / 12, 1 / 40


def best_leap(
    shots: Sequence[Shot],
    drawings: Sequence[Drawing],
    projections: Float[np.ndarray, "shot 3 4"],
    centre: Float[np.ndarray, " 3"],
    radius: float,
    rng: np.random.Generator,
) -> Float[np.ndarray, " 3"]:
    """The shift, up to about `radius`, at which the drawings explain most in all shots."""
    maps = [_gains(*pair) for pair in zip(shots, drawings, strict=True)]
    ceiling = np.median([gains.max() for gains, _ in maps])
    best = np.zeros(3)
    for spread in _SPREADS:
        shifts = best + spread * radius / 2 * np.r_[[[0, 0, 0]], rng.normal(size=(_TRIES, 3))]
        scores = np.zeros(len(shifts))
        for (gains, corner), projection in zip(maps, projections, strict=True):
            seen = np.r_[[centre], centre + shifts] @ projection[:, :3].T + projection[:, 3]
            pixels = seen[:, :2] / seen[:, 2:].clip(min=1e-3)
            places = (pixels[1:] - pixels[0] + corner).astype(np.float32)[None]
            scores += cv2.remap(gains, places, None, cv2.INTER_LINEAR)[0].clip(-ceiling)
        near = 1 - 0.2 * (np.linalg.norm(shifts, axis=1) / radius) ** 2
        best = shifts[(scores.clip(0) * near).argmax()]
    return best


def _gains(shot: Shot, drawing: Drawing) -> tuple[np.ndarray, np.ndarray]:
    """By how much the squared error falls with the drawing at each place, and its own place."""
    left, top, width, height = cv2.boundingRect((drawing.layer[..., 3] > 0.05).astype(np.uint8))
    if not width:
        return np.zeros((1, 1), np.float32), np.zeros(2)
    layer = cv2.GaussianBlur(drawing.layer, (3, 3), 0)[top : top + height, left : left + width]
    colour, cover = np.sqrt((layer[..., :3] * layer[..., 3:]).clip(0)), layer[..., 3]
    plate = to_tones(shot.target.behind)
    change = plate - to_tones(shot.target.recorded[..., :3])

    def matched(picture: np.ndarray, pattern: np.ndarray) -> np.ndarray:
        room = [(height, height), (width, width), (0, 0)][: picture.ndim]
        return cv2.matchTemplate(np.pad(picture, room), pattern, cv2.TM_CCORR)

    parts = [
        matched(np.dstack([change, (change * plate).sum(axis=2)]), 2 * np.dstack([colour, -cover])),
        matched(
            np.dstack([plate, (plate**2).sum(axis=2)]),
            np.dstack([-2 * colour, cover]) * cover[..., None],
        ),
        matched(np.ones_like(plate[..., 0]), (colour**2).sum(axis=2)),
    ]
    return -np.sum(parts, axis=0), np.array([left + width, top + height])
