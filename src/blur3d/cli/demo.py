"""`blur3d demo`."""

from pathlib import Path
from typing import Literal

import tyro

from blur3d.cli._options import Output


def main(
    which: tyro.conf.Positional[Literal["blur", "deblur", "both"]] = "both",
    output: Output = Path("blur3d-demo"),
) -> None:
    """Blur a real photograph, and deblur a small rendered capture. Needs no download.

    Args:
        which: The demo to run.
        output: The folder to write into.
    """
    if which != "deblur":
        from blur3d.jobs import demo as blur_demo

        print(f"Blur added: {blur_demo.run(output / 'blur')}", flush=True)
    if which != "blur":
        from blur3d.deblur import demo as deblur_demo

        print(f"Blur taken away: {deblur_demo.run(output / 'deblur')}")
