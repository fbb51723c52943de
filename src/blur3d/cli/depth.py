"""`blur3d depth`."""

from blur3d.cli._jobs import Running, run
from blur3d.cli._options import Flat, Input, Output
from blur3d.jobs.settings import DepthModel


def main(source: Input, output: Output, settings: Flat[DepthModel], running: Flat[Running]) -> int:
    """Estimate depth once, for `blur3d blur --depth` and for training.

    Args:
        source: An image, or a folder of them.
        output: An .npy file of metres, or a folder that gets a.jpg.npy for each a.jpg.
    """
    return run(source, output, settings, running)
