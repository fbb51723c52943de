"""`blur3d testsets`."""

from blur3d.cli._jobs import Running, run
from blur3d.cli._options import Flat, Input, Output
from blur3d.errors import Blur3dError
from blur3d.jobs.settings import Copying


def main(source: Input, output: Output, settings: Flat[Copying], running: Flat[Running]) -> int:
    """Write fixed L1, L2 and L3 copies of a data set, with its labels untouched.

    Args:
        source: The data set's folder.
        output: The folder that gets L1, L2 and L3, each in the source's layout.
    """
    if source.is_file():
        raise Blur3dError(f"{source} is a file; give the data set's folder")
    return run(source, output, settings, running)
