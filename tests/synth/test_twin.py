"""The CPU kernels against the PyTorch twin, and the twin's gradients."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from blur3d import Camera, Noise, Trajectory, blur
from blur3d.synth import reference


def both(image, depth, camera, path, *arguments, **options):
    tensor = torch.tensor(image).permute(2, 0, 1).requires_grad_()
    options["alpha"] = image.shape[2] in (2, 4)
    twin = blur(tensor, depth, camera, path, *arguments, **options)
    assert twin.requires_grad
    return blur(image, depth, camera, path, *arguments, **options), twin.detach().permute(
        1, 2, 0
    ).numpy()


def box_scene(seed, channels):
    rng = np.random.default_rng(seed)
    image = rng.uniform(0.05, 1, (*rng.integers(50, 70, 2), channels))
    depth = np.full(image.shape[:2], 4.0)
    depth[10:25, 8:22] = rng.uniform(1, 2)
    return image, depth, Camera(300, 310, 20, 22)


seeds, channel_counts = st.integers(0, 999), st.integers(1, 5)


@given(seeds, channel_counts, st.sampled_from([0, 0.02]))
def test_the_paper_kernel_equals_the_twin(seed, channels, rotation):
    path = Trajectory.shake(0.05, "A3", seed, rotation_rad=rotation)
    fast, twin = both(*box_scene(seed, channels), path, "paper", 5)
    assert np.abs(fast - twin).max() < 1e-4


@given(seeds, channel_counts)
def test_the_physical_kernel_equals_the_twin_where_rays_are_parallel(seed, channels):
    angles = np.random.default_rng(seed).uniform(0, 2 * np.pi, 4)
    sideways = Trajectory(0.02 * np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=1))
    fast, twin = both(*box_scene(seed, channels), sideways, samples=4)
    assert np.abs(fast - twin).max() < 1e-4


@pytest.mark.parametrize("rotation", [0, 0.02])
def test_under_any_pose_it_differs_only_in_a_few_pixels_at_edges(rotation):
    """A tile's rays share their steps, and none searches for a parallax under half a pixel.

    One rounding can flip a whole side of the box, so the share is bounded over many paths.
    """
    errors = []
    for seed in range(40):
        path = Trajectory.shake(0.05, "A3", seed, rotation_rad=rotation)
        error = np.abs(np.subtract(*both(*box_scene(seed, 1), path, samples=5)))
        assert max(error[36:].max(), error[:, 33:].max()) < 1e-4
        errors.append(error.ravel())
    assert (np.concatenate(errors) > 1e-4).mean() < 0.03
    assert np.concatenate(errors).mean() < 2e-4


def test_blocks_join_without_a_seam(scene):
    image, depth = np.tile(scene.image / 255, (7, 6, 1)), np.tile(scene.depth == 1, (7, 6))
    path = Trajectory([[-0.021, 0.013, 0], [0.017, -0.009, 0]])
    fast, twin = both(image, np.where(depth, 1, 5.0), scene.camera, path, samples=2)
    assert np.abs(fast - twin).max() < 1e-4


@pytest.mark.parametrize("model", ["paper", "physical"])
def test_the_twin_takes_holes_small_depth_and_a_keep_mask(scene, model):
    depth, keep = scene.depth[::2, ::2].copy(), np.indices((48, 64))[0] > 40
    depth[2:5, 3:9] = np.nan
    path = Trajectory.shake(0.03, seed=0)
    fast, twin = both(scene.image / 255, depth, scene.camera, path, model, keep=keep)
    assert np.abs(fast - twin).mean() < 2e-3
    assert (twin[keep] == scene.image[keep] / 255).all()


@pytest.mark.parametrize("model", [reference.paper, reference.physical])
def test_gradients_reach_image_depth_and_poses(model):
    rng = np.random.default_rng(0)
    path = Trajectory.shake(0.2, seed=0, rotation_rad=0.05).evenly(2)
    inputs = (
        rng.uniform(0.2, 0.8, (2, 4, 5)),
        rng.uniform(0.4, 0.6, (4, 5)),
        path.rotations,
        path.positions,
    )
    inputs = [torch.tensor(values, requires_grad=True) for values in inputs]

    def run(image, inverse, rotations, positions):
        return model(image, inverse, Camera(20, 20, 2, 2), rotations, positions)

    assert torch.autograd.gradcheck(run, inputs, fast_mode=True)
    assert all(grad.abs().sum() > 0 for grad in torch.autograd.grad(run(*inputs).sum(), inputs))


@pytest.mark.parametrize("model", ["paper", "physical"])
def test_gradients_are_finite_at_rest_on_black_and_in_holes(model):
    image = torch.zeros(4, 3, 3, requires_grad=True)
    depth = torch.tensor([[0, torch.inf, 1], [1, torch.nan, 1], [1, 1, 1]], requires_grad=True)
    out = blur(image, depth, Camera(9, 9, 1, 1), Trajectory([[0, 0, 0]]), model, noise=Noise(0, 0))
    assert all(grad.isfinite().all() for grad in torch.autograd.grad(out.sum(), [image, depth]))


def rolling(seed, travel):
    path = Trajectory.shake(travel, "A2", seed, rotation_rad=0.03)
    return Trajectory(path.positions, path.rotations, readout=0.6 if seed % 2 else -0.4)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("model", ["paper", "physical"])
def test_a_rolling_shutter_equals_the_twin(seed, model):
    """A tile takes its rows' poses from its first and last, which is good to 0.02 px here."""
    error = np.abs(np.subtract(*both(*box_scene(seed, 3), rolling(seed, 0.05), model, samples=4)))
    assert np.median(error) < 5e-3
    assert (error > 0.03).mean() < 0.01


@pytest.mark.parametrize("readout", [0, 0.5])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_turning_without_depth_equals_the_twin(scene, readout, channels):
    image = np.dstack([scene.image, scene.image[..., 1]])[..., :channels] / 255
    image[16:27, 26:37, :3] *= 0.5
    image[20:23, 30:33] = 1  # A lamp, before something dark.
    path = Trajectory(np.zeros((2, 3)), [[0.01, -0.02, 0], [-0.01, 0.02, 0.004]], readout=readout)
    error = np.abs(np.subtract(*both(image, None, scene.camera, path)))
    assert error.mean() < 1e-3
    assert error.max() < 0.04  # At the ends of the lamp's trail, which a tile places to 0.2 px.


@pytest.mark.parametrize("seed", range(4))
def test_moving_objects_equal_the_twin(seed):
    image, depth, camera = box_scene(seed, seed + 1)
    flow = np.zeros((*depth.shape, 2))
    flow[depth < 4], flow[20:45, 15:40] = (7.3, -2.1), (-4.2, 5.5)
    path = rolling(seed, 0.04) if seed > 1 else Trajectory.shake(0.04, seed=seed, rotation_rad=0.01)
    error = np.abs(np.subtract(*both(image, depth, camera, path, samples=5, flow=flow)))[:48, :48]
    assert (error > 1e-3).mean() < 0.01
