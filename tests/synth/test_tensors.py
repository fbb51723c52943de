import numpy as np
import pytest
import torch

from blur3d import Noise, Trajectory, blur
from blur3d.synth import tensors
from blur3d.values import from_unit, to_unit

PATH = Trajectory.shake(0.03, seed=0, rotation_rad=0.01)
STILL = Trajectory([[0, 0, 0]])


@pytest.mark.parametrize("dtype", [torch.uint8, torch.uint16, torch.bfloat16, torch.float64])
def test_a_batch_equals_its_images(scene, dtype):
    one = from_unit(torch.tensor(scene.image / 255).permute(2, 0, 1), torch.zeros(1, dtype=dtype))
    paths, cameras = [PATH, PATH.scaled(-1)], [scene.camera, scene.camera.scaled(2, 2)]
    depths = torch.tensor(np.stack([scene.depth, 2 * scene.depth]))[:, None]
    out = blur(one.expand(2, 1, -1, -1, -1), depths, cameras, paths)
    assert (out.shape, out.dtype) == ((2, 1, 3, 48, 64), dtype)
    for i in range(2):
        expected = blur(scene.image, depths[i, 0].numpy(), cameras[i], paths[i])
        assert np.abs(255 * to_unit(out[i, 0]).permute(1, 2, 0).numpy() - expected).max() < 1.6
    assert blur(one.expand(0, -1, -1, -1), *scene[1:], PATH).shape == (0, 3, 48, 64)


def test_a_large_float_tensor_is_blurred_plane_by_plane_to_the_same_values(scene, monkeypatch):
    image = torch.tensor(scene.image).permute(2, 0, 1).contiguous() / 1000
    image[:, 20:23, 30:33] = 1  # A lamp.
    given = image, None, scene.camera, PATH.scaled(0)
    expected = blur(*given)
    monkeypatch.setattr(tensors, "_REUSED_BYTES", 0)
    monkeypatch.delattr(tensors, "blur_array")
    torch.testing.assert_close(blur(*given), expected)
    assert not torch.allclose(blur(*given, lamps=False), expected)


def test_each_image_of_a_batch_gets_its_own_noise(scene):
    out = blur(torch.full((2, 1, 48, 64), 0.5), *scene[1:], STILL, noise=Noise(seed=0))
    assert (out[0] != out[1]).float().mean() > 0.99


@pytest.mark.parametrize("model", ["paper", "physical"])
@pytest.mark.parametrize("half", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("gradients", [False, True])
def test_autocast_changes_nothing(scene, model, half, gradients):
    image = torch.tensor(scene.image).permute(2, 0, 1).div(255).requires_grad_(gradients)

    def run():
        out = blur(image, scene.depth[::2, ::2], scene.camera, PATH, model, noise=Noise(seed=0))
        return out, gradients and torch.autograd.grad(out.square().sum(), image)[0]

    expected = run()
    with torch.autocast("cpu", half):
        torch.testing.assert_close(run(), expected, rtol=0, atol=0)
