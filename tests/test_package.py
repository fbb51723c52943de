import os
import runpy
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import blur3d
from blur3d.colour import to_linear, to_srgb
from blur3d.threads import cores

ROOT = Path(__file__).parents[1]


def test_the_exported_names():
    names = (
        "Blur3dError Camera DepthBlur Motion MotionBlur MovingObjects Noise Trajectory Warp blur"
    )
    assert dir(blur3d) == names.split()
    assert [getattr(blur3d, name).__name__ for name in dir(blur3d)] == dir(blur3d)


def test_help_and_blurring_an_array_load_no_torch():
    code = """
import contextlib, sys, numpy as np, blur3d, blur3d.cli, blur3d.jobs.run
with contextlib.suppress(SystemExit):
    blur3d.cli.main(["--help"])
blur3d.DepthBlur(p=1)(np.zeros((8, 8, 3), np.uint8), np.ones((8, 8)))
assert "torch" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "testsets" in done.stdout


def test_the_wheel_holds_the_whole_package_and_runs_elsewhere(tmp_path):
    pytest.importorskip("build")
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")

    def files(folder):
        found = (file for file in folder.rglob("*.*") if "__pycache__" not in file.parts)
        return {file.relative_to(folder) for file in found}

    assert files(tmp_path / "site/blur3d") == files(ROOT / "src/blur3d")
    code = "import blur3d.cli as cli; print(cli.__file__); cli.main(['--help'])"
    env = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    shown = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=env, text=True)
    assert shown.startswith(str(tmp_path / "site"))


@pytest.mark.parametrize("name", ["plain_pytorch", "with_torchvision", "with_albumentations"])
def test_the_examples_run(name, capsys):
    if name != "with_albumentations":
        pytest.importorskip("torchvision")
    runpy.run_path(ROOT / "examples" / f"{name}.py", run_name="__main__")
    assert capsys.readouterr().out.startswith(
        ("(4, 3, 500, 741)", "(3, 256, 256)", "(256, 256, 3)")
    )


@given(st.floats(0, 1))
def test_the_srgb_curve_inverts(value):
    assert to_srgb(to_linear(np.array(value))) == pytest.approx(value, abs=1e-6)


def test_mid_grey_is_a_fifth_of_the_light():
    assert to_linear(np.array(0.5)) == pytest.approx(0.21404, abs=1e-5)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has control groups")
def test_a_containers_cpu_quota_limits_the_cores(monkeypatch, tmp_path):
    limit, exists, opened = "/sys/fs/cgroup/cpu.max", os.path.exists, open
    (tmp_path / "cpu.max").write_text("250000 100000")
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)))
    monkeypatch.setattr(os.path, "exists", lambda path: path == limit or exists(path))
    monkeypatch.setattr(
        "builtins.open",
        lambda path, *rest, **options: opened(
            tmp_path / "cpu.max" if path == limit else path, *rest, **options
        ),
    )
    assert cores() == 3
