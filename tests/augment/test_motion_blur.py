import json
import pickle
from dataclasses import asdict, replace

import cv2
import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from blur3d import Blur3dError, Camera, Motion, MotionBlur, MovingObjects, Noise
from blur3d.augment import Move, Transform, openmmlab
from blur3d.augment.ultralytics import blur_before_mosaic
from blur3d.colour import to_linear
from blur3d.synth.platforms import PLATFORMS

SKEW = Motion(exposure=0.001, turn=4, readout=0.03)


def streaks(blurred):
    """Of each of 3×3 dots: the length of an even streak with its spread, and its centre's shift."""
    tiles = blurred.reshape(3, 81, 3, 81).transpose(0, 2, 1, 3).reshape(9, 1, -1)
    tiles, places = tiles / tiles.sum(-1, keepdims=True), np.indices((81, 81)).reshape(2, -1) - 40
    centres = (tiles * places).sum(-1)
    spread = (tiles * (places - centres[..., None]) ** 2).sum((1, 2))
    return np.sqrt(12 * spread), centres


@pytest.fixture(scope="module")
def dots():
    dot = np.exp(-((np.indices((81, 81)) - 40) ** 2).sum(0) / 8)
    return np.tile(dot, (3, 3)).astype(np.float32)


def lengths(dots, blurred):
    return np.sqrt((streaks(blurred)[0] ** 2 - streaks(dots)[0] ** 2).clip(min=0))


@given(streak=st.floats(3, 45), seed=st.integers(0, 999), wide=st.booleans())
def test_the_streak_that_is_asked_for_is_the_one_made_and_nothing_shifts(dots, streak, seed, wide):
    camera = Camera.from_fov(243, 243, 70) if wide else None
    out = MotionBlur(streak, 1, seed, linear=True)(dots, None, camera)
    # Most of the dots stand farther out than the median pixel, which a wide view stretches.
    assert np.median(lengths(dots, out)) == pytest.approx(streak, rel=0.11 if wide else 0.05)
    assert np.abs(streaks(out)[1]).max() < 0.1 + streak**2 / 600  # Perspective bends long ones.


def test_exposure_times_turn_rate_times_focal_length_is_the_streak(dots):
    blur = MotionBlur(motion=Motion(1 / 120, 1.5, roll=0), p=1, linear=True)
    out = blur(dots, None, Camera.centred(243, 243, 2000))
    assert lengths(dots, out)[4] == pytest.approx(25, rel=0.02)


def test_speed_streaks_by_distance(dots):
    blur = MotionBlur(motion=Motion(0.01, speed=8, heading=(1, 0, 0)), p=1, linear=True)
    depth = np.repeat([2.0, 8, np.inf], 81)[:, None].repeat(243, 1)
    out = blur(dots, depth, Camera.centred(243, 243, 1000))
    assert lengths(dots, out)[1::3] == pytest.approx([40, 10, 0], abs=0.4)


def test_a_pair_is_a_range_and_p_a_probability():
    blur = MotionBlur(seed=0)
    drawn = [draw.streak for _ in range(1000) if (draw := blur.draw())]
    assert (len(drawn), min(drawn), max(drawn)) == pytest.approx((500, 3, 15), rel=0.1)


@pytest.mark.parametrize("name", PLATFORMS)
def test_a_platform_has_noise_and_travels_only_given_depth(scene, name):
    blur = MotionBlur(motion=name, p=1, seed=1)
    draw = replace(blur.draw(), speed=1, exposure=0.02)
    assert blur(np.full((48, 64), 120, np.uint8)).std() > 1
    assert (blur.apply(draw, *scene) != blur.apply(draw, scene.image, None, scene.camera)).any()
    for _ in range(10):  # However near things are, no draw runs into them.
        blur(scene.image, scene.depth / 100, scene.camera)


@pytest.mark.parametrize("motion", [Motion(speed=8), Motion.of("car", speed=8)])
def test_a_stated_speed_needs_depth_even_when_no_blur_is_drawn(scene, motion):
    with pytest.raises(Blur3dError, match="depth is missing"):
        MotionBlur(motion=motion, p=0)(scene.image)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_a_shorter_exposure_may_be_noisier(dtype):
    grey = np.full((200, 200), 128 if dtype == np.uint8 else 128 / 255, dtype)
    for exposure, gain in (0.01, 1), (0.0025, 4):
        motion = Motion(exposure, noise=Noise(1e-3, 0.005), noise_at=0.01)
        out = MotionBlur(motion=motion, p=1, seed=0)(grey) / (255 if dtype == np.uint8 else 1)
        expected = gain * 1e-3 * to_linear(np.array(128 / 255)) + (gain * 0.005) ** 2
        assert to_linear(out).var() == pytest.approx(expected, rel=0.03)


@pytest.fixture
def log(tmp_path):
    times = np.arange(2000) / 200
    (path := tmp_path / "project/logs/imu.txt").parent.mkdir(parents=True)
    np.savetxt(path, np.c_[times, 0 * times, 0 * times, times / 4], header="t gx gy gz")
    return path


def test_exposures_come_from_a_log_at_random_or_at_a_time(dots, log):
    def length(seed, **options):
        motion = Motion(0.01, log=log, axes="FLU", **options)
        out = MotionBlur(None, 1, seed, motion=motion, linear=True)(dots, None, camera)
        return lengths(dots, out)[4]

    camera = Camera.centred(243, 243, 2000)
    assert length(0, at=4) == pytest.approx(20, rel=0.02)
    assert 25 < np.ptp([length(seed) for seed in range(12)]) < 50


def test_a_motion_and_its_draws_are_stored_and_replayed(scene, log, tmp_path):
    for motion in (
        Motion.of("legged", exposure="1/120"),
        Motion(log=log, axes=np.eye(3), readout=0.01),
    ):
        motion.save(tmp_path / "project/motion.json", overwrite=True)
        loaded = MotionBlur(motion=str(tmp_path / "project/motion.json"))
        assert loaded.motion == motion
        draw = (blur := MotionBlur(motion=motion, p=1)).draw()
        again = Move(**json.loads(json.dumps(asdict(draw))))
        assert (loaded.apply(again, *scene) == blur.apply(draw, *scene)).all()
    with pytest.raises(Blur3dError, match="overwrite"):
        Motion().save(tmp_path / "project/motion.json")
    (tmp_path / "project").rename(tmp_path / "moved")
    assert Motion.load(tmp_path / "moved/motion.json").log == str(tmp_path / "moved/logs/imu.txt")


@pytest.mark.parametrize(
    "options", [{}, {"streak": 9, "motion": "drone", "objects": MovingObjects(classes=[1])}]
)
def test_it_pickles_and_is_rebuilt_from_plain_values(sample, options):
    blur = MotionBlur(p=1, seed=3, **options)
    copies = (
        pickle.loads(pickle.dumps(blur)),
        Transform.from_dict(yaml.safe_load(yaml.safe_dump(blur.to_dict()))),
    )
    expected = blur(*sample)
    assert all((copy(*sample) == expected).all() for copy in copies)
    assert (expected != sample[0]).any()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"streak": (9, 3)}, "low to high"),
        ({"streak": -1}, "pixels"),
        ({"streak": "long"}, "streak is a number"),
        ({"motion": "boat"}, "handheld, car"),
        ({"motion": "absent.json"}, "absent.json"),
        ({"motion": {"turn": 90}}, "radians a second"),
        ({"motion": {"exposure": 120}}, "seconds"),
        ({"motion": {"exposure": None}}, "exposure"),
        ({"motion": {"turn": np.nan}}, "turn"),
        ({"motion": {"turn": 1, "streak": 3}}, "one of the two"),
        ({"motion": {"shutter": 1}}, "no 'shutter'"),
        ({"motion": {"noise": {"shot": "a"}}}, "noise"),
        ({"motion": {"heading": (0, 0, 0)}}, "heading"),
        ({"motion": {"at": 1}}, "log"),
        ({"objects": {"streak": 1, "speed": 1}}, "not both"),
        ({"objects": {"classes": ["car"]}}, "numbers"),
        ({"objects": {"size": 1}}, "size"),
        ({"fps": 0}, "fps"),
    ],
)
def test_mistakes_are_refused_at_once(options, cause):
    with pytest.raises(Blur3dError, match=cause):
        MotionBlur(**options)


def test_a_clip_gets_one_evolving_motion(dots):
    frames = MotionBlur(20, 1, 0, linear=True, fps=60).clip(np.stack([dots] * 30))
    steps = np.abs(np.diff(frames, axis=0)).mean(axis=(1, 2))
    assert 0 < steps.min() <= steps.mean() < np.abs(frames[15:] - frames[:15]).mean() / 2
    assert lengths(dots, frames[-1])[4] == pytest.approx(20, rel=0.07)


def test_a_stereo_pair_moves_as_one_body(dots):
    blur, camera = (
        MotionBlur(motion=Motion(0.01, 4, roll=1), p=1, seed=2),
        Camera(500, 500, 121, 121),
    )
    path = blur.source.path(blur.draw(), camera, (243, 243))
    point, mount = np.array([0.3, 0.1, 2]), np.array([0.5, 0, 0])
    left, right = (
        (p - t.positions)[:, None] @ t.rotations
        for p, t in ((point, path), (point - mount, path.mounted(mount)))
    )
    assert left - right == pytest.approx(np.tile(mount, (33, 1, 1)))
    far, near = (
        replace(blur).stereo(dots, dots, 0.5, (z + 0 * dots,) * 2, camera) for z in (1e6, 1)
    )
    assert np.abs(far[0] - far[1]).max() < 0.02 < 0.1 < np.abs(near[0] - near[1]).max()


def test_chosen_classes_and_boxes_move_and_the_rest_stays(scene):
    image, labels = np.tile(scene.image, (1, 3, 1)), np.zeros((48, 192), np.uint8)
    labels[14:34, 20:44], labels[14:34, 150:174] = 1, 2
    blur = MotionBlur(0, 1, 0, objects=MovingObjects(10, classes=[2], p=1))
    boxes = [[20, 14, 44, 34, 1], [150, 14, 174, 34, 2]]
    for out in blur(image, labels=labels), blur(image, boxes=boxes):
        assert np.abs(out - 1.0 * image)[labels == 2].mean() > 10
        assert (out[:, :140] == image[:, :140]).all()
    with pytest.raises(Blur3dError, match="label map or boxes"):
        blur(image)
    with pytest.raises(Blur3dError, match="fifth"):
        blur(image, boxes=[[0, 0, 9, 9]])


def test_with_depth_a_box_moves_its_object_and_not_the_wall(scene):
    blur = MotionBlur(0, 1, 0, objects=MovingObjects(speed=0.6, p=1))
    changed = np.abs(blur(*scene, boxes=[[10, 4, 54, 44]]) - 1.0 * scene.image)
    assert changed[16:32, 22:42].mean() > 2
    assert changed[:9].max() == changed[:, :15].max() == 0


@pytest.fixture
def patch():
    """A bright patch, its mask, its box and its middle, near the top where the skew is large."""
    mask = np.zeros((120, 160), np.uint8)
    mask[20:40, 60:90] = 1
    return np.dstack([200 * mask] * 3), mask, [60, 20, 90, 40], [74.5, 29.5]


def assert_aligned(image, mask=None, box=None, point=None):
    y, x = np.nonzero(shown := np.asarray(image)[..., 0] > 147)
    assert np.hypot(x.mean() - 74.5, y.mean() - 29.5) > 2.5
    assert mask is None or (shown ^ (np.asarray(mask) > 0)).sum() < 40
    hull = [x.min(), y.min(), x.max() + 1, y.max() + 1]
    assert box is None or np.asarray(box)[:4] == pytest.approx(hull, abs=1.1)
    assert point is None or np.asarray(point)[:2] == pytest.approx([x.mean(), y.mean()], abs=0.6)


def test_labels_move_with_the_picture(patch):
    image, mask, box, point = patch
    blur = MotionBlur(motion=SKEW, p=1, seed=0)
    out = blur.labelled(image, 5.0 - mask, mask=mask, boxes=[[*box, 7.0]], keypoints=[[*point, 2]])
    assert_aligned(out.image, out.mask, out.boxes[0], out.keypoints[0])
    assert_aligned(out.image, out.depth < 4.5)
    assert (out.boxes[0, 4], out.keypoints[0, 2]) == (7, 2)
    assert blur.labelled(image, boxes=[]).boxes.shape == (0,)
    assert MotionBlur(p=1).labelled(image, mask=mask).mask is mask


def test_albumentations_moves_every_target(patch):
    import albumentations as A

    from blur3d.augment.albumentations import Blur, with_camera

    image, mask, box, point = patch
    steps, targets = (
        [Blur(MotionBlur(motion=SKEW, p=1, seed=0))],
        {"depth": "mask", "parts": "mask"},
    )
    pipeline = A.Compose(steps, A.BboxParams("pascal_voc"), A.KeypointParams("xy"), targets)
    masks = {"mask": mask, "masks": np.stack([mask] * 3), "parts": np.dstack([mask] * 2)}
    out = pipeline(
        image=image, bboxes=[[*box, 1]], keypoints=[point], depth=with_camera(5.0 - mask), **masks
    )
    assert_aligned(out["image"], out["mask"], out["bboxes"][0], out["keypoints"][0])
    for moved in out["masks"][2], out["parts"][..., 1], out["depth"][..., 0] < 4.5:
        assert_aligned(out["image"], moved)
    assert len(pipeline(image=image, bboxes=[], keypoints=[])["bboxes"]) == 0


def test_torchvision_moves_every_target(patch):
    torch, tv_tensors = pytest.importorskip("torch"), pytest.importorskip("torchvision.tv_tensors")
    from blur3d.augment.torchvision import Blur, Depth

    image, mask, _, point = patch
    image, canvas = tv_tensors.Image(image.transpose(2, 0, 1)), {"canvas_size": (120, 160)}
    step, points = (
        Blur(MotionBlur(motion=SKEW, p=1, seed=0)),
        tv_tensors.KeyPoints([point], **canvas),
    )
    boxes = tv_tensors.BoundingBoxes([[60, 20, 30, 20]], format="XYWH", **canvas)
    tilted = tv_tensors.BoundingBoxes([[*point, 30, 20, 10]], format="CXCYWHR", **canvas)
    out, *labels = step(image, tv_tensors.Mask(mask), boxes, points, tilted, Depth(5.0 - mask))
    (x, y, width, height), shown = labels[1][0], out.permute(1, 2, 0)
    assert_aligned(shown, labels[0], torch.stack([x, y, x + width, y + height]), labels[2][0])
    assert_aligned(shown, labels[4].metres < 4.5, point=labels[3][0])

    video = tv_tensors.Video(image.expand(3, -1, -1, -1))
    frames, masks = step(video, tv_tensors.Mask(np.stack([mask] * 3)))
    assert_aligned(frames[2].permute(1, 2, 0), masks[2])
    with pytest.raises(Blur3dError, match="cannot share boxes"):
        step(video, boxes)
    moving = Blur(MotionBlur(0, 1, 0, objects={"classes": [3], "p": 1}))
    assert [(moving(image, boxes, torch.tensor([n]))[0] != image).any() for n in (3, 4)] == [1, 0]
    stack = MotionBlur(9, 1).clip(video.as_subclass(torch.Tensor) / 255)
    assert (stack.shape, (stack[0] != stack[2]).any()) == (video.shape, True)


def test_a_config_dict_builds_a_step_that_moves_its_maps(patch):
    step = openmmlab.Blur(motion=SKEW.to_dict(), p=1, seed=0)
    out = step(
        {"img": patch[0], "gt_seg_map": patch[1], "edges": patch[1], "seg_fields": ["edges"]}
    )
    assert_aligned(out["img"], out["gt_seg_map"] & out["edges"])
    with pytest.raises(Blur3dError, match="instances"):
        step({"img": patch[0], "gt_bboxes": []})


class Things:
    """As Ultralytics' `Instances`, with corners in shares of the picture."""

    normalized = True

    def __init__(self, box, point):
        self.bboxes = np.array([box]) / [160, 120, 160, 120]
        self.segments = np.array([[point] * 3]) / [160, 120]
        self.keypoints = np.array([[[*point, 2]]]) / [160, 120, 1]

    def convert_bbox(self, form):
        assert form == "xyxy"


class Photographs:
    def __init__(self, patch):
        self.patch = patch

    def get_image_and_label(self, index):
        sample = {"img": self.patch[0], "ori_shape": (240, 320), "im_file": "a.jpg"}
        return sample | {"cls": np.zeros((1, 1)), "instances": Things(*self.patch[2:])}


def test_each_photograph_is_blurred_with_its_depth_before_any_mosaic(patch):
    blur = MotionBlur(motion=replace(SKEW, speed=3), p=1, seed=0)
    dataset = blur_before_mosaic(Photographs(patch), blur, lambda _: 5.0 - patch[1])
    things = (sample := dataset.get_image_and_label(0))["instances"]
    for point in things.segments[0, 0], things.keypoints[0, 0, :2]:
        assert_aligned(sample["img"], None, things.bboxes[0] * ([160, 120] * 2), point * [160, 120])
    with pytest.raises(Blur3dError, match="depth is missing"):
        blur_before_mosaic(Photographs(patch), blur)


@pytest.mark.parametrize("motion", ["drone", Motion.of("drone", turn=3, exposure=0.001).to_dict()])
def test_a_platform_moves_the_picture_only_where_labels_follow(dots, motion):
    def shift(call, **options):
        blur = MotionBlur(None, 1, 4, motion=Motion.of(motion, noise=None), linear=True, **options)
        return np.abs(streaks(call(blur))[1]).max()

    assert shift(lambda blur: blur(dots)) < 0.1
    assert shift(lambda blur: blur.clip(dots[None])[0]) < 0.1
    assert shift(lambda blur: blur.stereo(dots, dots, 0.1)[0]) < 0.1
    assert (
        shift(lambda blur: blur(dots), skew=True) == shift(lambda blur: blur.labelled(dots)[0]) > 1
    )


def test_a_chosen_readout_always_skews(patch):
    assert_aligned(MotionBlur(motion=SKEW, p=1, seed=0)(patch[0]))


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA", "I;16"])
@pytest.mark.parametrize("p", [0, 1])
def test_a_pil_image_comes_back_as_one(scene, mode, p):
    image = Image.fromarray(np.dstack([scene.image, scene.image[..., 0]]))
    image = image.convert("L").convert(mode) if mode == "I;16" else image.convert(mode)
    out = MotionBlur(9, p, 0)(image)
    assert (out.mode, out is image) == (mode, False)
    assert (np.asarray(out) == MotionBlur(9, p, 0, alpha="A" in mode)(np.asarray(image))).all()
    assert [frame.mode for frame in MotionBlur(9, p).clip([image] * 2)] == [mode] * 2


def test_labels_move_in_any_form_that_tells_its_axes(patch):
    image, mask, *_ = patch

    def labelled(image=image, depth=None, **labels):
        return MotionBlur(motion=SKEW, p=1, seed=0).labelled(image, depth, **labels)

    (indexed := Image.fromarray(mask)).putpalette([0, 0, 0, 128, 0, 0])
    out = labelled(Image.fromarray(image), mask=indexed)
    assert_aligned(out.image, out.mask)
    assert (out.mask.mode, out.mask.getpalette()) == ("P", indexed.getpalette())
    out = labelled(depth=5.0 - mask[..., None], mask=np.dstack([mask] * 3))
    assert_aligned(out.image, out.mask[..., 2])
    assert_aligned(out.image, out.depth[..., 0] < 4.5)
    with pytest.raises(Blur3dError, match="give it as H×W"):
        labelled(mask=mask.T)
    for box in [60, 20, 30, 20], [0.1, 0.2, 0.5, 0.5]:
        with pytest.raises(Blur3dError, match="left, top, right and bottom in pixels"):
            labelled(boxes=[box])


def test_the_order_of_the_axes_is_never_guessed(scene):
    first, expected = scene.image.transpose(2, 0, 1), MotionBlur(9, 1, 0)(scene.image)
    with pytest.raises(Blur3dError, match='channels="first"'):
        MotionBlur(p=0)(first)
    assert (MotionBlur(9, 1, 0, channels="first")(first).transpose(1, 2, 0) == expected).all()
    assert (MotionBlur(9, 1, 0).clip(scene.image) == expected).all()


def test_without_depth_a_box_moves_its_object_and_not_its_corners():
    image = np.random.default_rng(0).integers(40, 100, (120, 160, 3), np.uint8)
    cv2.circle(image, (80, 60), 24, (220, 40, 40), -1)
    blur = MotionBlur(0, 1, 0, objects=MovingObjects(4, p=1))
    changed = (blur(image, boxes=[[50, 30, 110, 90]]) != image).any(axis=2)
    distances = np.hypot(*(np.indices((120, 160)) - [[[60]], [[80]]]))
    assert changed[abs(distances - 24) < 1].mean() > 0.6
    assert not changed[distances > 31].any()
