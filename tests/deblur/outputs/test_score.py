import json

import numpy as np
import pytest

from blur3d.io.images import write_image


def frames_with_a_bright_band(scene, camera, blurred):
    """Ten levels too bright in the top quarter, which gives 28.13 dB there and 34.15 in all."""
    for frame, time in zip(scene.frames, scene.times, strict=True):
        picture = scene.render(camera, time, blurred).colour.copy()
        picture[:12] += 10
        yield frame, picture


def test_against_a_truth(run, toy_scene, tmp_path):
    band = np.zeros((48, 64), np.uint8)
    band[:12] = 255
    for frame, picture in frames_with_a_bright_band(toy_scene, "cam00", blurred=False):
        write_image(tmp_path / f"sharp/{frame:03}.png", picture)
        write_image(tmp_path / f"moving/{frame:03}.png", band)
    run("motion", "-o", tmp_path / "motion.csv")
    (tmp_path / "shutter.txt").write_text("0.25\n")
    text = run("score", tmp_path, "-o", tmp_path / "scores.json")
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert scores["images"]["dynamic"]["psnr"] == pytest.approx(28.13, abs=0.05)
    assert (scores["images"]["static"]["psnr"] or np.inf) > 55
    assert scores["motion"]["0"]["relative_path_error"] < 1e-6
    assert "cam00, against the sharp truth" in text
    assert "(true: 0.25)" in text
    assert "The fit saw" not in text
    assert "The fit saw cam01" in run("score", tmp_path, "--camera", "cam01")
    assert "is an input" in run("score", tmp_path, "-o", tmp_path / "motion.csv", status=1)


def test_a_capture_without_truth_is_scored_on_its_footage(run, toy_scene, tmp_path):
    entries = []
    for name, view in toy_scene.cameras.items():
        pictures = dict(frames_with_a_bright_band(toy_scene, name, blurred=True))
        for frame in range(12):
            write_image(tmp_path / f"{name}/{frame}.png", pictures[max(frame, 4)])
        matrix = (view.world_from_camera * (1, -1, -1, 1)).tolist()
        entries.append({"file_path": f"{name}/0.png", "transform_matrix": matrix})
    (tmp_path / "transforms.json").write_text(json.dumps({"fl_x": 70, "frames": entries}))
    run("motion", "-o", tmp_path / "motion.csv")  # The user's own output is no truth.
    text = run("score", tmp_path)
    assert "own frames, re-blurred" in text
    assert "whole    34.1" in text
    assert "path error" not in text


def test_a_folder_that_is_no_truth(run, tmp_path):
    assert "name a truth folder" in run("score", tmp_path, status=1)
