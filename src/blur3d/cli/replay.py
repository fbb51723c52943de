"""`blur3d replay`."""

from blur3d.cli._options import Input, Output, Overwrite


def main(
    manifest: Input, output: Output, only: tuple[str, ...] = (), overwrite: Overwrite = False
) -> int:
    """Make the outputs that a manifest records again, and check them byte for byte.

    Args:
        manifest: A manifest, or the folder that holds one.
        output: The folder to write into.
        only: The inputs to do, by relative path or pattern; by default all.
    """
    from blur3d.jobs.replay import replay
    from blur3d.pool import open_pool

    with open_pool() as pool:
        report = replay(manifest, output, pool, only, overwrite)
    print(f"{report.done} reproduced exactly, {report.failed} not")
    return int(report.failed > 0)
