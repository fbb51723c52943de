"""The plain install, imitated by a process in which no extra's package can be imported."""

import ast
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]

PLAIN = """
import sys

class Absent:
    def find_spec(name, *_):
        if name in sys.argv[2:]:
            raise ModuleNotFoundError(name=name)

sys.meta_path.insert(0, Absent)
from blur3d import Blur3dError
from blur3d.cli import main

for line in sys.argv[1].splitlines():
    try:
        exec(line) if line.startswith("from ") else main(line.split())
    except Blur3dError as error:
        assert isinstance(error, ImportError)
        print(error, file=sys.stderr)
    except SystemExit as stop:
        assert stop.code == 0
"""

NEEDED = {
    "blur a.png -o estimated.png --depth model": "depth",
    "blur a.png -o b.heic --depth z.npy": "heic",
    "blur heic.jpg -o b.jpg --depth z.npy": "heic",
    "blur a.png -o preview.png --depth z.npy --preview": "preview",
    "depth a.png -o a.npy": "depth",
    "blur a.png -o gyro.png --imu gopro.mp4": "telemetry",
    "demo blur": "preview",
    "demo deblur": "deblur",
    "fit capture -o scene": "deblur",
    "inspect capture": "deblur",
    "render scene -o a.mp4": "deblur",
    "motion scene": "deblur",
    "score scene truth": "deblur",
    "export scene -o a.glb": "deblur",
    "view scene": "viewer",
    "train --data streets -o model": "experiments",
    "train-restorer photos -o weights.safetensors": "torchvision",
    "evaluate model --data streets": "experiments",
    "experiment depth --data streets -o run": "experiments",
    "from blur3d.augment.albumentations import Blur": "albumentations",
    "from blur3d.augment.torchvision import Blur": "torchvision",
    "from blur3d.deblur import Scene": "deblur",
    "from blur3d.deblur.inspection import inspect_capture": "deblur",
    "from blur3d.robustness import Predictor": "experiments",
    "tolerance model.onnx . -o report": "tolerance",
    "from blur3d.robustness import measure_tolerance": "tolerance",
    "from blur3d.viewer import Viewer": "viewer",
}


def modules_of(requirements):
    """The installed top-level modules that these requirements name."""
    names = {re.match(r"[\w-]+", requirement)[0] for requirement in requirements} - {"blur3d"}
    return {
        module
        for module, owners in packages_distributions().items()
        if names & {owner.lower().replace("_", "-") for owner in owners}
    }


@pytest.fixture
def plain(tmp_path):
    """Runs commands and imports in a folder with an image and its depth. Returns their errors."""
    pixels = np.random.default_rng(0).integers(256, size=(48, 64, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    (tmp_path / "heic.jpg").write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic")
    (tmp_path / "gopro.mp4").touch()
    np.save(tmp_path / "z.npy", np.linspace(9, 2, 48)[:, None].repeat(64, axis=1))
    absent = modules_of(requirement for extra in EXTRAS.values() for requirement in extra)

    def run(lines):
        program = [sys.executable, "-c", PLAIN, "\n".join(lines), *absent]
        done = subprocess.run(program, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stderr.splitlines()

    return run


def test_help_and_blur_work_in_the_plain_install(plain, tmp_path):
    formats = "png", "jpg", "tif", "webp"
    blurs = (f"blur a.png -o b.{suffix} --depth z.npy" for suffix in formats)
    assert plain(["--help", "fit --help", "blur a.png -o c.png", *blurs]) == []
    assert all((tmp_path / f"b.{suffix}").exists() for suffix in formats)


@pytest.mark.slow
def test_restoring_works_in_the_plain_install(plain, tmp_path):
    said = plain(["demo restore"])
    stages = "Scanning", "Surveying", "Restoring"
    assert [line for line in said if not line.startswith(stages)] == []
    comparison = np.asarray(Image.open(tmp_path / "blur3d-demo/restore/comparison.png"), float)
    filmed, restored, true = np.hsplit(comparison, 3)
    assert np.mean((restored - true) ** 2) < np.mean((filmed - true) ** 2) / 2


@pytest.mark.slow
def test_all_else_says_in_one_line_what_to_install(plain):
    named = [re.findall(r'pip install "\.\[(\w+)\]"', line) for line in plain(NEEDED)]
    assert dict(zip(NEEDED, named, strict=True)) == {use: [name] for use, name in NEEDED.items()}
    assert set(NEEDED.values()) <= set(EXTRAS)


def test_every_import_is_declared():
    pytest.importorskip("torch")
    for_users = (EXTRAS[name] for name in EXTRAS.keys() - {"dev", "light-tests"})
    known = modules_of(sum(for_users, PROJECT["dependencies"])) | sys.stdlib_module_names
    # Numba and PyTorch choose the first two. Python 3.11 does not list a lone extension module.
    known |= {"llvmlite", "triton", "OpenEXR", "blur3d"}
    for file in (ROOT / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                name = getattr(node, "module", None) or node.names[0].name
                assert name.partition(".")[0] in known, file
