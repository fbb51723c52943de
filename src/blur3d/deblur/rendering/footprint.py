"""What the rasteriser's back ends share: their inputs, and the definition of a splat's footprint.

A footprint is a row: the 2D covariance (xx, xy, yy), opacity, linear RGB and depth, and then the
centre (u, v) at each key. At m deviations from the centre, its alpha is opacity · (1 − m² / 6)²,
which has a Gaussian's peak and mass, but an edge.
"""

from typing import NamedTuple

from jaxtyping import Float, Int
from torch import Tensor

COVARIANCE, OPACITY, LIGHT, DEPTH, CENTRES = slice(0, 3), 3, slice(4, 7), 7, 8
CUTOFF = 6.0
"""The squared Mahalanobis distance of a footprint's edge."""
FILTER_PX2 = 0.25
"""The variance that a pixel's own size adds. A splat fades by as much as that widens it."""
MAX_OPACITY = 0.98
MIN_DETERMINANT = 1e-5
"""Added to a footprint's own, so that a flat splat seen edge on has a finite gradient."""
NEAR_PLANE, NEAR_DEVIATIONS = 1e-3, 4
"""A splat is drawn only past this depth plus so many deviations, or it would veil all."""

Footprints = Float[Tensor, "view splat column"]
Poses = Float[Tensor, "view key node 4 4"]
"""Each node's map from a homogeneous rest point to u·z, v·z, z and brightness."""
Layer = Float[Tensor, "height width 4"]
"""Premultiplied RGBA in linear light."""
Depth = Float[Tensor, "height width"]


class Skinned(NamedTuple):
    """Splats, and the nodes whose poses are blended for each."""

    splats: Float[Tensor, "splat 4 4"]
    links: Int[Tensor, "splat link"]
    weights: Float[Tensor, "splat link"]


class Taps(NamedTuple):
    """The instants that are drawn. Between keys, a splat moves straight across the image."""

    places: Float[Tensor, "view tap"]
    """From 0 at the first key to 1 at the last."""
    shares: Float[Tensor, "view tap"]
    """Their sum is 1."""
    sampled: tuple[int, ...] | None = None
    """The taps through which gradients need to flow. If each tap is as likely to be among them,
    the gradient is unbiased, since the picture itself is still drawn at all. None is all."""
