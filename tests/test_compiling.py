import os
import subprocess
import sys

import pytest

KERNEL = """
from blur3d.compiling import kernel

@kernel
def doubled(x):
    return 2 * x
"""


def start(folder, **env):
    code = "import kernels; assert kernels.doubled(2) == 4"
    env = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"} | env
    return subprocess.Popen(
        [sys.executable, "-c", code], cwd=folder, env=env, stderr=subprocess.PIPE
    )


def compilations(processes):
    said = [process.communicate()[1] for process in processes]
    assert not any(process.returncode for process in processes), said
    return sum(b"compiling" in text for text in said)


@pytest.mark.slow
def test_of_several_workers_one_compiles_and_says_so(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNEL)
    assert compilations([start(tmp_path) for _ in range(3)]) == 1


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="other systems keep their caches elsewhere")
def test_with_no_folder_to_write_to_but_the_temporary_one_it_still_compiles_once(tmp_path):
    """A file in a folder's place stops root too, which permissions would not."""
    (tmp_path / "kernels.py").write_text(KERNEL)
    (tmp_path / "__pycache__").touch()
    env = {"XDG_CACHE_HOME": str(tmp_path / "__pycache__"), "TMPDIR": str(tmp_path)}
    assert [compilations([start(tmp_path, **env)]) for _ in range(2)] == [1, 0]
    (folder,) = tmp_path.glob("blur3d-kernels-*")
    folder.chmod(0o777)
    assert compilations([start(tmp_path, **env)]) == 1
