"""Where each part of a scene stands in scene.json and among its tensors (docs/scene-format.md)."""

from dataclasses import asdict
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from blur3d.deblur.capture.lens import Lens
from blur3d.deblur.model.animation import Animation
from blur3d.deblur.model.backdrop import Backdrop
from blur3d.deblur.model.blur import MODELS
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.light import Light
from blur3d.deblur.model.movers import Movers
from blur3d.deblur.model.world import World
from blur3d.deblur.scene.moving_object import Clock
from blur3d.deblur.scene.parts import SceneParts
from blur3d.deblur.scene.recording import Recording
from blur3d.deblur.scene.soundness import check_body
from blur3d.deblur.scene.voxels.atlas import Atlas
from blur3d.deblur.scene.voxels.backdrop import VoxelBackdrop
from blur3d.deblur.scene.voxels.grid import PACKED, Grid
from blur3d.deblur.viewpoint import Viewpoint
from blur3d.geometry.camera import Camera
from blur3d.geometry.distortion import Distortion

Record = dict[str, Any]
Tensors = dict[str, Tensor]


def describe(scene: SceneParts) -> tuple[Record, Tensors]:
    movers, backdrop, frames = scene.movers, scene.backdrop, scene.frames
    tensors = _prefixed("blur", movers.blur.state_dict())
    static = {key: getattr(backdrop, key) for key in ("distance", "cell_angle")}
    static["void"] = backdrop.void.tolist()
    if isinstance(backdrop, VoxelBackdrop):
        static |= {"shape": list(backdrop.grid.shape), "atlas": _plain(backdrop.atlas)}
        tensors |= _prefixed("static", backdrop.grid.packed)
    else:
        tensors["static.splats"] = backdrop.splats
    tensors |= _prefixed("plates", {name: _png(p[..., ::-1]) for name, p in scene.plates.items()})
    for name, disparity in scene.occluders.items():
        tensors[f"occluders.{name}"] = _png(disparity.astype(np.float16).view(np.uint16))
    return {
        "version": 2 if isinstance(backdrop, VoxelBackdrop) else 3,
        "notes": scene.notes,
        "frames": [frames.start, frames.stop, frames.step],
        "fps": scene.fps,
        "unit": scene.unit,
        "scale_error": float(scene.scale_error),
        "blur": movers.blur.name,
        "cameras": {
            name: asdict(view) | {"world_from_camera": view.world_from_camera.tolist()}
            for name, view in scene.cameras.items()
        },
        "held_out": scene.held_out,
        "recordings": {
            name: _put_recording(recording, name, tensors)
            for name, recording in scene.recordings.items()
        },
        "errors": {name: list(map(float, error)) for name, error in scene.errors.items()},
        "gains": scene.gains.tolist(),
        "delays": movers.delays.tolist(),
        "exposures": movers.exposures.tolist(),
        "readouts": movers.readouts.tolist(),
        "world": _plain(scene.world),
        "static": static,
        "objects": [_put_body(b, f"objects.{i}", tensors) for i, b in enumerate(movers.bodies)],
        "scraps": [_put_body(b, f"scraps.{i}", tensors) for i, b in enumerate(movers.scraps)],
        "lamps": [_plain(lamp) for lamp in movers.lights],
    }, tensors


def build(index: Record, tensors: Tensors) -> SceneParts:
    grid = None
    if index["version"] == 2:
        x, y, z = index["static"]["shape"]
        grid = Grid.unpacked((x, y, z), *(tensors[f"static.{part}"] for part in PACKED))
    bodies, scraps = (
        tuple(_get_body(body, f"{kind}.{i}", tensors) for i, body in enumerate(index[kind]))
        for kind in ("objects", "scraps")
    )
    return assemble(index, tensors, grid, bodies, scraps)


def assemble(
    index: Record,
    tensors: Tensors,
    grid: Grid | None,
    bodies: tuple[Body, ...],
    scraps: tuple[Body, ...],
) -> SceneParts:
    """The scene around its bodies, and the static grid of an earlier format."""
    world, blur = index["world"], MODELS[index["blur"]]()
    blur.load_state_dict({name: tensors[f"blur.{name}"] for name in blur.state_dict()})
    lamps = tuple(
        Light(**lamp | {name: _floats(lamp[name]) for name in ("anchor", "direction", "strength")})
        for lamp in index["lamps"]
    )
    delays, exposures, readouts = (_floats(index[k]) for k in ("delays", "exposures", "readouts"))
    return SceneParts(
        cameras={
            name: Viewpoint(
                Camera(**v["camera"]), np.array(v["world_from_camera"]), v["width"], v["height"]
            )
            for name, v in index["cameras"].items()
        },
        held_out=tuple(index["held_out"]),
        clock=Clock(range(*index["frames"]), index["fps"]),
        world=World(np.array(world["origin"]), np.array(world["rotation"]), world["scale"]),
        backdrop=_get_backdrop(index["static"], tensors, grid),
        movers=Movers(blur, delays, exposures, readouts, bodies, lamps, scraps),
        gains=np.array(index["gains"], np.float32),
        notes=tuple(index["notes"]),
        plates={name: p[..., ::-1].copy() for name, p in _pictures("plates", tensors).items()},
        occluders={name: p.view(np.float16) for name, p in _pictures("occluders", tensors).items()},
        recordings={
            name: _get_recording(record, name, tensors)
            for name, record in index["recordings"].items()
        },
        unit=index["unit"],
        scale_error=index.get("scale_error", 0.0),
        errors={name: (psnr, share) for name, (psnr, share) in index["errors"].items()},
    )


def _get_backdrop(record: Record, tensors: Tensors, grid: Grid | None) -> Backdrop:
    void, distance, angle = _floats(record["void"]), record["distance"], record.get("cell_angle", 0)
    if grid is None:
        return Backdrop(tensors["static.splats"], void, distance, angle)
    atlas = Atlas(np.array(record["atlas"]["charts"]), np.array(record["atlas"]["boxes"]))
    return VoxelBackdrop(void=void, distance=distance, cell_angle=angle, grid=grid, atlas=atlas)


def _plain(record: Any) -> Record:
    """A dataclass of numbers and arrays, for JSON."""
    return {name: np.asarray(value).tolist() for name, value in vars(record).items()}


def _floats(values: list) -> Tensor:
    return torch.tensor(values, dtype=torch.float32)


def _prefixed(prefix: str, tensors: Tensors) -> Tensors:
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def _png(picture: np.ndarray) -> Tensor:
    return torch.from_numpy(cv2.imencode(".png", picture)[1].ravel())


def _pictures(kind: str, tensors: Tensors) -> dict[str, np.ndarray]:
    pictures = {}
    for key in (key for key in sorted(tensors) if key.startswith(f"{kind}.")):
        content = tensors[key].byte().flatten().numpy()
        picture = cv2.imdecode(content, cv2.IMREAD_UNCHANGED) if len(content) else None
        if picture is None:
            raise ValueError(f"{key} is no picture")
        pictures[key.removeprefix(f"{kind}.")] = picture
    return pictures


def _put_recording(recording: Recording, name: str, tensors: Tensors) -> Record:
    tensors[f"numbers.{name}"] = torch.tensor(recording.numbers, dtype=torch.int32)
    tensors[f"instants.{name}"] = torch.tensor(recording.instants, dtype=torch.float64)
    plain = {part: getattr(recording, part) for part in ("files", "white", "size")}
    return {"lens": asdict(recording.lens)} | plain


def _get_recording(record: Record, name: str, tensors: Tensors) -> Recording:
    lens, bend = record["lens"], record["lens"]["distortion"]
    distortion = bend and Distortion(**bend | {"coefficients": tuple(bend["coefficients"])})
    return Recording(
        Lens(Camera(**lens["camera"]), lens["width"], lens["height"], distortion),
        tuple(record["files"]),
        tensors[f"numbers.{name}"].numpy(),
        tensors[f"instants.{name}"].numpy(),
        record["white"],
        record.get("size", 0),
    )


def _put_body(body: Body, name: str, tensors: Tensors) -> Record:
    names = "splats", "links", "weights", "rest", "misfit", "covariances"
    parts = {part: getattr(body, part) for part in names}
    parts |= {"controls": body.animation.controls, "detail": body.animation.detail}
    tensors |= _prefixed(name, {part: value for part, value in parts.items() if value is not None})
    first, pixel = int(body.animation.first), float(body.pixel)
    return {"first": first, "centre": body.centre.tolist(), "pixel": pixel}


def _get_body(record: Record, name: str, tensors: Tensors) -> Body:
    splats, links, weights, rest, controls, detail = (
        tensors[f"{name}.{part}"]
        for part in ("splats", "links", "weights", "rest", "controls", "detail")
    )
    animation, centre = Animation(record["first"], controls, detail), _floats(record["centre"])
    optional = (tensors.get(f"{name}.{part}") for part in ("misfit", "covariances"))
    return check_body(
        Body(splats, links, weights, rest, animation, centre, record["pixel"], *optional)
    )
