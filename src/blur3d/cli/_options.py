"""Option types that several commands share."""

from pathlib import Path
from typing import Annotated, TypeVar

import tyro

Options = TypeVar("Options")

Flat = Annotated[Options, tyro.conf.arg(name="")]
"""A dataclass whose fields are options of the command itself."""
Input = tyro.conf.Positional[Path]
Output = Annotated[Path, tyro.conf.arg(aliases=["-o"])]
Overwrite = Annotated[
    bool, tyro.conf.arg(help="Replace another result of that name; never an input.")
]
