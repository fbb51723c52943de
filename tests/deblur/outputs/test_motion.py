from dataclasses import replace

import numpy as np
import pytest
from plyfile import PlyData

from blur3d.deblur import write_motion
from blur3d.geometry.pose_log import read_poses
from blur3d.io.images import read_image
from blur3d.text.tables import read_table


def with_bodies(scene, count):
    return replace(scene, movers=replace(scene.movers, bodies=scene.movers.bodies * count))


def test_table_trajectory_and_plot(run, toy_scene, tmp_path):
    files = [tmp_path / f"motion.{suffix}" for suffix in ("csv", "tum", "png")]
    assert "frames 4 to 11" in run("motion", *(part for file in files for part in ("-o", file)))
    header, first, *_ = files[0].read_text().splitlines()
    assert header == "object,frame,time,x,y,z,vx,vy,vz,speed,speed_error,wx,wy,wz"
    assert first.startswith("0,4,0.2,")
    assert first.endswith(",,,")  # A plain ball shows no turn.
    table, t = np.genfromtxt(files[0], delimiter=",", skip_header=1), np.arange(8)
    path = np.column_stack([-1 + 0.15 * t + 0.02 * t**2, 0.02 * t, 4 + 0 * t])
    velocity = 20 * np.column_stack([0.15 + 0.04 * t, 0.02 + 0 * t, 0 * t])
    np.testing.assert_allclose(table[:, 3:6], toy_scene.world.points(path), atol=0.06)
    np.testing.assert_allclose(table[1:-1, 6:9], toy_scene.world.vectors(velocity)[1:-1], atol=0.5)
    np.testing.assert_allclose(table[:, 9], np.linalg.norm(table[:, 6:9], axis=1))
    np.testing.assert_allclose(read_poses(read_table(files[1])).positions, table[:, 3:6])
    assert read_image(files[2]).pixels.std() > 10


def test_each_object_gets_its_own_trajectory(toy_scene, tmp_path):
    files = write_motion(with_bodies(toy_scene, 2), tmp_path / "m.tum")
    assert [file.name for file in files] == ["m-object0.tum", "m-object1.tum"]
    np.testing.assert_allclose(
        np.loadtxt(files[1])[0, [0, 4, 5, 6, 7]], [0.2, 0, 0, 0, 1], atol=1e-6
    )


def test_a_still_scene_gives_an_empty_table_and_plot(toy_scene, tmp_path):
    (table,), (plot,) = (
        write_motion(with_bodies(toy_scene, 0), tmp_path / n) for n in ("m.csv", "m.svg")
    )
    assert len(table.read_text().splitlines()) == 1
    assert "no moving object" in plot.read_text()


def test_an_unknown_suffix(run, tmp_path):
    assert "end its name with .csv" in run("motion", "-o", tmp_path / "m.xlsx", status=1)


def test_an_exported_object_lies_on_its_path(run, toy_scene, tmp_path):
    run("export", "-o", tmp_path / "a.ply", "--frame", 9)
    vertices = PlyData.read(tmp_path / "a.ply")["vertex"]
    offsets = np.transpose([vertices[axis] for axis in "xyz"]) - toy_scene.objects[0].position(0.45)
    assert np.linalg.norm(offsets, axis=1) == pytest.approx(4.2, abs=0.5)
    assert vertices["red"].min() > 3 * vertices["green"].max()
