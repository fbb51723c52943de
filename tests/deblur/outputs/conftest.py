import pytest

from blur3d.cli import main


@pytest.fixture(scope="session")
def saved(toy_scene, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scene")
    toy_scene.save(folder)
    return folder


@pytest.fixture
def run(saved, capsys):
    """Runs a command on the saved scene, and returns all that it printed."""

    def run(command, *arguments, status=0):
        assert main([command, str(saved), *map(str, arguments)]) == status
        return "".join(capsys.readouterr())

    return run
