"""Objects, their animation and the cameras in glTF 2.0."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from blur3d.colour import to_linear
from blur3d.deblur.outputs.export.bending import morph_of
from blur3d.deblur.outputs.export.glb import INDICES, VERTICES, Document
from blur3d.deblur.outputs.export.surface import Surface
from blur3d.deblur.scene.moving_object import MovingObject
from blur3d.deblur.scene.scene import Scene
from blur3d.deblur.viewpoint import Viewpoint

_KEYS_A_FRAME = 6
_POINTS, _TRIANGLES = 0, 4
_UNLIT = "KHR_materials_unlit"

Curve = tuple[str, np.ndarray, np.ndarray, str]
"""The property that is animated, its times, its values, and how they are interpolated."""


def write_gltf(path: Path, scene: Scene, surfaces: dict[int, Surface]) -> None:
    """Under one root, which turns the capture's upward axis to glTF's, all is in its own frame."""
    document = Document(scene=0, extensionsUsed=[_UNLIT])
    document.add(
        "materials",
        name="filmed colours",
        doubleSided=True,
        pbrMetallicRoughness={"metallicFactor": 0},
        extensions={_UNLIT: {}},
    )
    nodes, channels = [], []
    samplers: list[dict[str, Any]] = []
    for number, surface in surfaces.items():
        node, curves = _add_object(document, f"object{number}", scene, number, surface)
        nodes.append(node)
        for name, times, values, kind in curves:
            channels.append({"sampler": len(samplers), "target": {"node": node, "path": name}})
            played = times / scene.clock.playback
            keys = {"input": document.array(played), "output": document.array(values)}
            samplers.append(keys | {"interpolation": kind})
    document.add("animations", name="motion", samplers=samplers, channels=channels)
    nodes += [_add_camera(document, *named, scene.distance) for named in scene.cameras.items()]
    root = document.add("nodes", name="capture", children=nodes, rotation=_upright(scene.up))
    document.add("scenes", nodes=[root])
    document.write(path)


def _add_object(
    document: Document, name: str, scene: Scene, number: int, surface: Surface
) -> tuple[int, list[Curve]]:
    body = scene.objects[number]
    times = np.linspace(body.times[0], body.times[-1], (len(body.times) - 1) * _KEYS_A_FRAME + 1)
    poses = body.pose(times)
    positions, turns = poses[:, :3, 3], _quaternions(poses)
    curves = [("translation", times, positions, "LINEAR"), ("rotation", times, turns, "LINEAR")]
    curves += _presence(body, scene)
    vertices = surface.vertices
    primitive: dict[str, Any] = {"material": 0, "mode": _POINTS}
    node = {"translation": positions[0].tolist(), "rotation": turns[0].tolist()}
    mesh = {}
    if body.bends:
        times = times[:: _KEYS_A_FRAME // 2]
        morph = morph_of(body, vertices, times)
        vertices, mesh = morph.rest, {"weights": morph.weights[0].tolist()}
        primitive["targets"] = [{"POSITION": document.array(t, VERTICES)} for t in morph.targets]
        curves.append(("weights", times, morph.weights.ravel(), "LINEAR"))
    if surface.triangles is not None:
        indices = document.array(surface.triangles.ravel(), INDICES)
        primitive |= {"mode": _TRIANGLES, "indices": indices}
    primitive["attributes"] = {
        "POSITION": document.array(vertices, VERTICES),
        "COLOR_0": document.array(to_linear(surface.colours).clip(0, 1), VERTICES),
    }
    shape = document.add("meshes", name=name, primitives=[primitive], **mesh)
    return document.add("nodes", name=name, mesh=shape, **node), curves


def _quaternions(poses: np.ndarray) -> np.ndarray:
    """With signs that keep each near the one before, so that no player turns the long way."""
    turns = Rotation.from_matrix(poses[:, :3, :3]).as_quat()
    turns[1:] *= np.cumprod(np.where(np.vecdot(turns[1:], turns[:-1]) < 0, -1, 1))[:, None]
    return turns


def _presence(body: MovingObject, scene: Scene) -> Iterator[Curve]:
    """Core glTF cannot hide a node, so an absent object has a scale of 0."""
    half = 0.5 / scene.fps
    before = [(scene.times[0], 0)] * (body.frames[0] != scene.frames[0])
    after = [(body.times[-1] + half, 0)] * (body.frames[-1] != scene.frames[-1])
    if before or after:
        times, scales = np.transpose([*before, (body.times[0] - half * len(before), 1), *after])
        yield "scale", times, scales[:, None].repeat(3, axis=1), "STEP"


def _add_camera(document: Document, name: str, view: Viewpoint, distance: float) -> int:
    perspective = {
        "yfov": 2 * math.atan(view.height / 2 / view.camera.fy),
        "aspectRatio": view.width / view.camera.fx / (view.height / view.camera.fy),
        "znear": float(distance) / 100,
    }
    return document.add(
        "nodes",
        name=name,
        camera=document.add("cameras", name=name, type="perspective", perspective=perspective),
        translation=view.position.tolist(),
        rotation=Rotation.from_matrix(view.rotation * (1, -1, -1)).as_quat().tolist(),
    )


def _upright(up: np.ndarray) -> list[float]:
    """Turns the axis nearest to `up` onto +y. A z-up capture keeps its coordinates in Blender."""
    axis = np.eye(3)[np.abs(up).argmax()] * np.sign(up)
    if axis[1] < 0:
        return [1.0, 0.0, 0.0, 0.0]
    return Rotation.align_vectors([(0, 1, 0)], [axis])[0].as_quat().tolist()
