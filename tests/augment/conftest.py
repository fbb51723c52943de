import numpy as np
import pytest

from blur3d.augment import CCMBA, MBA, CCMBADepthBlur, DepthBlur, RandMBA


@pytest.fixture(params=[DepthBlur, MBA, RandMBA, CCMBA, CCMBADepthBlur])
def kind(request):
    return request.param


@pytest.fixture
def sample(scene):
    return *scene, (scene.depth == 1).astype(np.uint8)
