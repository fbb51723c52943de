"""The poster's formulas, each against a plain loop or against geometry."""

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from blur3d.deblur.model import kernel, losses
from blur3d.geometry.camera import Camera

CAMERA = Camera(400, 380, 200, 150)
ROTATION = Rotation.from_rotvec([0.2, -0.4, 0.1]).as_matrix()
norm = np.linalg.norm


@pytest.fixture
def draw():
    rng = np.random.default_rng(0)
    return lambda *shape: rng.normal(size=shape)


def test_kernel_locations_are_the_projections_of_the_moving_point(draw):
    points, velocity, exposure, m = draw(6, 3) + np.array([0, 0, 8]), draw(3), 0.7, 3
    a = torch.tensor(CAMERA.matrix @ ROTATION @ velocity)[None]
    pixels, depths = torch.tensor(CAMERA.project(points))[None], torch.tensor(points[None, :, 2])
    found = kernel.locations(pixels, depths, a, exposure * kernel.tap_places(m).double())
    for j in range(1, 2 * m + 2):
        moved = points + (j - m - 1) * exposure / (2 * m) * ROTATION @ velocity
        np.testing.assert_allclose(found[0, j - 1], CAMERA.project(moved), atol=1e-4)


def kernel_weights(net, m):
    places = kernel.tap_places(m)
    offsets = (places[:, None, None] * torch.tensor([0.05, 0.02]))[None]
    return places, net(places, offsets, torch.tensor([[3.0]]), torch.tensor([[0.2, 0.1, 0]]))[
        0, :, 0
    ]


def test_the_kernel_starts_as_a_box():
    weights = kernel_weights(kernel.BlurKernelNet(), 2)[1]
    assert weights.tolist() == pytest.approx([1 / 8, 1 / 4, 1 / 4, 1 / 4, 1 / 8])


def test_weights_trained_with_few_taps_give_the_same_kernel_with_many():
    net = kernel.BlurKernelNet()
    ramp = torch.tensor([0.5, 2, 3, 4, 5, 6, 3.5]) / 24
    for _ in range(100):
        net.zero_grad()
        (-ramp * kernel_weights(net, 3)[1].log()).sum().backward()
        for parameter in net.parameters():
            parameter.data -= 0.1 * parameter.grad
    few, many = (torch.dot(*kernel_weights(net, m)).item() for m in (3, 20))
    assert few > 0.1
    assert many == pytest.approx(few, abs=0.01)
    assert kernel_weights(net, 20)[1].sum().item() == pytest.approx(1)


def test_direction_loss(draw):
    v = draw(7, 3)
    expected = sum((v[t] @ v[t + 1] / norm(v[t]) / norm(v[t + 1]) - 1) ** 2 for t in range(6)) / 6
    assert losses.direction(torch.tensor(v)).item() == pytest.approx(expected)


@pytest.mark.parametrize("speed", [0, 1e-12, 1e-4])
def test_direction_loss_leaves_a_resting_object_alone(draw, speed):
    velocities = torch.tensor(speed * draw(5, 3), dtype=torch.float32, requires_grad=True)
    loss = losses.direction(velocities, rest=1)
    loss.backward()
    assert loss < 1e-9
    assert velocities.grad.abs().max() < 1e-6


def test_magnitude_loss(draw):
    m, pixels, limit = 2, 6, 1.0
    offsets = draw(1, 2 * m + 1, pixels, 2)
    expected = sum(max(norm(each) - limit, 0) for each in offsets.reshape(-1, 2)) / (2 * m * pixels)
    assert losses.magnitude(torch.tensor(offsets), limit).item() == pytest.approx(expected)


def test_2d_velocity_loss_compares_with_the_true_motion_in_the_image(draw):
    points, velocities, masks = (
        draw(5, 3) + np.array([0, 0, 8]),
        draw(5, 3) @ ROTATION.T,
        draw(5, 2),
    )
    true = (
        CAMERA.project(points + 1e-6 * velocities) - CAMERA.project(points - 1e-6 * velocities)
    ) / 2e-6
    given = masks, CAMERA.project(points), points[:, 2], velocities @ CAMERA.matrix.T
    expected = norm(masks - true, axis=1).mean()
    assert losses.velocity_2d(*map(torch.tensor, given)).item() == pytest.approx(expected)


def test_kernel_loss(draw):
    w = draw(1, 5, 4)
    expected = sum((w[0, j + 1, r] - w[0, j, r]) ** 2 for j in range(4) for r in range(4)) / 4
    assert losses.kernel(torch.tensor(w)).item() == pytest.approx(expected)
