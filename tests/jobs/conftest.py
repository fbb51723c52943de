from pathlib import Path

import numpy as np
import pytest

from blur3d.io.images import write_image


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch, scene):
    """The working folder has three images in in/, and their depth in millimetres in depth/."""
    monkeypatch.chdir(tmp_path)
    for name in "a.png", "b.jpg", "deep/ü c.png":
        write_image(Path("in", name), scene.image)
        write_image(Path("depth", name).with_suffix(".png"), (1000 * scene.depth).astype(np.uint16))
    Path("path.txt").write_text("0 -0.01 0 0 0 0 0 1\n1 0.01 0 0 0 0 0 1\n")


@pytest.fixture
def blur(command):
    """`blur3d blur` with a camera and depth, unless the options name others."""

    def run(source, output, *options):
        return command(
            "blur", source, "-o", output, "--camera", "400,390,30,25", "--depth", "depth", *options
        )

    return run


@pytest.fixture
def contents():
    """Every file under a folder, hidden ones too."""

    def read(folder):
        files = filter(Path.is_file, Path(folder).rglob("*"))
        return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}

    return read
