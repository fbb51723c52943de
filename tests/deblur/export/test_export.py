"""Exports of known shapes, read back by pygltflib and plyfile and played by glTF's own rules."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh
from plyfile import PlyData
from pygltflib import GLTF2
from scipy.spatial.transform import Rotation, Slerp

from blur3d.colour import to_srgb
from blur3d.deblur.outputs.export import export_objects, export_splats
from blur3d.deblur.outputs.export.surface import surface_of
from blur3d.deblur.viewpoint import Viewpoint
from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera

RADIUS, CELL, FPS = 3.6, 0.57, 20
RED, GREEN = to_srgb(np.square([[0.9, 0.2, 0.2], [0.2, 0.9, 0.2]]))


@pytest.fixture
def scene(busy_scene):
    return busy_scene


class Player:
    def __init__(self, path):
        self.gltf = gltf = GLTF2().load(path)
        self.buffer = gltf.binary_blob() or gltf.get_data_from_buffer_uri(gltf.buffers[0].uri)
        self.nodes = {node.name: node for node in gltf.nodes}

    def array(self, index):
        accessor = self.gltf.accessors[index]
        width = {"SCALAR": 1, "VEC3": 3, "VEC4": 4, "MAT4": 16}[accessor.type]
        dtype = {5123: "<u2", 5125: "<u4", 5126: "<f4"}[accessor.componentType]
        start = self.gltf.bufferViews[accessor.bufferView].byteOffset
        return np.frombuffer(self.buffer, dtype, accessor.count * width, start).reshape(-1, width)

    def primitive(self, name):
        return self.gltf.meshes[self.nodes[name].mesh].primitives[0]

    def state(self, name, time):
        state, (animation,) = {"scale": 1}, self.gltf.animations
        for channel in animation.channels:
            if self.gltf.nodes[channel.target.node].name != name:
                continue
            sampler, path = animation.samplers[channel.sampler], channel.target.path
            times = self.array(sampler.input).ravel()
            assert (np.diff(times) > 0).all()
            keys = self.array(sampler.output).reshape(len(times), -1)
            now = np.clip(time, *times[[0, -1]])
            if sampler.interpolation == "STEP":
                state[path] = keys[np.searchsorted(times, now, "right") - 1]
            elif path == "rotation":
                assert (np.vecdot(keys[1:], keys[:-1]) > 0).all()
                state[path] = Slerp(times, Rotation.from_quat(keys))(now)
            else:
                state[path] = np.array([np.interp(now, times, column) for column in keys.T])
        return state

    def moved(self, name, time, points):
        state = self.state(name, time)
        return state["rotation"].apply(points * state["scale"]) + state["translation"]

    def vertices(self, name, time):
        attributes = self.primitive(name).attributes
        points = self.array(attributes.POSITION).astype(float)
        if self.nodes[name].skin is None:
            return self.moved(name, time, points)
        skin, total = self.gltf.skins[self.nodes[name].skin], 0
        joints, weights = self.array(attributes.JOINTS_0), self.array(attributes.WEIGHTS_0)
        unbinds = self.array(skin.inverseBindMatrices).reshape(-1, 4, 4).mT
        for index, (joint, unbind) in enumerate(zip(skin.joints, unbinds, strict=True)):
            local = points @ unbind[:3, :3].T + unbind[:3, 3]
            share = (weights * (joints == index)).sum(axis=1, keepdims=True)
            total = total + share * self.moved(self.gltf.nodes[joint].name, time, local)
        return total * self.state(f"{name}_skeleton", time)["scale"]


def test_the_surface_is_the_closed_outside_with_its_colours(toy_scene):
    (ball,) = toy_scene.objects
    hazy = ball.body.only([*range(2000), 0])
    hazy.splats[-1, :3, 3] = 0.6
    surface = surface_of(replace(ball, body=hazy))
    mesh = trimesh.Trimesh(surface.vertices, surface.triangles)
    radii = np.linalg.norm(surface.vertices, axis=1)
    assert RADIUS < radii.min() < radii.max() < RADIUS + 2 * CELL
    assert mesh.is_watertight
    assert mesh.volume == pytest.approx(4 / 3 * np.pi * radii.mean() ** 3, rel=0.05)
    assert np.abs(surface.colours - RED).max() < 0.01


@pytest.mark.parametrize("name", ["a.glb", "a.gltf"])
def test_gltf_plays_the_motion(scene, tmp_path, name):
    assert export_objects(scene, tmp_path / name) == [0, 1]
    player, surfaces = Player(tmp_path / name), list(map(surface_of, scene.objects))
    for time in np.array([5, 7.37, 10]) / FPS:
        for number, (body, surface) in enumerate(zip(scene.objects, surfaces, strict=True)):
            expected = body.place(surface.vertices, time)
            played = player.vertices(f"object{number}", time)
            np.testing.assert_allclose(played, expected, atol=0.02)
    for frame in (4, 11):
        assert np.ptp(player.vertices("object1", frame / FPS), axis=0).max() == 0
    primitive = player.primitive("object1")
    triangles = player.array(primitive.indices).reshape(-1, 3)
    np.testing.assert_array_equal(triangles, surfaces[1].triangles)
    assert np.abs(player.array(primitive.attributes.COLOR_0) - (0.04, 0.81, 0.04)).max() < 2e-3


def test_gltf_is_upright_and_has_the_cameras(scene, tmp_path):
    pose = np.array([[1.0, 0, 0, 7], [0, 0, 1, -4], [0, -1, 0, 2], [0, 0, 0, 1]])
    cameras = dict.fromkeys(scene.cameras, Viewpoint(Camera.centred(64, 48, 24), pose, 64, 48))
    export_objects(replace(scene, cameras=cameras), tmp_path / "a.glb", points=True)
    player = Player(tmp_path / "a.glb")
    root, camera = player.nodes["capture"], player.nodes["cam00"]
    turned = Rotation.from_quat(root.rotation).apply((1, 2, 3))
    looks = Rotation.from_quat(camera.rotation).apply([(0, 0, -1), (0, 1, 0)])
    np.testing.assert_allclose([turned, *looks], [(1, 3, -2), (0, 1, 0), (0, 0, 1)], atol=1e-9)
    assert player.gltf.cameras[camera.camera].perspective.yfov == pytest.approx(np.pi / 2)
    assert (player.primitive("object0").mode, player.primitive("object0").indices) == (0, None)


def test_gltf_is_in_metres(scene, tmp_path):
    for unit, factor in ("m", 1), ("mm", 1000):
        export_objects(scene.measured_in(unit, factor), tmp_path / f"{unit}.glb")
    metres, other = Player(tmp_path / "m.glb"), Player(tmp_path / "mm.glb")
    for name in "object0", "object1":
        np.testing.assert_allclose(other.vertices(name, 0.3), metres.vertices(name, 0.3), atol=1e-3)
    assert other.nodes["cam01"].translation == pytest.approx(scene.cameras["cam01"].position)


def columns(ply, *names):
    return np.transpose([ply["vertex"][name] for name in names])


@pytest.mark.parametrize("points", [False, True])
def test_ply_of_one_frame(scene, tmp_path, points):
    export_objects(scene, tmp_path / "a.ply", frame=9, points=points)
    ply, surface = PlyData.read(tmp_path / "a.ply"), surface_of(scene.objects[0])
    expected = np.vstack([each.place(surface_of(each).vertices, 9 / FPS) for each in scene.objects])
    np.testing.assert_allclose(columns(ply, *"xyz"), expected, atol=1e-4)
    assert columns(ply, "red", "green", "blue")[-1] == pytest.approx(255 * GREEN, abs=1)
    assert ("face" in ply) != points
    if not points:
        assert ply["face"]["vertex_indices"][-1].min() >= len(surface.vertices)


def test_ply_of_every_frame(scene, tmp_path):
    export_objects(scene, tmp_path)
    assert sorted(file.name for file in (tmp_path / "object1").iterdir()) == [
        f"{frame:03}.ply" for frame in range(5, 11)
    ]
    centre = columns(PlyData.read(tmp_path / "object0/011.ply"), *"xyz").mean(0)
    assert centre == pytest.approx(scene.objects[0].position(0.55), abs=0.1)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("a.obj", {}, r"name a \.glb"),
        ("a.glb", {"frame": 12}, "leave --frame out"),
        ("a.ply", {"frame": 3}, "from 4 to 11, 5 to 10"),
    ],
)
def test_mistakes(scene, tmp_path, name, options, cause):
    with pytest.raises(Blur3dError, match=cause):
        export_objects(scene, tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


def test_a_still_scene_has_nothing_to_export(scene, tmp_path):
    scene = replace(scene, movers=replace(scene.movers, bodies=()))
    with pytest.raises(Blur3dError, match="no solid moving object"):
        export_objects(scene, tmp_path / "a.glb")


def test_splats_stand_where_the_scene_shows_them_with_its_colours(scene, tmp_path):
    count = export_splats(scene, tmp_path / "a.ply", frame=9)
    ply = PlyData.read(tmp_path / "a.ply")
    centres = columns(ply, *"xyz")
    colours = 0.5 + 0.2820948 * columns(ply, "f_dc_0", "f_dc_1", "f_dc_2")
    assert len(centres) == count
    assert np.linalg.norm(
        centres[:2000] - scene.objects[0].position(0.45), axis=1
    ) == pytest.approx(RADIUS, abs=1e-3)
    assert np.abs(colours[2000:5000] - GREEN).max() < 1e-3
    assert np.exp(columns(ply, "scale_0", "scale_1", "scale_2")[:2000]) == pytest.approx(
        0.18, rel=1e-3
    )
    assert (ply["vertex"]["opacity"] > 4).all()

    view, wall = scene.camera("cam01"), slice(5000, None)
    where, depths, inside = view.look_up(centres[wall].astype(float))
    colour, depth = scene.render(view, 0.45)
    shown = inside & (np.abs(depths / depth[where] - 1) < 0.02)
    assert shown.sum() > 0.6 * np.isfinite(depth).sum()
    assert np.median(np.abs(colours[wall] - colour[where] / 255)[shown]) < 0.01
    thinnest = Rotation.from_quat(columns(ply, "rot_1", "rot_2", "rot_3", "rot_0")[wall]).apply(
        (0, 0, 1)
    )
    assert np.median(np.abs(thinnest @ scene.world.rotation[:, 2])) > 0.9


@pytest.mark.parametrize(
    ("name", "frame", "cause"), [("a.glb", 5, r"name a \.ply"), ("a.ply", 3, "from 4 to 11")]
)
def test_mistakes_with_splats(scene, tmp_path, name, frame, cause):
    with pytest.raises(Blur3dError, match=cause):
        export_splats(scene, tmp_path / name, frame=frame)
