"""The floor under what bends, for cameras that stand too far apart for stereo.

Such cameras still agree on a plane, once their plates are warped onto it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np
import torch
from jaxtyping import Float
from scipy.linalg import null_space
from scipy.optimize import minimize
from scipy.spatial.transform import Rotation

from blur3d.background.pixels import Rgb, gaussian, grey, resize, srgb_to_tone, to_light
from blur3d.deblur.model.backdrop import Backdrop
from blur3d.deblur.model.splats import AXES, round_splats
from blur3d.deblur.optimise.context import FitState
from blur3d.deblur.optimise.crops import sample_points
from blur3d.deblur.optimise.selection import Price
from blur3d.deblur.viewpoint import Viewpoint


@dataclass(frozen=True)
class FloorConfig:
    most_tilt_deg: float = 24
    """From the cameras' own up, which is wrong when they are not level."""
    tilt_step_deg: float = 3
    """At the rim of the patch that is matched, that is about one of its cells."""
    match_cells: int = 40
    """Along that patch's side. Finer ones would see the calibration's errors, not the tilt."""
    match_radii: float = 0.8
    """Its half side, in radii of the subject. Farther away, the floor may be another."""
    drawn_radii: float = 1.8
    """How far the floor is drawn beyond the subjects' paths."""
    fading: float = 0.12
    """Of the disc's width, over which its rim fades into the void."""
    most_cells: int = 384
    """Across the disc. They bound the time of a view."""
    cameras: int = 8
    """At most. More change the median little."""


_CONFIG = FloorConfig()
_DEVIATIONS = np.array([0.7, 0.7, 0.05])
"""Of a flat splat, in cells."""
_NOISE = 0.005
"""In tones. A fainter texture is none."""
Plane = Float[np.ndarray, "4 4"]
"""World from floor. The floor's z is up, and its x and y run from -1 to 1."""


def with_floor(backdrop: Backdrop, state: FitState, up: Float[np.ndarray, " 3"]) -> Backdrop:
    """In place of an empty static field: a floor at the feet, if the plates bear one out."""
    bodies = [body for body in state.bodies if body.bends]
    if not bodies:
        return backdrop
    swept = (sample_points(body, torch.tensor(body.frames).float(), 400) for body in bodies)
    points = np.concatenate([each.flatten(0, 1).double().numpy() for each in swept])
    points = points[:: len(points) // 20_000 + 1]
    chosen = slice(None, None, -(-len(state.views) // _CONFIG.cameras))
    views, gains = state.views[chosen], state.gains.numpy()[chosen]
    plates = [
        srgb_to_tone(p) / np.sqrt(g) for p, g in zip(state.plates[chosen], gains, strict=True)
    ]
    radius, pixel = bodies[0].radius, bodies[0].pixel
    plane = find_floor(views, plates, points, up, _CONFIG.match_radii * radius, pixel)
    if plane is None:
        return backdrop
    places = np.c_[points, np.ones(len(points))] @ np.linalg.inv(plane)[:2].T
    low, high = np.quantile(places, [0.1, 0.9], axis=0)
    half = np.linalg.norm(high - low) / 2 + _CONFIG.drawn_radii / _CONFIG.match_radii
    wider = np.diag([half, half, half, 1])
    wider[:2, 3] = (low + high) / 2
    return _painted(backdrop, views, plates, plane @ wider, pixel)


def find_floor(
    views: Sequence[Viewpoint],
    plates: Sequence[Rgb],
    points: Float[np.ndarray, "n 3"],
    up: Float[np.ndarray, " 3"],
    half: float,
    pixel: float,
) -> Plane | None:
    """The plane near the lowest of `points` on which the plates' textures correlate best."""
    across = null_space(up[None]).T
    level = np.c_[across[0], np.cross(up, across[0]), up]

    def plane(tilt_x: float, tilt_y: float, lift: float = 0) -> Plane:
        """`lift` moves it about as far as a degree of tilt moves its rim."""
        axes = level @ Rotation.from_rotvec([tilt_x, tilt_y, 0], degrees=True).as_matrix()
        heights = points @ axes[:, 2]
        feet = points[heights <= np.quantile(heights, 0.005)].mean(axis=0)
        pose = np.eye(4)
        pose[:3] = np.c_[half * axes, feet + np.radians(lift) * half * axes[:, 2]]
        return pose

    side, step = _CONFIG.match_cells, _CONFIG.tilt_step_deg
    small = [view.scaled(min(0.75 * side * pixel / half, 1)) for view in views]
    shades = [resize(grey(p), (v.height, v.width)) for p, v in zip(plates, small, strict=True)]

    def loss(values: np.ndarray) -> float:
        pose = plane(*values)
        return 1 - _correlation(
            [_warped(*own, pose, side) for own in zip(small, shades, strict=True)]
        )

    tilts = np.arange(-_CONFIG.most_tilt_deg, _CONFIG.most_tilt_deg + 1, step)
    tried = np.array([*product(tilts, tilts, (0, -step))])
    best = tried[np.argmin([*map(loss, tried)])]
    options = {"initial_simplex": best + step * np.eye(4, 3), "xatol": 0.1, "fatol": 1e-3}
    found = minimize(loss, best, method="Nelder-Mead", options=options)
    return plane(*found.x) if Price.FLOOR.is_paid(found.fun) else None


def _correlation(warps: Sequence[tuple[np.ndarray, np.ndarray]]) -> float:
    """The mean local correlation of all pairs of pictures, with 0 where one does not see."""
    textures = []
    for shade, seen in warps:
        detail = shade - gaussian(shade, 2)
        textures.append(seen * detail / np.sqrt(gaussian(detail * detail, 3) + _NOISE**2))
    rows = np.reshape(textures, (len(textures), -1))
    return float((rows @ rows.T)[np.triu_indices(len(rows), 1)].mean()) / rows.shape[1]


def _warped(
    view: Viewpoint, picture: np.ndarray, plane: Plane, side: int
) -> tuple[np.ndarray, np.ndarray]:
    """A picture at `side` × `side` points of the floor, with x along a row, and which it shows."""
    step = 2 / (side - 1)
    floor_from_cell = np.array([[step, 0, -1], [0, step, -1], [0, 0, 0], [0, 0, 1]])
    matrix = view.camera.matrix @ (np.linalg.inv(view.world_from_camera) @ plane)[:3]
    matrix, flags = matrix @ floor_from_cell, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    size, border = (side, side), cv2.BORDER_REPLICATE
    seen = cv2.warpPerspective(np.ones(picture.shape[:2], np.uint8), matrix, size, flags=flags) > 0
    x, y = np.arange(side), np.arange(side)[:, None]
    seen &= matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2] > 0
    return cv2.warpPerspective(picture, matrix, size, flags=flags, borderMode=border), seen


def _painted(
    backdrop: Backdrop,
    views: Sequence[Viewpoint],
    plates: Sequence[Rgb],
    plane: Plane,
    pixel: float,
) -> Backdrop:
    """A disc in the cameras' median colours, which leaves out much of what stands on it."""
    side = min(int(2 * np.linalg.norm(plane[:3, 0]) / pixel), _CONFIG.most_cells)
    warps = [_warped(*own, plane, side) for own in zip(views, plates, strict=True)]
    tones, seen = (np.array(each) for each in zip(*warps, strict=True))
    hidden = np.broadcast_to(~seen[..., None], tones.shape)
    light = to_light(np.ma.median(np.ma.array(tones, mask=hidden), axis=0).filled(0))
    places = np.moveaxis(np.indices((side, side))[::-1], 0, -1) * 2 / (side - 1) - 1
    known = (seen.sum(axis=0) >= 2) & (np.linalg.norm(places, axis=-1) < 1)
    inwards = cv2.distanceTransform(np.pad(np.uint8(known), 1), cv2.DIST_L2, 5)[1:-1, 1:-1]
    opacities = np.minimum(inwards[known] / (_CONFIG.fading * side), 1) ** 2
    centres = places[known] @ plane[:3, :2].T + plane[:3, 3]
    colours = torch.tensor(np.sqrt(light[known].clip(0, 1)))
    splats = round_splats(torch.tensor(centres), 1, colours, torch.tensor(opacities))
    splats[AXES] = torch.tensor(plane[:3, :3] * _DEVIATIONS * 2 / side).float()
    return Backdrop(splats, backdrop.void, backdrop.distance)
