"""What scene.json must hold. The kernels check no bounds, so a damaged one must not reach them."""

from typing import Annotated, Any, NotRequired, TypedDict

import msgspec
import numpy as np
from msgspec import Meta

from blur3d.deblur.scene.scene import Scene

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


class _World(TypedDict):
    origin: Vector
    rotation: tuple[Vector, Vector, Vector]
    scale: Positive


class _Atlas(TypedDict):
    charts: Annotated[list[Matrix], Meta(min_length=1)]
    boxes: list[tuple[Vector, Vector]]


class _Static(TypedDict):
    shape: tuple[Size, Size, Size]
    atlas: _Atlas
    void: Vector
    distance: Positive


class _Body(TypedDict):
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
    stages: Size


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
    objects: list[_Body]
    remainders: list[_Body]
    lamps: list[_Lamp]
    fit: _Fit
    check: NotRequired[str]


def check_index(index: dict[str, Any]) -> None:
    """Raises a ValueError that names the entry."""
    msgspec.convert(index, _Index)


def check_parts(scene: Scene) -> None:
    """Raises a ValueError if parts, each sound alone, do not fit together."""
    atlas, movers = scene.backdrop.atlas, scene.movers
    bodies = (*movers.bodies, *movers.remainders)
    fits = {
        "frames": scene.frames and all(b.motion.last < len(scene.frames) for b in bodies),
        "cameras": len(scene.training_cameras) == len(scene.gains) == len(movers.delays),
        "charts": len(atlas.charts) == len(atlas.boxes)
        and (np.array(atlas.shape) <= scene.backdrop.grid.shape).all(),
    }
    for part in (part for part, is_sound in fits.items() if not is_sound):
        raise ValueError(f"its {part} do not fit the rest")
