"""The place that a click means, how sure it is, and the length between two such places."""

import math
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float

from blur3d.deblur.markers import picking
from blur3d.deblur.markers.marker import Marker
from blur3d.deblur.markers.outline import on_outline
from blur3d.deblur.scene.scene import Scene
from blur3d.deblur.viewpoint import Viewpoint

_SURE_PX = 0.5
"""The deviation with which a detail is found in a camera's picture, by the fit or by a user."""
_EDGE_PX = 2
"""Within so many of the cameras' pixels, the background's depth mixes both sides of an edge."""
_FLAT = 0.01
"""Of the disparity: the scatter about a plane, above which there is an edge."""
_HIDDEN = 0.95
"""An object is hidden where the background's depth is less than this share of its own."""

Vector = Float[np.ndarray, " 3"]


@dataclass(frozen=True, eq=False)
class Click:
    view: Viewpoint
    pixel: Float[np.ndarray, " 2"]
    time: float
    error_px: float = 0.0
    """The deviation of the pointer itself, in the view's pixels."""
    slack_px: float = picking.SLACK_PX
    """How far it may miss an object."""
    near: float = 0.0
    """The depth up to which the background is cut away."""


@dataclass(frozen=True, eq=False)
class Spot:
    """In the capture's frame and units, at the click's time."""

    place: Vector
    covariance: Float[np.ndarray, "3 3"] | None
    """None where fewer than two cameras have it in their picture."""
    pick: picking.Pick | None
    """None on the background."""


def spot_at(scene: Scene, click: Click) -> Spot | None:
    """On the object that is at or just beside the click, else on the background if it is known.

    Its covariance is that of triangulating it from the cameras, plus the click's error across the
    ray, plus the spread of the depths that the pixel shows along it.
    """
    view, count = click.view, float(scene.clock.counts(click.time))
    pick = picking.at_pixel(scene, view, click.pixel, count, click.slack_px)
    finest = max(camera.camera.fx for camera in scene.cameras.values())
    background = scene.static_depth(view, click.near)
    column, row = np.rint(click.pixel).clip(0, (view.width - 1, view.height - 1)).astype(int)
    if pick:
        place = Marker(scene, pick.number, "", pick.offset).moving.position(click.time)
        depth, spread = float(view.project(place[None])[1][0]), pick.spread
    if not pick or background[row, column] < _HIDDEN * depth:
        pick, (depth, spread) = None, _surface(background, click.pixel, view.camera.fx / finest)
        if not math.isfinite(depth):
            return None
        place = view.position + view.directions(click.pixel) * depth
    footprints, covariance = _triangulated(scene, place)
    if covariance is not None:
        ray = (place - view.position) / math.dist(place, view.position)
        across = math.hypot(_SURE_PX * min(footprints), click.error_px * depth / view.camera.fx)
        covariance += across**2 * np.eye(3) + (spread**2 - across**2) * np.outer(ray, ray)
    return Spot(place, covariance, pick)


def end_at(scene: Scene, click: Click) -> Spot | None:
    """As `spot_at`. An end near an object's outline is meant to lie on it, and is moved there."""
    spot = spot_at(scene, click)
    if not (spot and spot.pick):
        return spot
    pixel = click.view.project(spot.place[None])[0][0]
    pixel = on_outline(scene, spot.pick.number, click.view, pixel, click.time)
    moved = spot_at(scene, replace(click, pixel=pixel))
    return moved if moved and moved.pick and moved.pick.number == spot.pick.number else spot


def length_between(
    places: Float[np.ndarray, "2 3"], covariances: Float[np.ndarray, "2 3 3"]
) -> tuple[float, float]:
    """With its standard error."""
    length = math.dist(*places)
    along = (places[1] - places[0]) / (length or 1)
    return length, math.sqrt(along @ covariances.sum(axis=0) @ along)


def _surface(depths: np.ndarray, pixel: np.ndarray, fine_px: float) -> tuple[float, float]:
    """The background's depth at a pixel, and its deviation, from a plane through those around it.

    Where they are no plane there is an edge, which belongs to its nearer side.
    """
    reach = math.ceil(_EDGE_PX * fine_px)
    around = np.rint(pixel).astype(int) + np.mgrid[-reach : reach + 1, -reach : reach + 1].T
    around = around.reshape(-1, 2).clip(0, np.subtract(depths.shape[::-1], 1))
    disparities = 1 / depths[around[:, 1], around[:, 0]]
    if (known := disparities > 0).mean() < 0.25:
        return math.inf, math.inf
    terms, disparities = np.c_[around - pixel, np.ones(len(around))][known], disparities[known]
    plane = np.linalg.lstsq(terms, disparities)[0]
    scatter = np.std(disparities - terms @ plane)
    if scatter > _FLAT * plane[2]:
        nearer = disparities >= np.median(disparities)
        plane = np.linalg.lstsq(terms[nearer], disparities[nearer])[0]
    disparity = plane[2].clip(disparities.min(), disparities.max())
    slope = _SURE_PX * fine_px * np.linalg.norm(plane[:2])
    return float(1 / disparity), float(math.hypot(scatter, slope) / disparity**2)


def _triangulated(scene: Scene, place: Vector) -> tuple[list[float], np.ndarray | None]:
    """A pixel's length at a place in each camera that has it in view, and its covariance."""
    footprints, information = [], np.zeros((3, 3))
    for view in map(scene.camera, scene.training_cameras):
        _, (depth,), (is_in_view,) = view.look_up(place[None])
        if is_in_view:
            ray = (place - view.position) / math.dist(place, view.position)
            footprints.append(depth / view.camera.fx)
            information += (np.eye(3) - np.outer(ray, ray)) / (_SURE_PX * footprints[-1]) ** 2
    is_fixed = np.linalg.matrix_rank(information) == 3
    return footprints, np.linalg.inv(information) if is_fixed else None
