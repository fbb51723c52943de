import os
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pytest
from hypothesis import settings
from video_lab import Lab

from blur3d import Camera
from blur3d.cli import main

os.environ["NO_ALBUMENTATIONS_UPDATE"] = os.environ["HF_HUB_OFFLINE"] = "1"
if find_spec("torch"):
    import torch

    if not torch.cuda.is_available():
        os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it on import.
    torch.set_num_threads(1)  # Test processes run side by side, where idle threads would spin.
else:  # As under `make bounds`.
    collect_ignore = [
        *("deblur", "robustness", "stored", "viewer", "depth/test_estimator.py"),
        *(f"augment/test_{name}.py" for name in ("adapters", "loaders", "tensors", "torchvision")),
        *(f"synth/test_{name}.py" for name in ("gpu", "tensors", "twin")),
        "restore/test_twins.py",
        *(f"restore/network/test_{name}.py" for name in ("scenes", "training")),
    ]

SLOW_FILES = {
    "deblur/pipeline/test_fit.py",
    "deblur/pipeline/test_hard_captures.py",
    "deblur/test_demo.py",
    "jobs/test_cluster.py",
    "robustness/test_experiment.py",
    "robustness/test_training.py",
    "viewer/test_browser.py",
}

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


def pytest_itemcollected(item):
    if item.nodeid.partition("::")[0].removeprefix("tests/") in SLOW_FILES:
        item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def data():
    """The reference data, which is not part of the repository."""
    folder = Path(os.environ.get("BLUR3D_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the reference data is absent (BLUR3D_DATA names its folder)")
    return folder


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


class Scene(NamedTuple):
    image: np.ndarray
    depth: np.ndarray
    camera: Camera


@pytest.fixture
def scene():
    """A textured box at 1 m before a wall that slants from 3 m to 6 m. L3 streaks it by 8 px."""
    noise = np.random.default_rng(0).random((48, 64, 3), np.float32)
    image = (127 + 400 * (cv2.GaussianBlur(noise, (0, 0), 1) - 0.5)).clip(0, 255).astype(np.uint8)
    depth = (1 / np.linspace(1 / 6, 1 / 3, 48, dtype=np.float32))[:, None].repeat(64, axis=1)
    depth[14:34, 20:44] = 1
    return Scene(image, depth, Camera(400, 390, 30, 25))


@pytest.fixture
def command(capsys):
    """Runs the command line in this process. Returns its status and its standard error."""

    def run(*arguments):
        capsys.readouterr()
        status = main(list(map(str, arguments)))
        return status, capsys.readouterr().err

    return run


@pytest.fixture(scope="session")
def tiny_depth_model(tmp_path_factory):
    """Saves a Depth Anything checkpoint with a few random weights, and returns its folder."""
    transformers = pytest.importorskip("transformers")

    @cache
    def save(kind="relative"):
        backbone = transformers.Dinov2Config(
            hidden_size=16,
            num_hidden_layers=4,
            num_attention_heads=2,
            patch_size=14,
            image_size=56,
            out_indices=[1, 2, 3, 4],
            reshape_hidden_states=False,
        )
        config = transformers.DepthAnythingConfig(
            backbone_config=backbone,
            reassemble_hidden_size=16,
            neck_hidden_sizes=[4, 4, 8, 8],
            fusion_hidden_size=8,
            head_hidden_size=8,
            initializer_range=0.1,
            depth_estimation_type=kind,
            max_depth=20 if kind == "metric" else 1,
        )
        torch.manual_seed(0)
        folder = tmp_path_factory.mktemp(kind)
        transformers.DepthAnythingForDepthEstimation(config).save_pretrained(folder)
        transformers.DPTImageProcessor(
            size={"height": 56, "width": 56}, keep_aspect_ratio=True, ensure_multiple_of=14
        ).save_pretrained(folder)
        return folder

    return save


@pytest.fixture(autouse=True)
def no_timed_progress(monkeypatch):
    """Whether a log gets a line depends on the machine's speed, and on what must be compiled."""
    monkeypatch.setattr("blur3d.progress.LOG_INTERVAL_S", float("inf"))
