"""One instant of the whole scene in the PLY layout of 3D Gaussian Splatting (Kerbl et al. 2023)."""

from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float
from scipy.spatial.transform import Rotation

from blur3d.colour import to_srgb
from blur3d.deblur.initialise.stereo import shrunk
from blur3d.deblur.model.picture import SLACK, shadowed, surface
from blur3d.deblur.model.splats import AXES, CENTRE, OPACITY, TONES
from blur3d.deblur.scene.scene import Scene
from blur3d.deblur.viewpoint import Viewpoint
from blur3d.errors import Blur3dError
from blur3d.io.files import write_bytes

_PROPERTIES = (
    "x y z nx ny nz f_dc_0 f_dc_1 f_dc_2 opacity scale_0 scale_1 scale_2 rot_0 rot_1 rot_2 rot_3"
)
_SH_0 = 0.28209479177387814
_MOST_VIEWS, _MOST_PIXELS = 24, 500_000
_DEVIATION = 0.6
"""Of a background splat, in steps to the next pixel's point."""
_LONGEST_STEP = 12
"""In pixels' widths. A longer step crosses an edge, where depth is a mix of both sides."""
_NARROWING = 0.9
"""Our profile ends at 2.4 deviations. A Gaussian of so many of them has about its spread."""

Splats = Float[np.ndarray, "splat 4 4"]


def write_splats(path: Path, scene: Scene, time: float) -> int:
    """Returns how many there are."""
    count, movers, world = float(scene.clock.counts(time)), scene.movers, scene.world
    bodies = (b for b in (*movers.bodies, *movers.scraps) if round(count) in b.frames)
    splats = np.concatenate([*(b.posed(count).numpy() for b in bodies), _background(scene, count)])
    if not len(splats := splats[splats[OPACITY] > 1 / 255]):
        raise Blur3dError("the scene shows nothing in that frame; choose another --frame")
    turns, deviations, _ = np.linalg.svd(world.scale * _NARROWING * world.rotation @ splats[AXES])
    turns[..., 2] *= np.linalg.det(turns)[:, None]
    opacity = splats[OPACITY].clip(max=0.99)
    columns = (
        world.points(splats[CENTRE].astype(float)),
        np.zeros((len(splats), 3)),
        (to_srgb(np.square(splats[TONES]).clip(0, 1)) - 0.5) / _SH_0,
        np.log(opacity / (1 - opacity)),
        np.log(deviations.clip(min=1e-7 * world.scale)),
        Rotation.from_matrix(turns).as_quat(scalar_first=True),
    )
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(splats)}"]
    header += [*(f"property float {name}" for name in _PROPERTIES.split()), "end_header", ""]
    write_bytes(path, "\n".join(header).encode() + np.column_stack(columns).astype("<f4").tobytes())
    return len(splats)


def _background(scene: Scene, count: float) -> Splats:
    """A splat for each pixel of the static field in a camera, unless an earlier camera has it."""
    names, earlier, parts = scene.training_cameras, list[tuple[Viewpoint, np.ndarray]](), []
    middle = np.mean([scene.cameras[name].position for name in names], axis=0)
    names.sort(key=lambda name: float(np.linalg.norm(scene.cameras[name].position - middle)))
    for name in names[:: -(-len(names) // _MOST_VIEWS)]:
        view = shrunk(scene.world.normalised(scene.cameras[name]), _MOST_PIXELS)
        static = scene.static_field(view)
        light = shadowed(view, static, scene.movers, count, 0)
        points = surface(view, static[1]).numpy()
        (across, wide), (down, tall) = (_steps(points, axis) for axis in (1, 0))
        disparity = static[1].numpy()
        disparity = disparity * (
            np.maximum(wide, tall) * view.camera.fx * disparity < _LONGEST_STEP
        )
        new = disparity > 0
        for other in earlier:
            new[new] = ~_shows(*other, points[new])
        splats = np.zeros((new.sum(), 4, 4), np.float32)
        thickness = 0.2 * view.rotation[:, 2] / (view.camera.fx * disparity[new, None])
        splats[AXES] = _DEVIATION * np.stack([across[new], down[new], thickness], axis=-1)
        splats[CENTRE], splats[TONES], splats[OPACITY] = points[new], np.sqrt(light.numpy()[new]), 1
        parts.append(splats)
        earlier.append((view, disparity))
    return np.concatenate(parts)


def _shows(view: Viewpoint, disparity: np.ndarray, points: np.ndarray) -> Bool[np.ndarray, " n"]:
    where, depths, inside = view.look_up(points)
    return inside & (np.abs(depths * disparity[where] - 1) < SLACK - 1)


def _steps(points: Float[np.ndarray, "height width 3"], axis: int) -> tuple[np.ndarray, np.ndarray]:
    """To the nearer of a point's two neighbours along an axis, and the distance of the other."""
    ahead, behind = (np.roll(points, shift, axis) - points for shift in (-1, 1))
    forth, back = (np.linalg.norm(steps, axis=-1) for steps in (ahead, behind))
    return np.where((forth < back)[..., None], ahead, behind), np.maximum(forth, back)
