import json
from dataclasses import replace

import numpy as np
import pytest

from blur3d.deblur.capture import load_capture
from blur3d.deblur.rig import small_paths
from blur3d.deblur.synthetic import PHONES, Throw, film_throws


@pytest.mark.slow
def test_a_ball_of_4_px_with_streaks_of_60_has_a_path_and_a_speed(tmp_path):
    throw = Throw(
        (-2.4, 0, 1), (17, 0, 2), 0.017, walls=(9, 9), colours=((0.02,) * 3,) * 2, duration_s=0.5
    )
    eyes = (-1.2, -4, 1.5), (1.5, -4, 0.8)
    phones = [
        replace(
            phone,
            eye=eye,
            size=(640, 200),
            fps=30,
            start_s=start,
            duration_s=0.4,
            exposure_s=0.03,
            readout_s=0,
            k1=0,
        )
        for phone, eye, start in zip(PHONES, eyes, (0.02, 0.02), strict=False)
    ]
    film_throws(tmp_path, [throw], phones, plain=True)
    frames = [
        {
            "file_path": f"{p.name}.mp4",
            "transform_matrix": (p.world_from_camera * (1, -1, -1, 1)).tolist(),
            "fl_x": p.camera.fx,
        }
        for p in phones
    ]
    (tmp_path / "transforms.json").write_text(json.dumps({"frames": frames}))
    assert not small_paths(load_capture(tmp_path), radius_px=1)
    (path,) = small_paths(load_capture(tmp_path), radius_px=10)
    times = 0.02 + path.instants / 30
    assert len(times) >= 5
    assert np.median(np.linalg.norm(path.positions - throw.positions(times), axis=1)) < 0.02
    speeds = np.linalg.norm(
        np.polyfit(times, np.c_[path.positions, throw.positions(times)], 1)[0].reshape(2, 3), axis=1
    )
    assert speeds[0] == pytest.approx(speeds[1], rel=0.01)
