"""Random travel for the things that an image's labels mark."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera
from blur3d.synth.objects import Flow, travel_flow
from blur3d.synth.ranges import Range, checked, drawn

_STREAK_PX = (5, 25)
_CLIMB = 0.3
"""Things move mostly along the ground: the vertical part of a direction is scaled by this."""
_DEPTH_BAND = 0.25
"""A box's object is what lies within this share of the depth at its middle."""

Pixels = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class MovingObjects:
    """Each object of a label map, or else each box, travels steadily in a direction of its own.

    Args:
        streak: pixels in one exposure; by default 5 to 25.
        speed: metres a second, in place of `streak`. It needs depth in metres.
        classes: those that may move. By default all boxes, and all labels but 0 and 255.
        p: the probability that an object moves.
    """

    streak: Range | None = None
    speed: Range | None = None
    classes: Sequence[int] | None = None
    p: float = 0.5

    def __post_init__(self) -> None:
        plain = vars(self)
        if self.speed is None:
            given = _STREAK_PX if self.streak is None else self.streak
            plain["streak"] = checked(given, "the objects' streak", 0, 1000, "pixels")
        elif self.streak is None:
            plain["speed"] = checked(self.speed, "the objects' speed", 0, 1000, "metres a second")
        else:
            raise Blur3dError("give the objects a streak or a speed, not both")
        if isinstance(checked(self.p, "the objects' p", 0, 1, "shares"), tuple):
            raise Blur3dError(f"the objects' p is one number, not {self.p}")
        if self.classes is not None:
            if np.asarray(self.classes).dtype.kind not in "iu":
                raise Blur3dError(f"the classes are their numbers, not {self.classes!r:.60}")
            plain["classes"] = tuple(np.ravel(self.classes).tolist())

    def check(self, labels: object, boxes: np.ndarray | None) -> None:
        if labels is None and boxes is None:
            raise Blur3dError("the labels are missing; moving objects need a label map or boxes")
        if (
            labels is None
            and boxes is not None
            and self.classes
            and boxes.shape[1] < 5
            and len(boxes)
        ):
            raise Blur3dError(
                "to move some classes only, give each box its class as a fifth number"
            )

    def flow(
        self,
        size: tuple[int, int],
        labels: np.ndarray | None,
        boxes: np.ndarray | None,
        depth: np.ndarray | None,
        camera: Camera,
        exposure: float,
        rng: np.random.Generator,
    ) -> Flow | None:
        """None if nothing moves. The depth is dense."""
        flow = None
        objects = self._regions(labels) if labels is not None else self._boxed(boxes, depth, size)
        for y, x in objects:
            moves, direction = rng.random() < self.p, rng.standard_normal(3) * (1, _CLIMB, 1)
            amount = drawn(self.speed or self.streak or 0.0, rng)
            if not (moves and len(y)):
                continue
            flow = np.zeros((*size, 2), np.float32) if flow is None else flow
            if self.speed is None or depth is None:
                flow[y, x] = amount * direction[:2] / np.linalg.norm(direction[:2])
            else:
                step = amount * exposure * direction / np.linalg.norm(direction)
                own = depth[y, x].clip(min=2 * amount * exposure + 1e-9)
                flow[y, x] = travel_flow(np.column_stack([x, y]), own, step, camera)
        return flow

    def _regions(self, labels: np.ndarray) -> Iterator[Pixels]:
        for value in self.classes or np.setdiff1d(labels, (0, 255)):
            numbers = ndimage.label(labels == value)[0]
            for number, (rows, columns) in enumerate(ndimage.find_objects(numbers), start=1):
                y, x = np.nonzero(numbers[rows, columns] == number)
                yield y + rows.start, x + columns.start

    def _boxed(
        self, boxes: np.ndarray | None, depth: np.ndarray | None, size: tuple[int, int]
    ) -> Iterator[Pixels]:
        """Large boxes come first, so that those within them keep their own motion."""
        for box in sorted(() if boxes is None else boxes, key=lambda b: -np.prod(b[2:4] - b[:2])):
            if self.classes and box[4] not in self.classes:
                continue
            left, top, right, bottom = box[:4].round().clip(0, size[::-1] * 2).astype(int)
            inside = np.ones((max(bottom - top, 0), max(right - left, 0)), bool)
            if depth is not None and inside.size:
                part = 1 / depth[top:bottom, left:right]
                rows, columns = (n // 4 for n in part.shape)
                middle = np.median(part[rows : len(part) - rows, columns : part.shape[1] - columns])
                inside = np.abs(part - middle) <= _DEPTH_BAND * middle
            y, x = np.nonzero(inside)
            yield y + top, x + left
