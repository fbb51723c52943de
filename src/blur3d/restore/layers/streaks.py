"""The first motion of a lone streak, such as that of a ball which flies many times its own size.

Such a streak turns from frame to frame, so its pixels have no match. But its middle has one, and
its own shape shows the path through the exposure.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from blur3d.restore.layers.match import MatchFrame, node_mass

_MOST_OVERLAP = 0.35
"""The share of a streak that the things which move in another frame may cover."""
_LEAST_PX = 30
_LEAST_LENGTH = 1.5
"""Of a path, in the streak's widths. The matcher follows shorter ones."""
_MOST_GROWTH, _MOST_TINT = 1.6, 0.15
"""How far its width (as a factor) and its colour (in tones) may be from those in another frame."""
_LEAST_COSINE = 0.55
"""Between a streak and its move. A limb lies across its move, and is left to the matcher."""
_TANGENT = 0.85
"""Its least cosine with the course from the frame before to the one after. A bat lies across it."""


@dataclass(frozen=True)
class Streak:
    """Its path is middle + s·travel + s²·bend, for s from −½ to ½."""

    nodes: np.ndarray
    """Those of the matcher that it covers."""
    middle: np.ndarray
    travel: np.ndarray
    bend: np.ndarray
    width: float
    colour: np.ndarray

    @classmethod
    def of(cls, inside: np.ndarray, frame: MatchFrame) -> "Streak":
        pixels = np.argwhere(inside)[:, ::-1]
        centre, (normal, axis) = pixels.mean(axis=0), np.linalg.eigh(np.cov(pixels.T))[1].T
        along, across = (pixels - centre) @ axis, (pixels - centre) @ normal
        curve = np.polynomial.Polynomial.fit(along, across, 2).convert()
        width = 12**0.5 * float(np.std(across - curve(along)))
        span = 12**0.5 * along.std() - width / 2  # The faint ends of a streak do not show.
        start, middle, end = (
            centre + t * axis + curve(t) * normal for t in (-span / 2, 0, span / 2)
        )
        nodes, colour = node_mass(inside.astype(np.float32)) > 0, frame.tones[inside].mean(axis=0)
        return cls(nodes, middle, end - start, 2 * (start + end - 2 * middle), width, colour)

    def cosine(self, move: np.ndarray) -> float:
        return self.travel @ move / (np.linalg.norm(self.travel) * np.linalg.norm(move) + 1e-9)

    def heading(self, way: np.ndarray) -> "Streak":
        return self if self.cosine(way) > 0 else replace(self, travel=-self.travel)

    def goes_on_as(self, other: "Streak") -> bool:
        return (
            1 / _MOST_GROWTH < self.width / other.width < _MOST_GROWTH
            and np.abs(self.colour - other.colour).max() < _MOST_TINT
            and abs(self.cosine(other.middle - self.middle)) > _LEAST_COSINE
        )


StreakTrack = dict[float, Streak]
"""One thing's streaks by their frames' times. The own frame's is at 0."""


def track_streaks(own: MatchFrame, others: dict[float, MatchFrame]) -> list[StreakTrack]:
    """Each long streak of the own frame, with the nearest like one before and after it."""
    always = np.all([frame.moving > 0 for frame in (own, *others.values())], axis=0)
    bodies = ndimage.binary_dilation(ndimage.binary_opening(always), iterations=2)
    candidates = {time: _lone(other, [own], bodies) for time, other in others.items()}
    tracks = []
    for streak in _lone(own, list(others.values()), bodies):
        track: StreakTrack = {}
        for time, offers in candidates.items():
            if offers := [each for each in offers if streak.goes_on_as(each)]:
                nearest = min(offers, key=lambda each: np.sum((each.middle - streak.middle) ** 2))
                way = (nearest.middle - streak.middle) * time
                track |= {0: streak.heading(way), time: nearest.heading(way)}
        if len(track) == 3 and np.linalg.norm(streak.travel) > _LEAST_LENGTH * streak.width:
            course = track[max(track)].middle - track[min(track)].middle
            tracks += [track] if track[0].cosine(course) > _TANGENT else []
    return tracks


def _lone(own: MatchFrame, others: list[MatchFrame], bodies: np.ndarray) -> list[Streak]:
    labels = ndimage.label(ndimage.binary_opening((own.moving > 0) & ~bodies, np.ones((3, 3))))[0]
    large = np.flatnonzero(np.bincount(labels.ravel())[1:] >= _LEAST_PX) + 1
    return [
        Streak.of(inside, own)
        for inside in (labels == label for label in large)
        if all(np.mean(other.moving[inside] > 0) < _MOST_OVERLAP for other in others)
    ]
