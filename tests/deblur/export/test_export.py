"""Exports of known shapes, read back by pygltflib and plyfile and played by glTF's own rules."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
import trimesh
from plyfile import PlyData
from pygltflib import GLTF2
from scipy.spatial.transform import Rotation, Slerp

from blur3d.deblur.outputs.export import export_objects
from blur3d.deblur.outputs.export.surface import surface_of
from blur3d.deblur.scene.moving_object import Clock, Voxels
from blur3d.deblur.viewpoint import Viewpoint
from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera

RADIUS, CELL, FPS = 0.5, 0.04, 30
RED, BLUE = (0.8, 0.2, 0.1), (0.1, 0.3, 0.9)


@dataclass
class Ball:
    """A hollow ball, red above and blue below, with a speck of haze. It turns more than once."""

    frames: range
    bends: bool = False

    @property
    def times(self):
        return np.array(self.frames) / FPS

    def voxels(self):
        points = CELL * (np.moveaxis(np.indices((33, 33, 33)), 0, -1) - 16)
        depth = RADIUS - np.linalg.norm(points, axis=-1)
        opacity = np.float32((depth > CELL / 2) & (depth < 3 * CELL))
        opacity[:2, :2, :2] = 1
        colour = np.where(points[..., 2:] > 0, RED, BLUE) * opacity[..., None]
        return Voxels(opacity, colour, points[0, 0, 0], CELL)

    def pose(self, times):
        poses = np.tile(np.eye(4), (len(times), 1, 1))
        poses[:, :3, :3] = Rotation.from_rotvec(np.outer(times, (10, 20, 5))).as_matrix()
        poses[:, :3, 3] = np.transpose([7 + 3 * times, np.sin(9 * times), 2 - 5 * times**2])
        return poses

    def place(self, points, time):
        (pose,) = self.pose(np.array([time]))
        sag = 0.2 * self.bends * np.sin(3 * points[:, [1, 2, 0]] + 12 * time)
        return (points + sag) @ pose[:3, :3].T + pose[:3, 3]


@pytest.fixture
def scene():
    pose = np.array([[1.0, 0, 0, 7], [0, 0, 1, -4], [0, -1, 0, 2], [0, 0, 0, 1]])
    return SimpleNamespace(
        capture=None,
        files=(),
        outside=(),
        objects=(Ball(range(10, 22)), Ball(range(13, 19), bends=True)),
        frames=range(10, 22),
        times=np.arange(10, 22) / FPS,
        fps=FPS,
        clock=Clock(range(10, 22), FPS),
        up=np.array([0.1, 0.2, 0.97]),
        distance=4.0,
        cameras={"cam00": Viewpoint(Camera.centred(64, 48, 24), pose, 64, 48)},
    )


class Player:
    def __init__(self, path):
        self.gltf = gltf = GLTF2().load(path)
        self.buffer = gltf.binary_blob() or gltf.get_data_from_buffer_uri(gltf.buffers[0].uri)
        self.nodes = {node.name: node for node in gltf.nodes}

    def array(self, index):
        accessor = self.gltf.accessors[index]
        width = {"SCALAR": 1, "VEC3": 3, "VEC4": 4}[accessor.type]
        dtype = {5125: "<u4", 5126: "<f4"}[accessor.componentType]
        start = self.gltf.bufferViews[accessor.bufferView].byteOffset
        return np.frombuffer(self.buffer, dtype, accessor.count * width, start).reshape(-1, width)

    def primitive(self, name):
        return self.gltf.meshes[self.nodes[name].mesh].primitives[0]

    def state(self, name, time):
        state, (animation,) = {"scale": 1, "weights": []}, self.gltf.animations
        for channel in animation.channels:
            if self.gltf.nodes[channel.target.node].name != name:
                continue
            sampler, path = animation.samplers[channel.sampler], channel.target.path
            times = self.array(sampler.input).ravel()
            assert (np.diff(times) > 0).all()
            keys, now = (
                self.array(sampler.output).reshape(len(times), -1),
                np.clip(time, *times[[0, -1]]),
            )
            if sampler.interpolation == "STEP":
                state[path] = keys[np.searchsorted(times, now, "right") - 1]
            elif path == "rotation":
                assert (np.vecdot(keys[1:], keys[:-1]) > 0).all()
                state[path] = Slerp(times, Rotation.from_quat(keys))(now)
            else:
                state[path] = np.array([np.interp(now, times, column) for column in keys.T])
        return state

    def vertices(self, name, time):
        state, primitive = self.state(name, time), self.primitive(name)
        points = self.array(primitive.attributes.POSITION).astype(float)
        for weight, target in zip(state["weights"], primitive.targets or (), strict=True):
            assert 0 <= weight <= 1
            points += weight * self.array(target["POSITION"])
        return state["rotation"].apply(points * state["scale"]) + state["translation"]


def test_the_surface_is_the_closed_outside_with_its_colours():
    surface = surface_of(Ball(range(1)).voxels())
    mesh = trimesh.Trimesh(surface.vertices, surface.triangles)
    np.testing.assert_allclose(np.linalg.norm(surface.vertices, axis=1), RADIUS, atol=0.6 * CELL)
    assert mesh.is_watertight
    assert mesh.volume == pytest.approx(4 / 3 * np.pi * RADIUS**3, rel=0.05)
    assert np.abs(surface.colours[surface.vertices[:, 2] > 0.2] - RED).max() < 0.01
    assert np.abs(surface.colours[surface.vertices[:, 2] < -0.2] - BLUE).max() < 0.01


@pytest.mark.parametrize("name", ["a.glb", "a.gltf"])
def test_gltf_plays_the_motion(scene, tmp_path, name):
    assert export_objects(scene, tmp_path / name) == [0, 1]
    player, surface = Player(tmp_path / name), surface_of(scene.objects[0].voxels())
    for time in np.array([13, 15.37, 18]) / FPS:
        for number, body in enumerate(scene.objects):
            expected = body.place(surface.vertices, time)
            np.testing.assert_allclose(
                player.vertices(f"object{number}", time), expected, atol=2e-3
            )
    for frame in (10, 12, 19, 21):
        assert np.ptp(player.vertices("object1", frame / FPS), axis=0).max() == 0
    primitive = player.primitive("object0")
    np.testing.assert_array_equal(player.array(primitive.indices).reshape(-1, 3), surface.triangles)
    top = player.array(primitive.attributes.COLOR_0)[surface.vertices[:, 2].argmax()]
    assert top == pytest.approx((0.604, 0.033, 0.010), abs=2e-3)
    assert len(player.primitive("object1").targets) == 2


def test_gltf_is_upright_and_has_the_cameras(scene, tmp_path):
    export_objects(scene, tmp_path / "a.glb", points=True)
    player = Player(tmp_path / "a.glb")
    root, camera = player.nodes["capture"], player.nodes["cam00"]
    turned = Rotation.from_quat(root.rotation).apply((1, 2, 3))
    looks = Rotation.from_quat(camera.rotation).apply([(0, 0, -1), (0, 1, 0)])
    np.testing.assert_allclose([turned, *looks], [(1, 3, -2), (0, 1, 0), (0, 0, 1)], atol=1e-9)
    assert player.gltf.cameras[camera.camera].perspective.yfov == pytest.approx(np.pi / 2)
    assert (player.primitive("object0").mode, player.primitive("object0").indices) == (0, None)


def columns(ply, *names):
    return np.transpose([ply["vertex"][name] for name in names])


@pytest.mark.parametrize("points", [False, True])
def test_ply_of_one_frame(scene, tmp_path, points):
    export_objects(scene, tmp_path / "a.ply", frame=14, points=points)
    ply, surface = PlyData.read(tmp_path / "a.ply"), surface_of(scene.objects[0].voxels())
    expected = np.vstack([body.place(surface.vertices, 14 / FPS) for body in scene.objects])
    np.testing.assert_allclose(columns(ply, *"xyz"), expected, atol=1e-5)
    top = columns(ply, "red", "green", "blue")[surface.vertices[:, 2].argmax()]
    assert top == pytest.approx(np.multiply(RED, 255), abs=1)
    assert ("face" in ply) != points
    if not points:
        assert ply["face"]["vertex_indices"][-1].min() >= len(surface.vertices)


def test_ply_of_every_frame(scene, tmp_path):
    export_objects(scene, tmp_path)
    assert sorted(file.name for file in (tmp_path / "object1").iterdir()) == [
        f"{frame:03}.ply" for frame in range(13, 19)
    ]
    centre = columns(PlyData.read(tmp_path / "object0/021.ply"), *"xyz").mean(0)
    assert centre == pytest.approx(scene.objects[0].pose(np.array([0.7]))[0, :3, 3], abs=0.01)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("a.obj", {}, r"name a \.glb"),
        ("a.glb", {"frame": 12}, "leave --frame out"),
        ("a.ply", {"frame": 3}, "from 10 to 21, 13 to 18"),
    ],
)
def test_mistakes(scene, tmp_path, name, options, cause):
    with pytest.raises(Blur3dError, match=cause):
        export_objects(scene, tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


def test_a_still_scene_has_nothing_to_export(scene, tmp_path):
    scene.objects = ()
    with pytest.raises(Blur3dError, match="no solid moving object"):
        export_objects(scene, tmp_path / "a.glb")
