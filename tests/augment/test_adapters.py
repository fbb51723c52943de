"""Depth and camera follow the geometric transforms of both libraries."""

from dataclasses import astuple

import albumentations as A
import numpy as np
import pytest
import torch
from torchvision import tv_tensors
from torchvision.transforms import v2

from blur3d import Blur3dError, Camera, DepthBlur
from blur3d.augment import albumentations as for_albumentations
from blur3d.augment import carrier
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


def test_albumentations_may_make_tensors_first(scene):
    blur = for_albumentations.Blur(DepthBlur("L3", 1, seed=0))
    pipeline = A.Compose([A.ToTensorV2(), blur], additional_targets=TARGETS)
    out = pipeline(image=scene.image, depth=with_camera(*scene[1:]))["image"]
    expected = DepthBlur("L3", 1, seed=0)(*scene)
    assert np.abs(out.permute(1, 2, 0).int().numpy() - expected).max() <= 1
