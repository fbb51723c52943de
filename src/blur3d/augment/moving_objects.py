"""Random travel for the things that an image's labels mark."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import ndimage

from blur3d.augment import outlines
from blur3d.augment.samples import Sample
from blur3d.errors import Blur3dError
from blur3d.synth.objects import Flow, checked_flow, travel_flow
from blur3d.synth.ranges import Range, checked, drawn
from blur3d.values import is_tensor, size_of, to_numpy

_STREAK_PX = (5, 25)
_CLIMB = 0.3
"""Things move mostly along the ground: the vertical part of a direction is scaled by this."""

Box = tuple[slice, slice]
Finder = Callable[[], tuple[Box, np.ndarray]]
"""Finds an object's box and its mask there, which only an object that moves needs."""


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

    def flow(self, sample: Sample, depth: np.ndarray | None) -> Flow | None:
        """None if nothing moves. The depth is dense."""
        size, camera, exposure = size_of(sample.image), sample.camera, sample.draw.exposure
        flow, rng, labels = None, sample.draw.stream("objects"), sample.labels
        objects = self._boxed(sample, depth) if labels is None else self._regions(to_numpy(labels))
        for find in objects:
            moves, direction = rng.random() < self.p, rng.standard_normal(3)
            amount = drawn(self.speed or self.streak or 0.0, rng)
            if not moves:
                continue
            (rows, columns), inside = find()
            direction[1] *= _CLIMB
            if not inside.any():
                continue
            flow = np.zeros((*size, 2), np.float32) if flow is None else flow
            if self.speed is None or depth is None:
                across, down = amount * direction[:2] / np.linalg.norm(direction[:2])
                np.copyto(
                    flow.view(np.complex64)[rows, columns, 0],
                    np.complex64(complex(across, down)),
                    where=inside,
                )
            else:
                y, x = np.nonzero(inside)
                y, x = y + rows.start, x + columns.start
                step = amount * exposure * direction / np.linalg.norm(direction)
                own = depth[y, x].clip(min=2 * amount * exposure + 1e-9)
                flow[y, x] = travel_flow(np.column_stack([x, y]), own, step, camera)
        return checked_flow(flow, 1, size)[0] if self.speed and flow is not None else flow

    def _regions(self, labels: np.ndarray) -> Iterator[Finder]:
        for value in self.classes or np.setdiff1d(labels, (0, 255)):
            numbers = ndimage.label(labels == value)[0]
            for number, box in enumerate(ndimage.find_objects(numbers), start=1):
                yield partial(_numbered, numbers, number, box)

    def _boxed(self, sample: Sample, depth: np.ndarray | None) -> Iterator[Finder]:
        """Large boxes come first, so that those within them keep their own motion."""
        boxes = np.empty((0, 4)) if sample.boxes is None else sample.boxes
        size = size_of(sample.image)
        if sample.instances is None and depth is None:  # As the outlines' kernel reads it.
            image = to_numpy(sample.image)
            if is_tensor(sample.image):
                image = np.moveaxis(image.reshape(-1, *size), 0, -1)
            image = np.ascontiguousarray(image, np.uint8 if image.itemsize == 1 else np.float32)
        corners = boxes[:, :4].round().clip(0, size[::-1] * 2).astype(int).tolist()

        def find(index: int) -> tuple[Box, np.ndarray]:
            left, top, right, bottom = corners[index]
            box = np.s_[top:bottom, left:right]
            if right <= left or bottom <= top:
                return box, np.zeros((0, 0), bool)
            if sample.instances is not None:
                return box, to_numpy(sample.instances[index][box]) != 0
            if depth is not None:
                return box, outlines.by_depth(depth[box])
            return box, outlines.by_colour(np.atleast_3d(image), left, top, right, bottom)

        for index in np.argsort(-np.prod(boxes[:, 2:4] - boxes[:, :2], axis=1), kind="stable"):
            if not self.classes or boxes[index, 4] in self.classes:
                yield partial(find, int(index))


def _numbered(numbers: np.ndarray, number: int, box: Box) -> tuple[Box, np.ndarray]:
    return box, numbers[box] == number
