import numpy as np
import pytest

from blur3d.deblur.scoring import ScoredPath, read_truth, score_motion
from blur3d.errors import Blur3dError

FRAMES = np.arange(5)
HEADER = "object,frame,x,y,z,vx,vy,vz\n"


def line(speed, start=(0, 0, 0), frames=FRAMES):
    velocities = np.tile([speed, 0.0, 0.0], (len(frames), 1))
    return ScoredPath(frames, start + velocities * frames[:, None], velocities)


def test_an_offset_is_no_error():
    (score,) = score_motion({0: line(1, (0, 3, 4))}, {0: line(1)}).values()
    assert (score.offset, score.path_error, score.velocity_error) == (5, 0, 0)


def test_an_error_of_scale_hides_from_cosines_only():
    (score,) = score_motion({0: line(1.1)}, {0: line(1)}).values()
    assert (score.speed_cosine, score.path_cosine) == pytest.approx((1, 1))
    assert score.relative_velocity_error == pytest.approx(0.1)
    assert score.relative_path_error == pytest.approx(0.1 * 2**0.5 / 4)


def test_objects_are_matched_by_place_and_may_be_missed():
    truth = {0: line(1), 1: line(-1, (0, 5, 0)), 2: line(1, frames=FRAMES + 9)}
    scores = score_motion({0: line(-1, (0, 5, 0)), 1: line(1, frames=FRAMES[1:])}, truth)
    assert [score and (score.fitted_object, score.frames) for score in scores.values()] == [
        (1, 4),
        (0, 5),
        None,
    ]
    assert score_motion({}, {0: line(1)}) == {0: None}


@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_table_from_a_spreadsheet(tmp_path, delimiter):
    rows = ["Frame, Object,speed,X,Y,Z,VX,VY,VZ", "", "1,0,9,1,2,3,4,5,6", "0.0,0,9,0,0,0,0,0,0"]
    text = "\ufeff" + "\r\n".join(rows).replace(",", delimiter)
    (tmp_path / "motion.csv").write_bytes(text.encode())
    track = read_truth(tmp_path).tracks[0]
    assert (track.frames.tolist(), track.velocities[1].tolist()) == ([0, 1], [4, 5, 6])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0,0,1,2,3,4,5,6", "must start with a row"),
        (HEADER + "0,0,1,2,3", "line 2 .* has 5 cells"),
        (HEADER + "0,0,nan,2,3,4,5,6", "'nan'"),
        (HEADER + "0,0,1,2,3,4,5,6\n" * 2, "line 3 .* that no other has"),
    ],
)
def test_a_bad_table(tmp_path, text, cause):
    (tmp_path / "motion.csv").write_text(text)
    with pytest.raises(Blur3dError, match=cause):
        read_truth(tmp_path)
