import ast
import pickle

import albumentations as A
import numpy as np
import pytest
import yaml

from blur3d import Blur3dError, DepthBlur, Noise
from blur3d.augment import CCMBA, MBA
from blur3d.augment.albumentations import Blur, with_camera

TARGETS = {"depth": "mask"}


def shaken(**options):
    return DepthBlur("L3", 1, seed=0, **options)


@pytest.mark.parametrize("transform", [DepthBlur("L3", 1), CCMBA(0.1, 1)])
def test_it_passes_all_else_through_and_follows_its_seed(scene, transform):
    def pipeline(seed):
        return A.Compose(
            [A.Sequential([Blur(transform)], p=1)],
            A.BboxParams("pascal_voc"),
            A.KeypointParams("xy"),
            TARGETS,
            seed=seed,
            strict=True,
        )

    data = {"mask": (scene.depth == 1).astype(np.uint8), "depth": with_camera(*scene[1:])}
    data |= {"bboxes": np.array([[8, 6, 16, 12.0, 1]]), "keypoints": np.array([[3.0, 4]])}
    a, b, c = (
        pickle.loads(pickle.dumps(pipeline(s)))(image=scene.image, **data) for s in (0, 0, 1)
    )
    np.testing.assert_equal({name: a[name] for name in data}, data)
    assert (a["image"] == b["image"]).all()
    assert (a["image"] != c["image"]).any()


def test_it_replays(scene):
    steps = [A.RandomCrop(40, 40), Blur(DepthBlur("L3", 1))]
    data = {"image": scene.image, "depth": with_camera(*scene[1:])}
    first = A.ReplayCompose(steps, additional_targets=TARGETS)(**data)
    assert (A.ReplayCompose.replay(first["replay"], **data)["image"] == first["image"]).all()


def test_it_never_guesses(scene):
    def run(targets, **data):
        A.Compose([Blur(DepthBlur(p=0))], additional_targets=targets)(**data)

    for data in {}, {"depth": scene.depth}, {"mask": with_camera(scene.depth)}:
        with pytest.raises(Blur3dError, match="with_camera"):
            run(TARGETS, image=scene.image, **data)
    for targets in None, {"depth": "image"}:
        with pytest.raises(Blur3dError, match="additional_targets"):
            run(targets, image=scene.image, depth=with_camera(scene.depth))


@pytest.mark.parametrize("form", ["json", "yaml"])
def test_a_saved_pipeline_blurs_the_same(scene, tmp_path, form):
    blur = Blur(DepthBlur("L3", 0.1, seed=0, drive=(0, 0.1), noise=Noise()), p=0.8)
    pipeline = A.Compose([blur], additional_targets=TARGETS)
    A.save(pipeline, tmp_path / "pipeline", form)
    loaded = A.load(tmp_path / "pipeline", form)
    assert (loaded[0].p, loaded[0].transform.level) == (0.8, "L3")
    data = {"image": scene.image, "depth": with_camera(*scene[1:])}
    for _ in range(5):
        assert (loaded(**data)["image"] == pipeline(**data)["image"]).all()


def test_a_trainer_may_keep_it_among_its_arguments(scene):
    """Ultralytics stores each transform's dict as safe YAML, and as source text for its ranks."""
    stored = [A.to_dict(Blur(MBA(("L2", 0.05), seed=0), p=1))]
    expected = MBA(("L2", 0.05), 1, seed=0)(scene.image)
    for (again,) in yaml.safe_load(yaml.safe_dump(stored)), ast.literal_eval(repr(stored)):
        pipeline = A.Compose([A.from_dict(again)])
        pipeline.set_random_seed(7)
        assert (pipeline(image=scene.image)["image"] == expected).all()


def test_every_image_target_gets_one_blur(scene):
    clip = np.stack([scene.image] * 2)
    data = {"image": scene.image, "right": scene.image, "images": list(clip), "earlier": clip}
    targets = TARGETS | {"right": "image", "earlier": "images"}
    pipeline = A.Compose([Blur(shaken())], additional_targets=targets, strict=True)
    out = pipeline(**data, volume=clip, depth=with_camera(*scene[1:]))
    expected = shaken()(*scene)
    for name in *data, "volume":
        assert np.abs(np.asarray(out[name], int) - expected).max() <= 1
    assert (type(out["images"]), out["earlier"].shape) == (list, clip.shape)


def test_a_clips_frames_may_have_their_own_depth_and_labels(scene):
    clip, depths = np.stack([scene.image[..., 0]] * 2), np.stack([scene.depth, 3 * scene.depth])
    steps = [A.HorizontalFlip(1), Blur(shaken())]
    pipeline = A.Compose(steps, additional_targets={"depth": "masks"})
    out = pipeline(images=clip, depth=with_camera(depths, scene.camera))["images"]
    for frame, depth in zip(out, depths, strict=True):
        expected = shaken(near=1)(clip[0, :, ::-1], depth[:, ::-1], scene.camera.mirrored(64))
        assert np.abs(frame.astype(int) - expected).max() <= 1
    masks = np.uint8([np.zeros((48, 64)), np.full((48, 64), 255)])
    out = A.Compose([Blur(CCMBA(0.1, 1))])(images=clip, masks=masks)["images"]
    assert (out != clip).any(axis=(1, 2)).tolist() == [True, False]


@pytest.mark.parametrize(
    ("step", "share"),
    [
        (Blur(MBA(0.1), p=1), 1),
        (Blur(MBA(0.1, p=1), p=0), 0),
        (Blur(MBA(0.1, p=0.3)), 0.3),
        (Blur(MBA(0.1, p=0.3), p=0.7), 0.7),
        (A.OneOf([Blur(MBA(0.1, p=0.3)), A.NoOp(p=0.1)], p=1), 0.75),
    ],
)
def test_there_is_one_p(scene, step, share):
    pipeline, image = A.Compose([step], seed=0), scene.image[:16, :16]
    blurred = [(pipeline(image=image)["image"] != image).any() for _ in range(200)]
    assert np.mean(blurred) == pytest.approx(share, abs=0.1 * (0 < share < 1))


def test_its_p_is_the_transforms_and_spares_the_one_given():
    given = MBA(p=0.3)
    blur = Blur(given, p=1)
    blur.p = 0.6
    assert (given.p, blur.transform.p) == (0.3, 0.6)
