"""Objects, their animation and the cameras in glTF 2.0."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from blur3d.colour import to_linear
from blur3d.deblur.outputs.axes import nearest_axis, vector_of
from blur3d.deblur.outputs.export.glb import INDICES, VERTICES, Document
from blur3d.deblur.outputs.export.surface import Surface
from blur3d.deblur.scene.moving_object import MovingObject
from blur3d.deblur.scene.scene import Scene
from blur3d.deblur.viewpoint import Viewpoint

_KEYS_A_FRAME, _JOINT_KEYS_A_FRAME = 6, 3
_POINTS, _TRIANGLES = 0, 4
_UNLIT = "KHR_materials_unlit"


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
    animation = _Animation(document, scene.clock.playback)
    nodes, skinned = [], []
    for number, surface in surfaces.items():
        moving, name = scene.objects[number], f"object{number}"
        mesh = _add_mesh(document, name, surface, moving.bends)
        if moving.bends:
            root, skin = _add_skeleton(animation, name, moving)
            skinned.append(document.add("nodes", name=name, mesh=mesh, skin=skin))
        else:
            times = _key_times(moving, _KEYS_A_FRAME)
            root = animation.add_node(times, moving.pose(times), name=name, mesh=mesh)
        for times, scales in _presence(moving, scene):
            animation.add(root, "scale", times, scales, "STEP")
        nodes.append(root)
    document.add(
        "animations", name="motion", samplers=animation.samplers, channels=animation.channels
    )
    nodes += [_add_camera(document, *named, scene.distance) for named in scene.cameras.items()]
    root = document.add("nodes", name="capture", children=nodes, rotation=_upright(scene.up))
    document.add("scenes", nodes=[root, *skinned])
    document.write(path)


class _Animation:
    def __init__(self, document: Document, playback: float):
        self.document, self._playback = document, playback
        self.samplers, self.channels = list[dict[str, Any]](), list[dict[str, Any]]()
        self._clocks: dict[bytes, int] = {}

    def add(self, node: int, path: str, times: np.ndarray, values: np.ndarray, kind: str) -> None:
        if (key := times.tobytes()) not in self._clocks:
            self._clocks[key] = self.document.array(times / self._playback)
        self.channels.append(
            {"sampler": len(self.samplers), "target": {"node": node, "path": path}}
        )
        output = self.document.array(values)
        self.samplers.append({"input": self._clocks[key], "output": output, "interpolation": kind})

    def add_node(self, times: np.ndarray, poses: np.ndarray, **rest: Any) -> int:
        curves = {"translation": poses[:, :3, 3], "rotation": _quaternions(poses)}
        node = self.document.add("nodes", **{k: v[0].tolist() for k, v in curves.items()}, **rest)
        for path, values in curves.items():
            self.add(node, path, times, values, "LINEAR")
        return node


def _add_mesh(document: Document, name: str, surface: Surface, skinned: bool) -> int:
    arrays = {"POSITION": surface.vertices, "COLOR_0": to_linear(surface.colours).clip(0, 1)}
    if skinned:
        spare = (0, 0), (0, 4 - surface.links.shape[1])
        arrays |= {
            "JOINTS_0": np.pad(surface.links, spare),
            "WEIGHTS_0": np.pad(surface.weights, spare),
        }
    attributes = {kind: document.array(values, VERTICES) for kind, values in arrays.items()}
    primitive = {"material": 0, "mode": _POINTS, "attributes": attributes}
    if surface.triangles is not None:
        indices = document.array(surface.triangles.ravel(), INDICES)
        primitive |= {"mode": _TRIANGLES, "indices": indices}
    return document.add("meshes", name=name, primitives=[primitive])


def _add_skeleton(animation: _Animation, name: str, moving: MovingObject) -> tuple[int, int]:
    """The root of a joint for each node, and their skin."""
    document, times = animation.document, _key_times(moving, _JOINT_KEYS_A_FRAME)
    joints = [
        animation.add_node(times, poses, name=f"{name}_joint{index}")
        for index, poses in enumerate(moving.node_poses(times).swapaxes(0, 1))
    ]
    unbind = np.tile(np.eye(4), (len(joints), 1, 1))
    unbind[:, 3, :3] = -moving.nodes  # glTF stores columns first.
    matrices = document.array(unbind.reshape(-1, 16))
    root = document.add("nodes", name=f"{name}_skeleton", children=joints)
    return root, document.add("skins", name=name, joints=joints, inverseBindMatrices=matrices)


def _key_times(moving: MovingObject, keys_a_frame: int) -> np.ndarray:
    return np.linspace(*moving.span, (len(moving.frames) - 1) * keys_a_frame + 1)


def _quaternions(poses: np.ndarray) -> np.ndarray:
    """With signs that keep each near the one before, so that no player turns the long way."""
    turns = Rotation.from_matrix(poses[:, :3, :3]).as_quat()
    turns[1:] *= np.cumprod(np.where(np.vecdot(turns[1:], turns[:-1]) < 0, -1, 1))[:, None]
    return turns


def _presence(body: MovingObject, scene: Scene) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Core glTF cannot hide a node, so an absent object has a scale of 0."""
    half = 0.5 / scene.fps
    before = [(scene.times[0], 0)] * (body.frames[0] != scene.frames[0])
    after = [(body.times[-1] + half, 0)] * (body.frames[-1] != scene.frames[-1])
    if before or after:
        times, scales = np.transpose([*before, (body.times[0] - half * len(before), 1), *after])
        yield times, scales[:, None].repeat(3, axis=1)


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
    axis = vector_of(nearest_axis(up))
    if axis[1] < 0:
        return [1.0, 0.0, 0.0, 0.0]
    return Rotation.align_vectors([(0, 1, 0)], [axis])[0].as_quat().tolist()
