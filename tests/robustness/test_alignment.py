import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from blur3d.geometry.camera import Camera
from blur3d.robustness.networks.litemono import FAR, NEAR
from blur3d.robustness.training.alignment import aligned, aligned_loss
from blur3d.robustness.training.photometric import photometric_loss, pose_matrix

CAMERA, HEIGHT, WIDTH = Camera(80, 84, 60, 30), 64, 128
K = torch.tensor(CAMERA.matrix).float()[None]
STILL = torch.eye(3, 4)[None]
SLOPE = np.array([0, 0.8, 0.5])
"""The plane of the points p with SLOPE·p = 1."""
RAYS = CAMERA.rays(np.stack(np.meshgrid(np.arange(WIDTH), np.arange(HEIGHT)), axis=-1))
INVERSE = torch.tensor(RAYS @ SLOPE).float()[None, None]


def view(pose):
    """A wavy pattern on that plane, ray-traced from a camera at `pose`."""
    rotation, translation = np.split(pose[0].double().numpy(), [3], axis=1)
    origin, rays = -translation[:, 0] @ rotation, RAYS @ rotation
    points = origin + rays * ((1 - origin @ SLOPE) / (rays @ SLOPE))[..., None]
    waves = np.random.default_rng(0).normal(0, 12, (2, 16))
    grey = 0.5 + np.sin(points[..., :2] / points[..., 2:] @ waves + np.arange(16)).mean(axis=-1)
    return torch.tensor(grey).float().expand(1, 3, HEIGHT, WIDTH)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.floats(-0.01, 0.01, width=64), min_size=6, max_size=6))
def test_alignment_finds_the_true_motion(motion):
    true, pose = pose_matrix(torch.tensor([motion])), STILL
    source, target = view(true), view(STILL)
    for _ in range(12):
        pose = aligned(pose, source, target, INVERSE, K)
    torch.testing.assert_close(pose, true, rtol=0, atol=1e-3)


def test_blank_frames_leave_the_pose_alone():
    blank = torch.zeros(1, 3, HEIGHT, WIDTH)
    assert torch.equal(aligned(STILL, blank, blank, INVERSE, K), STILL)


def losses(loss, inverse):
    """With a guess of the motion that misses a turn of 3 pixels."""
    motion = torch.tensor([[0.02, -0.03, 0, 0.05, 0, -0.1]])
    guess = (motion * torch.tensor([0, 0, 0, 1, 1, 1])).requires_grad_()
    disparity = ((inverse - 1 / FAR) / (1 / NEAR - 1 / FAR)).requires_grad_()
    pyramid = [torch.nn.functional.avg_pool2d(disparity, 2**scale) for scale in range(3)]
    frames = [view(pose_matrix(motion, back)) for back in (True, False)]
    value = loss(pyramid, view(STILL), frames, [pose_matrix(guess, b) for b in (True, False)], K)
    value.backward()
    return value.item(), guess.grad, disparity.grad


def test_the_aligned_loss_tells_right_depth_from_wrong_despite_a_missed_turn():
    right, *gradients = losses(aligned_loss, INVERSE)
    assert right < 0.1 * losses(photometric_loss, INVERSE)[0]
    assert right < 0.3 * losses(aligned_loss, INVERSE.flip(2))[0]
    assert all(0 < gradient.abs().sum() < np.inf for gradient in gradients)


@pytest.mark.parametrize("loss", [aligned_loss, photometric_loss])
def test_a_still_camera_costs_nothing(loss):
    pyramid = [torch.full((1, 1, HEIGHT >> scale, WIDTH >> scale), 0.1) for scale in range(3)]
    assert loss(pyramid, view(STILL), [view(STILL)] * 2, [STILL] * 2, K) < 1e-4


@pytest.mark.parametrize("loss", [aligned_loss, photometric_loss])
def test_a_diverged_pose_shows_in_the_loss(loss):
    pyramid = [torch.full((1, 1, HEIGHT >> scale, WIDTH >> scale), 0.1) for scale in range(3)]
    assert loss(pyramid, view(STILL), [view(STILL)] * 2, [STILL, STILL * torch.nan], K).isnan()
