"""Pose estimators' files."""

import json

import numpy as np
import pytest

from blur3d.errors import Blur3dError
from blur3d.measure.keypoints import by_camera, is_keypoints, point_names, read_keypoints
from blur3d.measure.keypoints.skeletons import joint_names

DEEPLABCUT = """scorer,DLC,DLC,DLC,DLC,DLC,DLC
bodyparts,snout,snout,snout,tail base,tail base,tail base
coords,x,y,likelihood,x,y,likelihood
3,10.5,20.25,0.9,30,40,0.1
4,11.5,21,0.8,,,
5,12.5,22,0.7,32,42,0.95
"""
MULTI_ANIMAL = DEEPLABCUT.replace("bodyparts", "individuals,a,a,a,a,a,a\nbodyparts")
LABELLED = """scorer,,,me,me,me,me
bodyparts,,,snout,snout,tail base,tail base
coords,,,x,y,x,y
labeled-data,m1,img003.png,10.5,20.25,,
labeled-data,m1,img004.png,11.5,21,,
labeled-data,m1,img005.png,12.5,22,32,42
"""
SLEAP = """track,frame_idx,instance.score,snout.x,snout.y,snout.score,tail base.x,tail base.y,tail base.score
track_0,3,0.9,10.5,20.25,0.9,30,40,0.1
track_0,4,0.9,11.5,21,0.8,,,
track_0,5,,12.5,22,,32,42,
"""  # noqa: E501


SORTED_NODES = """video_path,instance_idx,snout.score,snout.x,snout.y,tail base.x,tail base.y,frame_idx
a.mp4,0,0.9,10.5,20.25,,,3
a.mp4,0,0.8,11.5,21,,,4
a.mp4,0,nan,12.5,22,32,42,5
"""  # noqa: E501
ONE_PATH = LABELLED.replace(",,,", ",").replace(",m1,", "\\m1\\")
THROUGH_PANDAS = LABELLED.replace(",,,", ",Unnamed: 1_level_2,Unnamed: 2_level_2,")


def titled(text):
    return f"Mouse 1,,\n,,\n{text}"


def spreadsheet(text):
    return "\ufeff" + text.replace(",", ";").replace(".5", ",5").replace("\n", "\r\n")


@pytest.mark.parametrize("saved", [str, spreadsheet, titled])
@pytest.mark.parametrize(
    "text",
    [
        *(DEEPLABCUT, MULTI_ANIMAL, LABELLED, ONE_PATH, THROUGH_PANDAS),
        *(SLEAP, SLEAP.replace("track_0", ""), SORTED_NODES),
    ],
)
def test_every_table_gives_the_same_keypoints(tmp_path, text, saved):
    (file := tmp_path / "a.csv").write_bytes(saved(text).encode())
    assert is_keypoints(file)
    (mouse,) = read_keypoints(file)
    assert (point_names([mouse]), mouse.frames.tolist()) == ([["snout", "tail base"]], [3, 4, 5])
    np.testing.assert_array_equal(mouse.pixels[:, 0], [(10.5, 20.25), (11.5, 21), (12.5, 22)])
    np.testing.assert_array_equal(mouse.pixels[:, 1], [[np.nan] * 2, [np.nan] * 2, (32, 42)])


def test_an_animal_that_was_labelled_once_is_kept(tmp_path):
    header = "scorer,me,me,me,me\nindividuals,pup,pup,single,single\nbodyparts,ear,ear,nest,nest\n"
    rows = "".join(f"img{n}.png,{'5,6' if n == 2 else ','},7,8\n" for n in range(9))
    (tmp_path / "a.csv").write_text(f"{header}coords,x,y,x,y\n{rows}")
    assert point_names(read_keypoints(tmp_path / "a.csv")) == [["pup_ear"], ["single_nest"]]


def test_people_in_json_keep_who_they_are_in_any_order(tmp_path):
    rng = np.random.default_rng(0)
    body = rng.uniform(0, 100, (26, 2))
    for frame in range(9):
        people = [np.c_[np.add(body, (x + 5 * frame, 0)), np.ones(26)] for x in (0, 300, 600)]
        people[1][15] = np.nan
        shown = rng.permutation(people[: 2 + (frame == 4)]) if frame else people[:2]
        content = {"people": [{"pose_keypoints_2d": p.ravel().tolist()} for p in shown]}
        content["people"] += [{}, {"pose_keypoints_2d": [np.nan] * 3 * 25}]  # Pose2Sim's nobody.
        (tmp_path / f"cam01_{frame:012}_keypoints.json").write_text(json.dumps(content))
    left, right = found = read_keypoints(tmp_path)
    assert [names[15] for names in point_names(found)] == ["subject1_LAnkle", "subject2_LAnkle"]
    np.testing.assert_allclose(left.pixels[:, 0, 0], body[0, 0] + 5 * np.arange(9))
    np.testing.assert_allclose(right.pixels[:, 0, 0], body[0, 0] + 5 * np.arange(9) + 300)
    assert np.isnan(right.pixels[:, 15]).all()


@pytest.mark.parametrize(("between", "fifth"), [((1, 2, 5), "RWrist"), ((17, 5, 6), "REar")])
def test_the_two_orders_of_25_are_told_apart(between, fifth):
    pose = np.random.default_rng(1).uniform(0, 100, (25, 2))
    for middle, *ends in between, (8, 9, 12) if between[0] == 1 else (0, 1, 2):
        pose[middle] = pose[ends].mean(axis=0) + 1
    assert joint_names(pose[None])[4] == fifth


def test_files_go_to_the_cameras_that_they_are_named_after(tmp_path):
    (tmp_path / "first_json").mkdir()
    files = {"first_json/cam1.0000.json": "", "top.json": "", "side_times.csv": "frame,time"}
    files |= {"Cam10DLC_resnet.csv": DEEPLABCUT, "v001.000_top.analysis.csv": SLEAP}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    found = by_camera(tmp_path, ["cam1", "cam10", "top", "side"])
    assert {camera: path.name[:5] for camera, path in found.items()} == {
        "cam1": "first",
        "cam10": "Cam10",
        "top": "v001.",
    }
    (tmp_path / "top_filtered.csv").write_text(SLEAP)
    with pytest.raises(Blur3dError, match="are of the same camera"):
        by_camera(tmp_path, ["top"])


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a_0.json", "[1, 2]", "is not OpenPose's JSON"),
        ("a_0.json", '{"people": [{"pose_keypoints_2d": [1, 2]}]}', "is not OpenPose's JSON"),
        ("a_0.json", '{"people": []}', "no keypoint with a score"),
        ("a_0.json", '{"people": [{"pose_keypoints_2d": [0.1, 0.2, 1]}]}', "in pixels"),
        ("a.json", '{"people": []}', "no number in its name"),
        ("a.csv", DEEPLABCUT.replace(".", ","), "more cells than its header"),
        ("a.csv", DEEPLABCUT.partition("3,")[0], "no keypoint with a score"),
        ("a.csv", DEEPLABCUT.replace("likelihood", "z"), "places in 3D"),
        ("a.csv", DEEPLABCUT.replace("likelihood,x", "likelihood,"), "x or the y of tail base"),
        ("a.csv", LABELLED.replace("m1,img005", "m2,img005"), "keep the rows of one video"),
        ("a.csv", SORTED_NODES.replace("a.mp4", "b.mp4", 1), "both a.mp4 and b.mp4"),
        ("a.csv", SLEAP.replace("0,5,", '0,"1,200",'), "'1,200' for a frame"),
        ("a.csv", SLEAP.replace("0,5,", "0,1.000,"), "'1.000' for a frame"),
    ],
)
def test_a_mistake_is_named(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(Blur3dError, match=cause):
        read_keypoints(tmp_path / name)
