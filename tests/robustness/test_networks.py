from dataclasses import replace

import numpy as np
import pytest
import torch
import torchvision
from safetensors.torch import save_file
from scipy.spatial.transform import Rotation
from skimage.metrics import structural_similarity

from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera
from blur3d.robustness.checkpoint import Checkpoint, save
from blur3d.robustness.networks import build
from blur3d.robustness.networks.litemono import FAR, NEAR, LiteMono
from blur3d.robustness.networks.monodepth import PoseNet
from blur3d.robustness.presets import Setup
from blur3d.robustness.settings import Network
from blur3d.robustness.training import photometric
from blur3d.robustness.training.objectives import DepthLoss, SegmentationLoss


def millions(module):
    return sum(parameter.numel() for parameter in module.parameters()) / 1e6


@pytest.mark.parametrize(("architecture", "size"), [("deeplabv3plus", 39.1), ("segformer", 3.72)])
def test_the_papers_segmenters_take_any_size(architecture, size):
    network = Setup("paper", architecture).resolve("segmentation").network
    net = build(replace(network, pretrained=False), 19).eval()
    assert millions(net) == pytest.approx(size, rel=0.01)
    with torch.no_grad():
        assert net(torch.rand(1, 3, 37, 50)).shape == (1, 19, 37, 50)


@pytest.mark.parametrize(("height", "last"), [(320, 10), (192, 6)])
def test_litemono_has_the_published_shape(height, last):
    net = LiteMono(height)
    assert millions(net) == pytest.approx(3.07, abs=0.005)
    assert [len(stage) for stage in net.encoder.stages] == [4, 4, 10]
    assert net.encoder.stages[2][-2].mix[0].dilation == (last, last)
    disparities = net(torch.rand(2, 3, 32, 48))
    assert [tuple(d.shape[1:]) for d in disparities] == [(1, 32, 48), (1, 16, 24), (1, 8, 12)]
    sum(disparity.sum() for disparity in disparities).backward()
    assert all(parameter.grad is not None for parameter in net.parameters())


def test_segformer_loads_an_imagenet_encoder_and_its_checkpoint_needs_no_download(tmp_path):
    from transformers import SegformerConfig, SegformerForImageClassification

    config = SegformerConfig(hidden_sizes=[8, 8, 10, 16], depths=[1] * 4, decoder_hidden_size=8)
    published = SegformerForImageClassification(config)
    published.save_pretrained(tmp_path / "mit")
    network = Network("segformer", str(tmp_path / "mit"))
    net = build(network, 3).eval()
    torch.testing.assert_close(net.net.segformer.state_dict(), published.segformer.state_dict())

    header = {"network": vars(network), "classes": list("abc"), "config": net.config}
    save(tmp_path / "model.safetensors", header, net=net.weights())
    assert "segformer.encoder.block.0.0.attention.self.query.weight" in net.weights()
    save_file({"other": torch.ones(1)}, tmp_path / "mit" / "model.safetensors")
    image = torch.rand(1, 3, 32, 32)
    assert torch.equal(Checkpoint.open(tmp_path).net().eval()(image), net(image))
    with pytest.raises(Blur3dError, match=r"cannot load the backbone .*mit .it lacks"):
        build(network, 3)


@pytest.mark.parametrize("architecture", ["litemono", "resnetmono"])
def test_a_quick_start_has_no_saturation_and_drives_ahead(tiny, architecture):
    net, images = build(tiny("depth", network=architecture).network, 0), torch.rand(2, 3, 32, 64)
    for head in net.depth.decoder.heads:
        torch.nn.init.constant_(head.bias, 30)
    for disparity in net.depth(images):
        assert disparity.mean(dim=(1, 2, 3)).tolist() == pytest.approx([1, 1], abs=1e-4)
        assert disparity.std() > 1e-3
    assert net.pose(images, images)[0].tolist() == pytest.approx([0, 0, 0, 0, 0, -0.005])


def test_the_pose_network_stores_a_whole_resnet_unless_it_is_cut_short():
    network = replace(Setup("paper").resolve("depth").network, pretrained=False)
    names = {name for name in torchvision.models.resnet18().state_dict() if name[:2] != "fc"}
    assert set(PoseNet(network).encoder.state_dict()) == names
    short = PoseNet(replace(network, stages=2, width=8))
    assert {name[:6] for name in short.encoder.state_dict() if "layer" in name} == {"layer1"}
    assert short(*torch.rand(2, 3, 3, 32, 64)).shape == (3, 6)


def test_warping_matches_projection():
    camera, motion = Camera(40, 42, 15, 11), np.array([0.02, -0.03, 0.05, 0.1, -0.05, 0.2])
    pixels = np.stack(np.meshgrid(np.arange(32.0), np.arange(24.0)), axis=-1)
    depth = np.random.default_rng(0).uniform(2, 6, (24, 32, 1))
    points = camera.rays(pixels) * depth @ Rotation.from_rotvec(motion[:3]).as_matrix().T
    expected = camera.project(points + motion[3:]).clip(0, (31, 23))
    ramp, inverse = (torch.tensor(x).permute(2, 0, 1)[None] for x in (pixels, 1 / depth))
    pose = photometric.pose_matrix(torch.tensor(motion)[None])
    warped = photometric.warp(ramp, inverse, pose, torch.tensor(camera.matrix)[None])
    assert warped[0].permute(1, 2, 0).numpy() == pytest.approx(expected)
    back = photometric.pose_matrix(torch.tensor(motion)[None], inverse=True)[0]
    assert back.numpy() @ np.r_[pose[0].numpy(), [[0, 0, 0, 1]]] == pytest.approx(np.eye(3, 4))


def test_no_motion_has_a_gradient():
    motion = torch.zeros(1, 6, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(photometric.pose_matrix, motion)


def test_the_photometric_error_matches_scikit_images_ssim():
    a, b = np.random.default_rng(0).random((2, 3, 12, 14))
    options = {"win_size": 3, "data_range": 1, "channel_axis": 0, "use_sample_covariance": False}
    ssim = structural_similarity(a, b, full=True, **options)[1]
    expected = (0.85 * (1 - ssim) / 2 + 0.15 * abs(a - b)).mean(axis=0)
    error = photometric.photometric_error(torch.tensor(a)[None], torch.tensor(b)[None])[0, 0]
    assert error[1:-1, 1:-1].numpy() == pytest.approx(expected[1:-1, 1:-1])


def test_roughness_ignores_scale_and_forgives_edges():
    step = torch.tensor([1.0, 1, 3, 3]).expand(1, 1, 4, 4)
    flat, edge = torch.zeros(1, 3, 4, 4), (step.expand(1, 3, 4, 4) - 1) / 2
    assert photometric.roughness(5 * step, flat) == pytest.approx(1 / 3)
    assert photometric.roughness(step, edge) == pytest.approx(np.exp(-1) / 3)


class Known(torch.nn.Module):
    """Stands in for both networks: a wall at `depth`, and a camera that moves 0.1 to the right."""

    def __init__(self, depth):
        super().__init__()
        disparity = (1 / depth - 1 / FAR) / (1 / NEAR - 1 / FAR)
        self.depth = lambda _: [torch.full((1, 1, 16 >> s, 64 >> s), disparity) for s in range(3)]
        self.pose = lambda *_: torch.tensor([[0, 0, 0, -0.1, 0, 0]] * 2)


def test_the_loss_vanishes_at_the_true_depth_and_forgives_a_still_camera():
    wall = torch.rand(3, 16, 68, generator=torch.Generator().manual_seed(0))

    def loss(depth, shifts):
        frames = torch.stack([wall[..., shift : shift + 64] for shift in shifts])[None]
        k = torch.tensor(Camera(40, 40, 32, 8).matrix).float()[None]
        batch = {"input": frames[:, 1], "jittered": frames, "frames": frames, "intrinsics": k}
        return DepthLoss(Known(depth))(batch).item()

    assert loss(2, (0, 2, 4)) < 1e-4  # 40 px × 0.1 / 2 = 2 px a frame; each edge has one neighbour.
    assert min(loss(1, (0, 2, 4)), loss(4, (0, 2, 4))) > 0.1
    assert loss(2, (2, 2, 2)) < 1e-4


def test_the_segmentation_loss_weighs_classes_and_survives_an_unlabelled_batch():
    loss = SegmentationLoss(torch.nn.Identity(), np.array([16, 4, 80]), balance=0.5)
    logits, labels = torch.randn(1, 3, 1, 4), torch.tensor([[[0, 1, 1, 255]]])
    weights = torch.tensor([1, 2, 5**-0.5])
    expected = torch.nn.functional.cross_entropy(logits, labels, weights, ignore_index=255)
    torch.testing.assert_close(loss({"input": logits, "labels": labels}), expected)
    assert loss({"input": logits, "labels": torch.full_like(labels, 255)}) == 0
