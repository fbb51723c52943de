"""Cues that confirm gravity's metre: the kind of ball, and the cameras' height.

Clips that play n times slower than life look like a scene n² times as large, and a light ball
falls like a heavy one in a larger scene.
"""

from dataclasses import dataclass

import numpy as np

_AIR_KG_M3 = 1.2
_BALLS = {
    "a table-tennis ball": (0.040, 0.0027),
    "a golf ball": (0.043, 0.046),
    "a tennis ball": (0.067, 0.058),
    "a baseball or cricket ball": (0.073, 0.15),
    "a softball": (0.097, 0.19),
    "a handball": (0.185, 0.42),
    "a volleyball": (0.21, 0.27),
    "a football": (0.22, 0.43),
    "a basketball": (0.24, 0.61),
}
"""Metres across, and kilograms."""


@dataclass(frozen=True)
class CueConfig:
    size_sigma: float = 0.02
    """The relative spread of diameters among balls of one kind."""
    drag_coefficient: float = 0.5
    """Of a thrown sphere."""
    drag_sigma: float = 0.25
    """How far balls differ from that, as a share."""
    telling_drag: float = 1e-3
    """A larger error of `Ball.drag` cannot tell a tennis ball from a basketball at half speed."""
    heights_m: tuple[float, float] = (0.7, 2.4)
    """Of cameras on tripods. The range is under fourfold, so that half speed leaves it."""
    slowings: tuple[float, ...] = (2, 2.5, 4, 5, 8, 10)
    """The factors of slow motion: 48 to 240 frames a second, played at 24 or 30."""


CONFIG = CueConfig()


@dataclass(frozen=True)
class Ball:
    """In the rig's own lengths."""

    diameter: float
    diameter_error: float
    """As a share."""
    drag: float
    """The deceleration over the squared speed, times the diameter. It has no unit."""
    drag_error: float

    @property
    def weight(self) -> tuple[float, float]:
        """The share of gravity that it falls by, and the standard error of that as a share.

        For a sphere of density ρ in air of density a, let r = a / (ρ + a / 2), where the half is
        the air that it carries along. Buoyancy takes 3r / 2 of gravity, and `drag` is 3r·Cd / 4.
        Slow throws show little drag, so the result is averaged over all balls by their evidence.
        """
        drags = np.geomspace(3e-4, 0.2, 1000)  # From a cricket ball's to a balloon's.
        squares = np.square((drags - self.drag) / max(self.drag_error, 0.01 * abs(self.drag)))
        odds = np.exp((squares.min() - squares) / 2)
        lost = 2 * drags / CONFIG.drag_coefficient
        mean = float(np.average(lost, weights=odds))
        variance = np.average((lost - mean) ** 2 + (CONFIG.drag_sigma * lost) ** 2, 0, odds)
        return 1 - mean, float(np.sqrt(variance)) / (1 - mean)

    def kind(self, metre: float, error: float) -> str | None:
        """The kind whose size and drag are nearest, if both are within two standard errors."""

        def residuals(name: str) -> np.ndarray:
            across, kilograms = _BALLS[name]
            drag = CONFIG.drag_coefficient * _AIR_KG_M3 * np.pi * across**3 / (8 * kilograms)
            size_error = np.linalg.norm([CONFIG.size_sigma, self.diameter_error, error])
            drag_error = np.hypot(self.drag_error, CONFIG.drag_sigma / 2 * drag)
            size = np.log(self.diameter / metre / across)
            return np.abs([size / size_error, (self.drag - drag) / drag_error])

        nearest = min(_BALLS, key=lambda name: residuals(name).max())
        return (
            nearest
            if residuals(nearest).max() < 2 and self.drag_error < CONFIG.telling_drag
            else None
        )


def agreeing(ball: Ball, height: float | None, metre: float, error: float) -> list[str]:
    """The cues that agree with this metre. None count if as many agree with slow motion.

    `height` is the usual camera's above the floor, if the ball is seen to bounce on one.
    """

    def cues(metre: float) -> list[str]:
        found = [f"the size and drag of {kind}"] if (kind := ball.kind(metre, error)) else []
        if height and CONFIG.heights_m[0] < height / metre < CONFIG.heights_m[1]:
            found.append(f"cameras {height / metre:.1f} m above the floor")
        return found

    own = cues(metre)
    return own if all(len(cues(metre * times**2)) < len(own) for times in CONFIG.slowings) else []
