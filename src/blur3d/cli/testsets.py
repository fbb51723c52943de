"""`blur3d testsets`."""

from blur3d.cli._jobs import Running, run
from blur3d.cli._options import Flat, Input, Output
from blur3d.errors import Blur3dError
from blur3d.jobs.settings import Copying


def main(source: Input, output: Output, settings: Flat[Copying], running: Flat[Running]) -> int:
    """Write a fixed copy of a data set under a motion, or three at the levels L1 to L3.

    Args:
        source: The data set's folder.
        output: The folder that gets the source's layout, or L1, L2 and L3 each in that layout.
    """
    if source.is_file():
        raise Blur3dError(f"{source} is a file; give the data set's folder")
    return run(source, output, settings, running)
