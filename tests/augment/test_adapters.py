"""The adapters, inside the real libraries."""

import pickle
from dataclasses import astuple

import albumentations as A
import numpy as np
import PIL.Image
import pytest
import torch
from torchvision import tv_tensors
from torchvision.transforms import v2

from blur3d import Blur3dError, Camera, DepthBlur
from blur3d.augment import CCMBA, MBA, carrier
from blur3d.augment import albumentations as for_albumentations
from blur3d.augment.albumentations import with_camera
from blur3d.augment.torchvision import Blur, Depth

CAMERA = Camera(400, 390, 140, 110)
TARGETS = {"depth": "mask"}


@pytest.fixture
def big(scene):
    """Its right half is far away, so a crop there has a near depth of its own."""
    depth = np.tile(scene.depth, (5, 5))
    depth[:, 128:] *= 3
    return np.tile(scene.image, (5, 5, 1)), depth


def as_image(image):
    return tv_tensors.Image(torch.tensor(image).permute(2, 0, 1))


def through_torchvision(steps, image, depth, transform=None):
    steps = [Blur(transform) if step == "blur" else step for step in steps]
    image, depth = v2.Compose(steps)(as_image(image), Depth(depth, CAMERA))
    return image.permute(1, 2, 0).numpy(), depth.metres.numpy(), depth.camera


def through_albumentations(steps, image, depth, transform=None):
    steps = [for_albumentations.Blur(transform) if step == "blur" else step for step in steps]
    out = A.Compose(steps, additional_targets=TARGETS)(
        image=image, depth=with_camera(depth, CAMERA)
    )
    return out["image"], *carrier.unpack(np.moveaxis(out["depth"], 2, 0))[:2]


CROPS = [
    (through_torchvision, v2.CenterCrop((120, 60))),
    (
        through_torchvision,
        lambda *sample: tuple(v2.functional.crop(x, 30, 170, 100, 120) for x in sample),
    ),
    (through_torchvision, v2.Pad([9, 5, 0, 30])),
    (through_albumentations, A.Crop(170, 30, 290, 130)),
    (through_albumentations, A.Pad((9, 5, 0, 30), fill_mask=255)),
]


@pytest.mark.parametrize(("through", "crop"), CROPS)
def test_blurring_after_a_crop_agrees_with_cropping_after_the_blur(big, through, crop):
    before, after = (
        through(steps, *big, DepthBlur(0.06, 1, seed=0, drive=0.04))[0].astype(int)
        for steps in (["blur", crop], [crop, "blur"])
    )
    sharp, depth, _ = through([crop], *big)
    inner = np.s_[14:-14, 14:-14] if depth.all() else np.s_[:]
    assert np.abs(before - after)[inner].mean() < 0.2 < 2 < np.abs(before - sharp)[inner].mean()
    assert not after[depth == 0].any()


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        (v2.RandomHorizontalFlip(1), A.HorizontalFlip(1), CAMERA.mirrored(320)),
        (v2.RandomVerticalFlip(1), A.VerticalFlip(1), Camera(400, 390, 140, 129)),
        (v2.Resize((100, 200)), A.Resize(100, 200), CAMERA.scaled(200 / 320, 100 / 240)),
        (v2.Resize((480, 640)), A.Resize(480, 640), CAMERA.scaled(2, 2)),
        (v2.CenterCrop(100), A.CenterCrop(100, 100), CAMERA.cropped(110, 70)),
        (v2.Pad(20, fill=255), A.Pad(20), CAMERA.cropped(-20, -20)),
        (v2.ColorJitter(0.5), A.ColorJitter(p=1), CAMERA),
        (v2.RandomRotation((180, 180)), A.Rotate((180, 180), p=1), Camera(400, 390, 179, 129)),
    ],
)
def test_the_camera_follows(big, ours, theirs, expected):
    for through, step in (through_torchvision, ours), (through_albumentations, theirs):
        _, depth, camera = through([step], *big)
        assert astuple(camera) == pytest.approx(astuple(expected), rel=3e-3, abs=0.8)
        assert np.isin(depth[depth > 0], big[1]).all()


def test_a_picture_with_no_pinhole_camera_is_refused(big):
    with pytest.raises(Blur3dError, match="mirror padding"):
        through_torchvision([v2.Pad(150, padding_mode="reflect"), "blur"], *big, DepthBlur(p=1))


@pytest.mark.parametrize("transform", [DepthBlur("L3", 1), CCMBA(0.1, 1)])
@pytest.mark.parametrize("wrap", [as_image, PIL.Image.fromarray])
def test_torchvision_passes_all_else_through_and_follows_torchs_seed(scene, wrap, transform):
    target = {
        "mask": tv_tensors.Mask(scene.depth == 1),
        "boxes": tv_tensors.BoundingBoxes([[1, 2, 9, 9]], format="XYXY", canvas_size=(48, 64)),
        "points": tv_tensors.KeyPoints([[3, 4]], canvas_size=(48, 64)),
        "depth": Depth(scene.depth[::2, ::2], scene.camera, size=(48, 64)),
        "weights": torch.ones(3, 48, 64),
    }
    step, image, outs = pickle.loads(pickle.dumps(Blur(transform))), wrap(scene.image), []
    for seed in 0, 0, 1:
        torch.manual_seed(seed)
        out, passed = step(image, target)
        assert type(out) is type(image)
        assert all(passed[name] is target[name] for name in target)
        outs.append(v2.functional.to_image(out))
    assert (outs[0] == outs[1]).all()
    assert (outs[0] != outs[2]).any()


def test_torchvision_never_guesses(scene):
    image, step = as_image(scene.image), Blur(DepthBlur(p=0))
    with pytest.raises(Blur3dError, match="one depth"):
        step({"image": image, "depth": torch.tensor(scene.depth)})
    with pytest.raises(Blur3dError, match="one image"):
        step(torch.zeros(3, 48, 64), Depth(scene.depth))
    with pytest.raises(Blur3dError, match="image's size"):
        step(image, Depth(scene.depth[::2, ::2]))
    assert Blur(MBA(p=0))(torch.ones(3, 4, 4)).all()


@pytest.mark.parametrize("transform", [DepthBlur("L3", 1), CCMBA(0.1, 1)])
def test_albumentations_passes_all_else_through_and_follows_its_seed(scene, transform):
    def pipeline(seed):
        return A.Compose(
            [A.Sequential([for_albumentations.Blur(transform)], p=1)],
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


def test_albumentations_replays(scene):
    steps = [A.RandomCrop(40, 40), for_albumentations.Blur(DepthBlur("L3", 1))]
    data = {"image": scene.image, "depth": with_camera(*scene[1:])}
    first = A.ReplayCompose(steps, additional_targets=TARGETS)(**data)
    assert (A.ReplayCompose.replay(first["replay"], **data)["image"] == first["image"]).all()


def test_albumentations_never_guesses(scene):
    def run(targets, **data):
        A.Compose([for_albumentations.Blur(DepthBlur(p=0))], additional_targets=targets)(**data)

    for data in {}, {"depth": scene.depth}, {"mask": with_camera(scene.depth)}:
        with pytest.raises(Blur3dError, match="with_camera"):
            run(TARGETS, image=scene.image, **data)
    for targets in None, {"depth": "image"}:
        with pytest.raises(Blur3dError, match="additional_targets"):
            run(targets, image=scene.image, depth=with_camera(scene.depth))
