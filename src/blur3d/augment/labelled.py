"""A blurred image with its labels."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from blur3d.values import Array


class _Labels(NamedTuple):
    image: Array
    mask: Array | None
    boxes: Array | None
    keypoints: Array | None
    depth: Array | None


class Labelled(_Labels):
    """A blurred image, and its labels where it shows them. What was not given is None."""

    find_flow: Callable[[], Array]

    @cached_property
    def flow(self) -> Array:
        """H×W×2: how far in x and y what each pixel shows travels over the exposure, in pixels.

        It is a tensor beside a tensor image, else an array, and is computed when first read.
        """
        return self.find_flow()
