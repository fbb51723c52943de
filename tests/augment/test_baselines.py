import numpy as np
import pytest
from scipy.ndimage import convolve

from blur3d import Camera
from blur3d.augment import CCMBA, MBA, CCMBADepthBlur, DepthBlur, RandMBA, Shake

CAMERA = Camera(500, 500, 0, 0)
IMAGE = np.random.default_rng(0).random((48, 96))


def convolved(image, draw):
    lamp = np.pad([[1.0]], 10)
    return convolve(image, MBA().apply(draw, lamp, camera=CAMERA), mode="nearest")


def test_mba_is_a_convolution_as_long_as_its_level():
    draw = Shake("L3", "A1", 0)
    assert MBA().apply(draw, IMAGE, camera=CAMERA) == pytest.approx(
        convolved(IMAGE, draw), abs=1e-5
    )
    kernel = convolved(np.pad([[1.0]], 10), draw)
    variance = ((np.indices(kernel.shape) - 10) ** 2 * kernel).sum()
    assert np.sqrt(12 * (variance - 1 / 3)) == pytest.approx(0.02 * 500, rel=0.05)


def test_randmba_convolves_whole_patches():
    counts = set()
    for draw in (Shake("L3", "A2", seed) for seed in range(12)):
        out = RandMBA().apply(draw, IMAGE, camera=CAMERA)
        chosen = (out != IMAGE).reshape(3, 16, 6, 16).any(axis=(1, 3))
        mask = chosen.repeat(16, 0).repeat(16, 1)
        assert out == pytest.approx(np.where(mask, convolved(IMAGE, draw), IMAGE), abs=1e-5)
        counts.add(chosen.sum())
    assert len(counts) > 4
    assert 0 not in counts


def test_ccmba_is_its_formula_for_a_subset_of_the_classes():
    labels, found = np.repeat([3, 7, 255], 32)[None].repeat(48, 0), set()
    for draw in (Shake("L3", "A2", seed) for seed in range(12)):
        out = CCMBA().apply(draw, IMAGE, camera=CAMERA, labels=labels)

        def formula(mask, draw=draw):
            return convolved(mask * IMAGE, draw) + (1 - convolved(mask * 1.0, draw)) * IMAGE

        subsets = (3,), (7,), (3, 7)
        (subset,) = (s for s in subsets if np.allclose(out, formula(np.isin(labels, s)), atol=1e-5))
        found.add(subset)
    assert len(found) == 3


def test_the_combination_blurs_objects_and_then_the_camera(scene):
    draw, rest = Shake("L3", "A2", 0), (*scene[1:], scene.depth == 1)
    expected = DepthBlur().apply(draw, CCMBA().apply(draw, scene.image, *rest), *rest)
    assert (CCMBADepthBlur().apply(draw, scene.image, *rest) == expected).all()
