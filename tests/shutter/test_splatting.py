import cv2
import numpy as np
import pytest

from blur3d.shutter import twin
from blur3d.shutter.splatting import Layer, block_bounds, half_exposure


def layer(seed, shape=(75, 141)):
    """Some patches are still. The others move far enough to cross tiles and leave the picture."""
    rng = np.random.default_rng(seed)
    light = np.dstack([rng.random((*shape, 3)), np.ones(shape)]).astype(np.float32)
    patches = (rng.normal(size=(5, 7, 4)) * (30, 30, 15, 15)).astype(np.float32)
    patches[1:3, 2:4] = 0
    curves = cv2.resize(patches, shape[::-1], interpolation=cv2.INTER_NEAREST)
    return Layer(light, curves, rng.uniform(0.1, 3, shape).astype(np.float32), block_bounds(curves))


@pytest.mark.parametrize(
    ("end", "gap"), [(0.5, 1.0), (-0.25, -2.0), (0.5, 0.3), (-0.5, None), (0.5, None)]
)
def test_the_kernel_equals_its_twin(end, gap):
    own, other = layer(0), gap and layer(1)
    fast = half_exposure(own, other, end, gap or 0.0, instants=3)
    apart = np.abs(fast - twin.half_exposure(own, other, end, gap, 3)).max(axis=2)
    assert np.mean(apart > 1e-3) < 1e-3  # A hole's nearest pixel may round the other way.


def test_each_tile_takes_enough_instants_whatever_the_threads():
    own, other = layer(2), layer(3)
    found = half_exposure(own, other, 0.5, 1.0)
    assert np.abs(found - half_exposure(own, other, 0.5, 1.0, instants=200)).mean() < 0.003
    assert np.array_equal(found, half_exposure(own, other, 0.5, 1.0, threads=2))
