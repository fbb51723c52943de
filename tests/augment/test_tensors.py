"""What every transform promises for tensors."""

import subprocess
import sys

import numpy as np
import pytest
import torch

from blur3d.values import from_unit, to_unit

COMPILED = """
import torch
from blur3d import Camera, DepthBlur, Trajectory, blur
from blur3d.augment import MBA, torchvision

def step(image, depth, transform, adapter):
    image = adapter(transform(image / 2, depth))
    image = transform.apply(transform.draw(), image, depth)
    return 2 * blur(image, depth, Camera(99, 99, 8, 8), Trajectory.shake(0.05, seed=0))

def run(step, gradients):
    torch.manual_seed(0)
    image, depth = torch.rand(2, 3, 16, 16, requires_grad=gradients), torch.ones(16, 16)
    transforms = DepthBlur(0.1, 1, seed=0), torchvision.Blur(MBA(0.1, 1))
    outs = [step(image, depth, *transforms) for _ in range(2)]
    return outs, gradients and torch.autograd.grad(sum(outs).sum(), image)

for gradients in False, True:
    compiled = run(torch.compile(step, backend="aot_eager"), gradients)
    torch.testing.assert_close(compiled, run(step, gradients))
"""


@pytest.mark.parametrize("device", ["cpu", *["cuda"] * torch.cuda.is_available()])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16])
def test_a_batch_equals_its_images_and_each_has_its_own_draw(kind, sample, device, dtype):
    image = from_unit(torch.tensor(sample[0] / 255), torch.zeros(1, dtype=dtype)).to(device)
    batch = kind("L3", 0.7, seed=0)(image.permute(2, 0, 1).expand(6, -1, -1, -1), *sample[1:])
    assert (batch.dtype, batch.device) == (dtype, image.device)
    alone = kind("L3", 0.7, seed=0)
    for out in batch:
        assert (
            np.abs(255 * to_unit(out).permute(1, 2, 0).cpu().numpy() - alone(*sample)).mean() < 0.6
        )
    assert len({out.cpu().numpy().tobytes() for out in batch}) > 3


def test_gradients_flow(kind, sample):
    image = torch.tensor(sample[0] / 255).permute(2, 0, 1).requires_grad_()
    kind("L1", 1, seed=0)(image, *sample[1:]).sum().backward()
    assert image.grad.mean().item() == pytest.approx(1, abs=0.1)


@pytest.mark.slow
def test_a_compiled_function_may_blur():
    """In a new process, since it is a kernel's first call that Dynamo would trace."""
    done = subprocess.run([sys.executable, "-c", COMPILED], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
