"""What decides the time on a card. Meta tensors hold no values, so any copy to the host raises."""

import numpy as np
import pytest

from blur3d import Camera, DepthBlur, Motion, MotionBlur, MovingObjects, Noise, Trajectory, blur
from blur3d.geometry.distortion import DistortedCamera
from blur3d.synth import card

torch, triton = pytest.importorskip("torch"), pytest.importorskip("triton")
dispatch = pytest.importorskip("torch.utils._python_dispatch")

SIZE = 24, 32
PINHOLE = Camera.from_fov(*SIZE[::-1])
FISHEYE = DistortedCamera.of_opencv(PINHOLE.matrix, [0.1, 0, 0, 0], fisheye=True)


class Counter(dispatch.TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        self.count += not operator.is_view
        return operator(*arguments, **options or {})


@pytest.fixture
def launches(monkeypatch):
    """Counts PyTorch's operators and Triton's kernels in a call. The kernels do not run."""
    kernels = []
    monkeypatch.setattr(card, "fused", lambda image: image.is_meta)
    monkeypatch.setattr(
        triton.KernelInterface, "__getitem__", lambda kernel, _: lambda *_: kernels.append(kernel)
    )

    def count(work):
        kernels.clear()
        with Counter() as counter:
            work()
        assert kernels
        return counter.count + len(kernels)

    return count


def empty(*shape, dtype=torch.float32):
    return torch.empty(shape, dtype=dtype, device="meta")


def moving(images, depths):
    path = Trajectory([[0, 0, 0], [0.1, 0, 0]], readout=0.3)
    things = {"instances": depths.long(), "travel": {1: (0.1, 0, 0)}}
    return blur(images, depths, PINHOLE, path, noise=Noise(), keep=depths > 1, **things)


def objects(images, _):
    transform = MotionBlur(p=1, objects=MovingObjects(p=1))
    return transform(images, labels=np.eye(*SIZE, dtype=np.uint8))


@pytest.mark.parametrize(
    ("work", "most"),
    [
        (lambda images, _: MotionBlur(p=0.6, seed=0)(images.byte()), 330),
        (lambda *given: MotionBlur(p=1, motion="drone", skew=True)(*given), 350),
        (lambda *given: MotionBlur(p=1, motion="drone", skew=True)(*given, FISHEYE), 700),
        (DepthBlur(p=1, noise=Noise()), 170),
        (moving, 560),
        (objects, 480),
    ],
)
def test_launches_do_not_grow_with_the_batch_and_nothing_comes_back(launches, work, most):
    few, many = (launches(lambda n=n: work(empty(n, 3, *SIZE), empty(n, *SIZE))) for n in (6, 24))
    assert few == many < most


@pytest.mark.parametrize("camera", [PINHOLE, FISHEYE])
def test_labels_stay_on_the_card(launches, camera):
    labels = {"mask": empty(2, 12, 16), "boxes": empty(3, 5), "keypoints": empty(3, 4, 2)}
    transform = MotionBlur(p=1, motion=Motion.of("drone", speed=5))

    def work():
        out = transform.labelled(empty(3, *SIZE), empty(*SIZE), camera, **labels)
        assert all(part.is_meta for part in (*out, out.flow))
        assert [part.shape for part in out[1:4]] == [part.shape for part in labels.values()]

    launches(work)
