import json
import shutil
import tarfile
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
import PIL.Image
import pytest

import blur3d
from blur3d import Camera, Trajectory, Warp
from blur3d.augment import Move
from blur3d.io.images import read_image, write_image
from blur3d.jobs.annotations import move_coco
from blur3d.jobs.manifest import NAME, read_records

SKEW = "--exposure", "1/1000", "--turn", 4, "--readout", 0.03


def test_it_needs_nothing_but_the_picture_and_replays(command, contents, scene):
    write_image("in/a.png", np.tile(scene.image, (8, 10, 1)))
    assert command("blur", "in", "-o", "out") == command("replay", "out", "-o", "again") == (0, "")
    assert contents("again")["a.png"] == contents("out")["a.png"]
    assert next(read_records(Path("out", NAME)))["move"]["streak"] == 12.8
    assert read_image("out/a.png").pixels.std() < 0.7 * scene.image.std()


def test_the_manifest_and_a_motion_file_give_what_the_transform_does(command, scene):
    motion = blur3d.Motion.of("car", exposure=1 / 120, turn=(0.5, 1), speed=2)
    motion.save("motion.json")
    common = "--depth", "depth", "--depth-scale", 1000, "--camera", "400,390,30,25"
    options = "--platform", "car", "--exposure", "1/120", "--turn", "0.5..1", "--speed", 2
    assert command("blur", "in", "-o", "a", *common, *options) == (0, "")
    assert command("blur", "in", "-o", "b", *common, "--motion", "motion.json") == (0, "")
    move, depth = (
        Move(**next(read_records(Path("a", NAME)))["move"]),
        np.floor(1000 * scene.depth) / 1000,
    )
    expected = blur3d.MotionBlur(motion=motion).apply(move, scene.image, depth, scene.camera)
    assert all((read_image(f"{out}/a.png").pixels == expected).all() for out in "ab")


def test_a_gyro_log_at_a_time_or_at_random(command, scene):
    times = np.arange(900) / 200
    np.savetxt("imu.txt", np.c_[times, times, 0 * times, times], header="t gx gy gz")
    options = (
        "--camera",
        "400,390,30,25",
        "--imu",
        "imu.txt",
        "--imu-axes",
        "FLU",
        "--readout",
        0.02,
    )
    assert command("blur", "in/a.png", "-o", "a.png", *options, "--at", 2, "--exposure", 0.01) == (
        0,
        "",
    )
    path = blur3d.Trajectory.load("imu.txt", 0.01, 2, readout=0.02, axes="FLU")
    assert (read_image("a.png").pixels == blur3d.blur(scene.image, None, scene.camera, path)).all()
    assert command("blur", "in", "-o", "out", *options) == (0, "")
    assert (read_image("out/a.png").pixels != read_image("out/deep/ü c.png").pixels).any()


def test_moving_objects_come_as_instances_or_as_flow(blur, scene):
    numbers = PIL.Image.fromarray(np.uint8(5 * (scene.depth == 1)))
    numbers.putpalette([200, 10, 90] * 5 + [0, 255, 0])
    numbers.save("objects.png")
    Path("travel.json").write_text('{"5": [0.02, 0, 0]}')
    cv2.writeOpticalFlow("a.flo", np.float32(np.dstack([8 * (scene.depth == 1), 0 * scene.depth])))
    options = "--instances", "objects.png", "--travel", "travel.json"
    assert blur("in/a.png", "a.png", *options, "--depth-scale", 1000) == (0, "")
    assert blur("in/a.png", "b.png", "--flow", "a.flo") == (0, "")
    a, b = (read_image(name).pixels.astype(int) for name in ("a.png", "b.png"))
    assert np.abs(a - b).max() <= 1 < 10 < np.abs(a - scene.image)[14:34, 20:44].mean()
    assert (a[:12] == scene.image[:12]).all()
    assert "--depth-scale" in blur("in/a.png", "c.png", *options)[1]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--speed 8", "needs depth"),
        ("--platform car --depth depth", "--depth-scale"),
        ("--exposure 1/120", "--turn"),
        ("--turn 90", "radians"),
        ("--streak 3-15", "LOW..HIGH"),
        ("--streak 9 --turn 1", "one of the two"),
        ("--streak 9 --level L3", "give one"),
        ("--at 3", "--imu"),
        ("--imu absent.csv", "does not exist"),
        ("--imu path.txt --turn 1", "a log gives"),
        ("--motion path.txt", "not valid JSON"),
        ("--trajectory path.txt --streak 3 --depth depth", "drawn path"),
        ("--instances in/b.jpg", "--travel"),
        ("--flow in/b.jpg", "picture of a flow"),
        ("--depth-scale 1000", "name them with --depth"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(command, contents, options, cause):
    before = contents(".")
    status, errors = command("blur", "in/a.png", "-o", "out.png", *options.split())
    assert (status, errors.count("\n"), contents(".")) == (1, 1, before)
    assert cause in errors


@pytest.mark.parametrize("job", ["noisy", "turned", "levels"])
def test_a_manifest_of_format_2_replays_byte_for_byte_and_its_job_goes_on(command, contents, job):
    """Release 0.3 wrote the archive. Never write it anew."""
    with tarfile.open(Path(__file__).with_name("format_2.tar.xz")) as archive:
        archive.extractall("old", filter="data")
    assert command("replay", f"old/{job}", "-o", "again") == (0, "")
    if job == "noisy":
        Path("old/noisy/a.png").unlink()
        options = "--depth old/depth --depth-scale 1000 --camera 400,400,24,18 --level L3"
        options += " --rotation 0.3 --noise 0.001 0.002"
        assert command("blur", "old/images", "-o", "old/noisy", *options.split()) == (0, "")
        assert command("blur", "old/images", "-o", "new", *options.split()) == (0, "")
        assert (
            contents("old/noisy")["a.png"] == contents("again")["a.png"] == contents("new")["a.png"]
        )


def test_the_preview_of_a_motion_is_two_panels(command):
    assert command("blur", "in", "-o", "preview.png", "--preview", "--streak", 9) == (0, "")
    assert read_image("preview.png").pixels.shape[1] == 1440


@pytest.fixture
def labelled():
    """A data set with one bright patch, labelled in every form."""
    mask = np.zeros((120, 160), np.uint8)
    mask[20:40, 60:90] = 1
    outline = [[60, 20], [89, 20], [89, 39], [60, 39]]
    runs = np.diff(np.flatnonzero(np.diff(mask.T.ravel(), prepend=0, append=2)), prepend=0).tolist()
    things = [
        {"image_id": 1, "bbox": [60, 20, 30, 20], "keypoints": [74.5, 29.5, 2, 0, 0, 0]},
        {"image_id": 1, "segmentation": {"size": [120, 160], "counts": runs}},
        {"image_id": 1, "segmentation": [np.ravel(outline).tolist()]},
    ]
    for split in "train", "val":
        write_image(f"set/images/{split}/a.png", 200 * mask)
    write_image("set/depth/val/a_depth.png", 5000 - 1000 * mask.astype(np.uint16))
    Path("set/labels/val/vehicles").mkdir(parents=True)
    (indexed := PIL.Image.fromarray(mask)).putpalette([0, 0, 0, 128, 0, 0])
    indexed.save("set/labels/val/a_labelIds.png")
    sides = "<xmin>61</xmin><ymin>21</ymin><xmax>90</xmax><ymax>40</ymax>"
    for name, text in {
        "labels/val/vehicles/a.txt": "3 0.46875 0.25 0.1875 0.166667\n",
        "labels/val/a.xml": f"<annotation><object><bndbox>{sides}</bndbox></object></annotation>",
        "labels/val/a_polygons.json": json.dumps({"objects": [{"polygon": outline}]}),
        "labels/instances_val.json": json.dumps(
            {"images": [{"id": 1, "file_name": "a.png"}], "annotations": things}
        ),
        "labels/val/a_camera.json": "{}",
        "classes.txt": "patch\n",
    }.items():
        Path("set", name).write_text(text)
    return mask


def test_in_a_test_set_every_label_follows_the_rolling_shutter(command, contents, labelled):
    assert command("testsets", "set", "-o", "out", *SKEW, "--seed", 1) == (0, "")
    y, x = np.nonzero(shown := read_image("out/images/val/a.png").pixels > 147)
    hull = pytest.approx([x.min(), y.min(), x.max() + 1, y.max() + 1], abs=1.6)
    assert (shown ^ (labelled > 0)).sum() > 150

    with PIL.Image.open("out/labels/val/a_labelIds.png") as indexed:
        masks = [np.asarray(indexed) == 1, read_image("out/depth/val/a_depth.png").pixels < 4500]
        assert indexed.getpalette()[3] == 128
    box, crowd, polygon = json.loads(Path("out/labels/instances_val.json").read_text())[
        "annotations"
    ]
    runs = crowd["segmentation"]["counts"]
    masks.append(np.repeat(np.arange(len(runs)) % 2, runs).reshape(160, 120).T == 1)
    assert all((mask ^ shown).sum() < 40 for mask in masks)

    label, *yolo = np.loadtxt("out/labels/val/vehicles/a.txt")
    centre, extent = np.reshape(yolo, (2, 2)) * (160, 120)
    assert (label, [*(centre - extent / 2), *(centre + extent / 2)]) == (3, hull)
    assert [*box["bbox"][:2], *np.add(box["bbox"][:2], box["bbox"][2:])] == hull
    assert box["keypoints"] == pytest.approx([x.mean(), y.mean(), 2, 0, 0, 0], abs=0.6)
    sides = next(ElementTree.parse("out/labels/val/a.xml").iter("bndbox"))
    assert [int(side.text) - (i < 2) for i, side in enumerate(sides)] == hull
    outline = json.loads(Path("out/labels/val/a_polygons.json").read_text())["objects"][0][
        "polygon"
    ]
    assert polygon["segmentation"] == [np.ravel(outline).tolist()]
    assert [*np.min(outline, 0), *np.max(outline, 0) + 1] == hull

    for name in "classes.txt", "labels/val/a_camera.json":
        assert contents("out")[name] == contents("set")[name]
    assert command("replay", "out", "-o", "again") == (0, "")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("labels/val/a.kitti.txt", "float"),
        ("labels/val/b.png", "no photograph"),
        ("labels/a.png", "may belong to"),
        ("flow/val/a.flo", "not known"),
    ],
)
def test_a_label_that_cannot_follow_is_not_copied_stale(command, labelled, name, cause):
    Path("set", name).parent.mkdir(parents=True, exist_ok=True)
    Path("set", name).write_text("Car left 0 0 60 20 90 40")
    if name.endswith(".png"):
        shutil.copy("set/labels/val/a_labelIds.png", Path("set", name))
    status, errors = command("testsets", "set", "-o", "out", *SKEW)
    assert (status, errors.count("\n"), Path("out", name).exists()) == (1, 1, False)
    assert cause in errors
    assert "--readout 0" in errors
    assert command("testsets", "set", "-o", "global", *SKEW, "--readout", 0) == (0, "")
    assert Path("global", name).read_bytes() == Path("set", name).read_bytes()


@pytest.mark.parametrize("job", ["paint", "masked", "linear"])
def test_a_manifest_of_format_3_replays_byte_for_byte_by_the_rules_of_its_time(command, job):
    """Release 0.4.1 wrote the archive, from inputs now read otherwise. Never write it anew."""
    with tarfile.open(Path(__file__).with_name("format_3.tar.xz")) as archive:
        archive.extractall("old", filter="data")
    assert command("replay", f"old/{job}", "-o", "again") == (0, "")
    options = {
        "paint": "old/road --streak 9",
        "masked": "old/road --streak 9 --no-lamps --keep old/mask.png",
        "linear": "old/light --depth old/roofs.npy --depth-range 2 9 --level L3 "
        "--camera 400,400,24,18",
    }[job].split()
    made = Path(f"old/{job}/a.png").read_bytes()
    Path(f"old/{job}/a.png").unlink()
    assert command("blur", *options, "-o", f"old/{job}") == (0, "")
    assert Path(f"old/{job}/a.png").read_bytes() == made
    assert command("replay", f"old/{job}", "-o", "twice") == (0, "")
    status, errors = command("blur", *options, "-o", "new")
    if job == "linear":
        assert (status, "--depth-kind" in errors) == (1, True)
        assert command("blur", *options, "-o", "new", "--depth-kind", "depth") == (0, "")
    assert Path("new/a.png").read_bytes() != made
    if job == "linear":
        stated = "--depth-kind", "depth", "--transfer", "srgb"
        assert command("blur", *options, "-o", "srgb", *stated) == (0, "")
        assert Path("srgb/a.png").read_bytes() == made


def test_a_coco_area_follows_the_stretch_of_the_rows():
    nod = Trajectory([[0, 0, 0]] * 2, [[-0.02, 0, 0], [0.02, 0, 0]], readout=0.9)
    thing = {"image_id": 1, "bbox": [30, 30, 40, 40], "area": 800}
    content = {"images": [{"id": 1, "file_name": "a.png"}], "annotations": [thing]}
    move_coco(content, lambda _: Warp(nod, Camera(500, 500, 50, 50), (101, 101)))
    assert abs(thing["area"] - 800) > 100
    assert thing["area"] == pytest.approx(np.prod(thing["bbox"][2:]) / 2, rel=0.01)
