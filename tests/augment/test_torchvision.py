import pickle

import numpy as np
import PIL.Image
import pytest
import torch
from torchvision import tv_tensors
from torchvision.transforms import v2

from blur3d import Blur3dError, DepthBlur, MotionBlur, Noise
from blur3d.augment import CCMBA, MBA
from blur3d.augment.torchvision import Blur, Depth


def shaken(**options):
    return DepthBlur("L3", 1, seed=0, **options)


@pytest.mark.parametrize("transform", [DepthBlur("L3", 1), CCMBA(0.1, 1)])
@pytest.mark.parametrize("wrap", [v2.ToImage(), PIL.Image.fromarray])
def test_it_passes_all_else_through_and_follows_torchs_seed(scene, wrap, transform):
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


def test_it_never_guesses(scene):
    image, step = v2.ToImage()(scene.image), Blur(DepthBlur(p=0))
    with pytest.raises(Blur3dError, match="one depth"):
        step({"image": image, "depth": torch.tensor(scene.depth)})
    with pytest.raises(Blur3dError, match="one image"):
        step(torch.zeros(3, 48, 64), torch.zeros(1, 48, 64), Depth(scene.depth))
    with pytest.raises(Blur3dError, match="image's size"):
        step(image, Depth(scene.depth[::2, ::2]))
    assert Blur(MBA(p=0))(torch.ones(3, 4, 4)).all()


def test_a_plain_tensor_is_the_image_beside_labels_and_boxes(scene):
    target = {"labels": torch.tensor([1]), "boxes": torch.ones(1, 4), "depth": Depth(*scene[1:])}
    steps = v2.Compose([v2.PILToTensor(), Blur(shaken())])
    out, _ = steps(PIL.Image.fromarray(scene.image), target)
    assert type(out) is torch.Tensor
    assert (out.permute(1, 2, 0).numpy() == shaken()(*scene)).all()


def test_all_images_and_frames_get_one_blur(scene):
    image = v2.ToImage()(scene.image)
    video = tv_tensors.Video(image.expand(4, -1, -1, -1))
    *outs, _ = Blur(shaken())(image, PIL.Image.fromarray(scene.image), video, Depth(*scene[1:]))
    assert (type(outs[2]), outs[2].shape) == (tv_tensors.Video, video.shape)
    expected = v2.ToImage()(shaken()(*scene))
    assert all((v2.ToImage()(out) == expected).all() for out in outs)
    noisy, _ = Blur(shaken(noise=Noise()))(video, Depth(*scene[1:]))
    assert (noisy[0] != noisy[1]).float().mean() > 0.5


def test_a_videos_frames_may_have_their_own_depth_and_share_its_near_depth(scene):
    video = tv_tensors.Video(v2.ToImage()(scene.image).expand(2, -1, -1, -1))
    depths = np.stack([scene.depth, 3 * scene.depth])
    steps = v2.Compose([v2.RandomHorizontalFlip(1), Blur(shaken())])
    out, depth = steps(video, Depth(depths, scene.camera))
    assert (depth.metres.numpy() == depths[..., ::-1]).all()
    for frame, own in zip(out, depth.metres, strict=True):
        expected = shaken(near=1)(video[0].flip(-1), own, depth.camera)
        assert (frame.int() - expected).abs().max() <= 1
    with pytest.raises(Blur3dError, match="2 frames and the image 1"):
        Blur(shaken())(video[0], depth)


@pytest.mark.parametrize("count", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("frames", [(), (2,)])
def test_dropping_a_box_leaves_the_depth_whole(scene, count, frames):
    corners = [[1, 1, 1, 1], *[[1, 2, 9, 9]] * (count - 1)]
    boxes = tv_tensors.BoundingBoxes(corners, format="XYXY", canvas_size=(48, 64))
    depth = Depth(np.tile(scene.depth, (*frames, 1, 1)))
    boxes, kept = v2.SanitizeBoundingBoxes(labels_getter=None)(boxes, depth)
    assert (len(boxes), type(kept)) == (count - 1, Depth)
    assert torch.equal(kept, depth)


def test_a_pil_image_says_that_it_has_alpha(scene):
    pixels = np.dstack([scene.image, scene.image[..., 0]])
    out, _ = Blur(shaken())(PIL.Image.fromarray(pixels), Depth(*scene[1:]))
    assert np.abs(np.asarray(out, int) - shaken(alpha=True)(pixels, *scene[1:])).max() <= 1


@pytest.mark.parametrize("count", [0, 1, 2])
@pytest.mark.parametrize("plain", [False, True])
def test_a_detection_target_moves_its_chosen_class_by_its_own_mask(scene, count, plain):
    image = v2.functional.pil_to_tensor(PIL.Image.fromarray(scene.image))
    boxes, masks = torch.tensor([[2.0, 4, 22, 44], [40, 4, 60, 44]]), torch.zeros(2, 48, 64).byte()
    masks[0, 4:16, 2:22] = masks[1, 4:44, 40:60] = 1
    boxes, masks, ones = boxes[:count], masks[:count], torch.ones(count, dtype=int)
    if not plain:
        boxes = tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=(48, 64))
        masks = tv_tensors.Mask(masks)
    target = {"iscrowd": 0 * ones, "area": 800 * ones, "image_id": torch.tensor([2])}
    target |= {"boxes": boxes, "masks": masks, "labels": torch.tensor([1, 2])[:count]}
    step = Blur(MotionBlur(0, 1, 0, objects={"streak": 6, "classes": [1], "p": 1}))
    out, passed = step(image, target)
    changed = (out != image).any(dim=0)
    assert changed[4:16, 2:22].float().mean() == pytest.approx(min(count, 1), abs=0.1)
    assert not changed[24:].any() | changed[:, 30:].any()
    assert all(passed[key] is target[key] for key in target)
    if count:
        with pytest.raises(Blur3dError, match="its class"):
            step(image, {"boxes": boxes, "iscrowd": ones})


def test_a_targets_plain_tensors_follow_a_rolling_shutter(scene):
    mask, canvas = torch.tensor(scene.depth == 1)[None], {"canvas_size": (48, 64)}
    box, point = torch.tensor([[20.0, 4, 44, 14]]), torch.tensor([[[30.0, 5, 2]]])
    plain = {"masks": mask, "boxes": box, "keypoints": point}
    typed = {
        "masks": tv_tensors.Mask(mask),
        "boxes": tv_tensors.BoundingBoxes(box, format="XYXY", **canvas),
        "keypoints": tv_tensors.KeyPoints(point[..., :2], **canvas),
    }
    image, motion = v2.ToImage()(scene.image), {"turn": 8, "readout": 0.05}
    moved, expected = (
        Blur(MotionBlur(p=1, seed=0, motion=motion))(image, t)[1] for t in (plain, typed)
    )
    assert moved["keypoints"][0, 0, 2] == 2
    for key, values in moved.items():
        assert (type(values), values.equal(plain[key])) == (torch.Tensor, False)
        assert values[..., : expected[key].shape[-1]].equal(expected[key])


def test_a_pil_label_map_and_a_tensor_with_its_channels_last_are_not_blurred(scene):
    image, tensor = PIL.Image.fromarray(scene.image), torch.tensor(scene.image)
    with pytest.raises(Blur3dError, match=r"tv_tensors\.Mask"):
        Blur(MBA())(image, image.convert("L"))
    with pytest.raises(Blur3dError, match="channels="):
        MBA()(tensor)
    assert (MBA(0.1, 1, 0, channels="last")(tensor).numpy() == MBA(0.1, 1, 0)(scene.image)).all()
