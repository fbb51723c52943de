import tarfile
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """The working folder holds what blur3d 0.2 (commit 27c0581) wrote. Never write it anew.

    Inputs: photos/, depth/, path.txt, capture/, streets/ and streets-depth/. From them: blurred/,
    single.png and levels/; scene/, its render scene.png, and killed-fit/; trained/ and
    killed-training/. It was made in /tmp/project, which its text files now call this folder.
    """
    with tarfile.open(Path(__file__).with_name("format_1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    for file in tmp_path.rglob("*.json*"):
        file.write_text(file.read_text().replace("/tmp/project", tmp_path.as_posix()))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(command):
    return lambda line: command(*line.split())


@pytest.fixture
def state():
    """Each file under the working folder, hidden ones too, with its content and its date."""
    return lambda: {
        file.as_posix(): (file.read_bytes(), file.stat().st_mtime_ns)
        for file in Path().rglob("*")
        if file.is_file()
    }


@pytest.fixture
def train():
    """Trains into a folder as trained/ was."""
    from dataclasses import replace

    from blur3d.robustness.datasets import open_dataset
    from blur3d.robustness.datasets.survey import survey
    from blur3d.robustness.presets import Setup
    from blur3d.robustness.settings import Machine
    from blur3d.robustness.training.loop import train

    def into(folder, seed=0, **options):
        maps = {"depth": str(Path("streets-depth").absolute()), "depth_scale": 1000}
        setup = Setup("smoke", backbone="test_resnet", probability=0.5, seed=seed, **maps)
        job = setup.resolve("segmentation").job("dmba", continued=False)
        network = replace(job.network, width=4, stages=3, scale=1)
        job = replace(
            job, network=network, schedule=replace(job.schedule, optimiser="sgd", crop=32)
        )
        data = survey(open_dataset(Path("streets")), "train", show=False)
        return train(job, data, Path(folder), machine=Machine("cpu", show=False), **options)

    return into
