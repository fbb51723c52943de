"""What scene.json must hold. The kernels check no bounds, so a damaged one must not reach them."""

from collections.abc import Sized
from typing import Annotated, Any, Literal, NotRequired, TypedDict

import msgspec
import numpy as np
import torch
from msgspec import Meta

from blur3d.deblur.model.animation import DETAIL, ROTATION, SHADING
from blur3d.deblur.model.backdrop import Backdrop
from blur3d.deblur.model.body import LINKS, Body
from blur3d.deblur.scene.parts import SceneParts
from blur3d.deblur.scene.recording import Recording
from blur3d.deblur.scene.voxels.backdrop import VoxelBackdrop

_LARGEST = 1e30
Number = Annotated[float, Meta(ge=-_LARGEST, le=_LARGEST)]
Positive = Annotated[float, Meta(gt=0, le=_LARGEST)]
Count = Annotated[int, Meta(ge=0, lt=2**31)]
Size = Annotated[int, Meta(gt=0, lt=2**31)]
Vector = tuple[Number, Number, Number]
Row = tuple[Number, Number, Number, Number]
Matrix = tuple[Row, Row, Row, Row]


class _Intrinsics(TypedDict):
    fx: Positive
    fy: Positive
    cx: Number
    cy: Number


class _Camera(TypedDict):
    camera: _Intrinsics
    world_from_camera: Matrix
    width: Size
    height: Size


class _Distortion(TypedDict):
    model: str
    coefficients: list[Number]
    orientation: Annotated[int, Meta(ge=1, le=8)]


class _Lens(TypedDict):
    camera: _Intrinsics
    width: Size
    height: Size
    distortion: _Distortion | None


class _Recording(TypedDict):
    lens: _Lens
    files: Annotated[list[str], Meta(min_length=1)]
    white: Positive
    size: NotRequired[int]


class _World(TypedDict):
    origin: Vector
    rotation: tuple[Vector, Vector, Vector]
    scale: Positive


class _Atlas(TypedDict):
    charts: Annotated[list[Matrix], Meta(min_length=1)]
    boxes: list[tuple[Vector, Vector]]


class _Static(TypedDict):
    shape: NotRequired[tuple[Size, Size, Size]]
    atlas: NotRequired[_Atlas]
    void: Vector
    distance: Positive
    cell_angle: NotRequired[Annotated[float, Meta(ge=0, le=1)]]


class _Body(TypedDict):
    first: Count
    centre: Vector
    pixel: Positive


class _VoxelBody(TypedDict):
    shape: tuple[Size, Size, Size]
    origin: Vector
    cell: Positive
    box: tuple[Vector, Vector]
    first: Count


class _Lamp(TypedDict):
    anchor: Vector
    direction: Vector
    nearness: Number
    softness: Number
    strength: Vector


class _Fit(TypedDict, total=False):
    static: str
    moving: str
    stages: Count


class _Index(TypedDict):
    tensors: str
    capture: str | None
    outside: NotRequired[list[str]]
    notes: list[str]
    frames: tuple[Count, Size, Size]
    fps: Positive
    blur: str
    cameras: Annotated[dict[str, _Camera], Meta(min_length=1)]
    held_out: list[str]
    gains: list[Vector]
    delays: list[Number]
    world: _World
    static: _Static
    lamps: list[_Lamp]
    fit: _Fit
    check: NotRequired[str]


class _Format1(_Index):
    objects: list[_VoxelBody]
    remainders: list[_VoxelBody]


class _Format2(_Index):
    unit: Literal["m", "mm", ""]
    scale_error: NotRequired[Annotated[float, Meta(ge=0, le=_LARGEST)]]
    recordings: dict[str, _Recording]
    errors: dict[str, tuple[float, float]]
    exposures: list[Number]
    readouts: list[tuple[Number, Number]]
    objects: list[_Body]
    scraps: list[_Body]


def check_index(index: dict[str, Any]) -> None:
    """Raises a ValueError that names the entry."""
    msgspec.convert(index, _Format1 if index["version"] == 1 else _Format2)


def check_body(body: Body) -> Body:
    """The body, or a ValueError if its tensors do not fit together."""
    count, nodes, animation = len(body.splats), len(body.rest), body.animation
    rows, links = len(animation.controls), body.links
    floats = [
        (body.splats, (count, 4, 4)),
        (body.weights, (count, links.shape[-1])),
        (body.rest, (nodes, 3)),
        (animation.controls, (rows, nodes, SHADING.stop)),
        (animation.detail, (DETAIL * (rows - 1) + 1, 3)),
        *([] if body.misfit is None else [(body.misfit.float(), (rows - 2,))]),
        *([] if body.covariances is None else [(body.covariances, (rows - 2, nodes, 6, 6))]),
    ]
    if not (
        min(count, nodes, rows - 2) > 0
        and all(x.shape == shape and x.dtype == torch.float32 for x, shape in floats)
        and all((x.abs() <= _LARGEST).all() for x, _ in floats)
        and (links.shape, links.dtype) == (body.weights.shape, torch.int32)
        and 0 < links.shape[1] <= 2 * LINKS
        and 0 <= links.min() <= links.max() < nodes
        and animation.controls[..., ROTATION].any(dim=-1).all()
    ):
        raise ValueError("a body's tensors do not fit together")
    return body


def check_parts(scene: SceneParts) -> None:
    """Raises a ValueError if parts, each sound alone, do not fit together."""
    movers = scene.movers
    sizes = {n: (scene.cameras[n].height, scene.cameras[n].width) for n in scene.training_cameras}
    each_camera: tuple[Sized, ...] = (
        sizes,
        scene.gains,
        movers.delays,
        movers.exposures,
        movers.readouts,
    )
    fits = {
        "frames": scene.frames
        and all(b.animation.last < len(scene.frames) for b in (*movers.bodies, *movers.scraps)),
        "cameras": len(set(map(len, each_camera))) == 1 and (scene.gains > 0).all(),
        "plates": all(
            (plate.shape, plate.dtype) == ((*sizes.get(name, ()), 3), np.uint8)
            for name, plate in scene.plates.items()
        )
        and all(image.shape == sizes.get(name) for name, image in scene.occluders.items()),
        "recordings": set(scene.recordings) <= set(scene.cameras)
        and all(map(_is_whole, scene.recordings.values())),
        "background's parts": _is_sound(scene.backdrop),
    }
    for part in (part for part, is_sound in fits.items() if not is_sound):
        raise ValueError(f"its {part} do not fit the rest")


def _is_sound(backdrop: Backdrop) -> bool:
    if isinstance(backdrop, VoxelBackdrop):
        atlas, shape = backdrop.atlas, backdrop.grid.shape
        return len(atlas.charts) == len(atlas.boxes) and bool(
            (np.array(atlas.shape) <= shape).all()
        )
    splats = backdrop.splats
    is_shaped = (splats.shape[1:], splats.dtype) == ((4, 4), torch.float32)
    return is_shaped and bool((splats.abs() <= _LARGEST).all())


def _is_whole(recording: Recording) -> bool:
    count = recording.numbers.size
    is_timed = count > 0 and recording.numbers.shape == recording.instants.shape == (count,)
    return is_timed and len(recording.files) in (1, count)
