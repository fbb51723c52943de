import re
import runpy
from pathlib import Path

import pytest

from blur3d.cli import command_names, main

pytest.importorskip("viser")
SCRIPT = runpy.run_path(Path(__file__).parents[1] / "docs" / "reference.py")


def test_the_reference_is_current():
    assert SCRIPT["PAGE"].read_text(encoding="utf-8") == SCRIPT["page"](), "run `make reference`"


@pytest.mark.parametrize("command", command_names())
def test_it_lists_the_options_that_a_command_takes(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    shown = set(re.findall(r"--[\w-]+", capsys.readouterr().out))
    listed = {
        flag for option in SCRIPT["options"](command) for flag in re.findall(r"--[\w-]+", option[0])
    }
    assert listed <= shown
