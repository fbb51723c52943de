"""`blur3d demo`."""

from pathlib import Path
from typing import Literal

import tyro

from blur3d.cli._options import Output, Overwrite


def main(
    which: tyro.conf.Positional[Literal["restore", "blur", "deblur", "both", "all"]] = "all",
    output: Output = Path("blur3d-demo"),
    overwrite: Overwrite = False,
) -> None:
    """Restore a drawn video, blur a real photograph, and deblur a small rig. Needs no download.

    Args:
        which: The demo to run. Both are blur and deblur.
        output: The folder to write into.
    """
    if which in ("restore", "all"):
        from blur3d.restore import demo as restore_demo

        picture = restore_demo.run(output / "restore", overwrite=overwrite)
        print(f"Video restored: {picture}", flush=True)
    if which in ("blur", "both", "all"):
        from blur3d.jobs import demo as blur_demo

        print(f"Blur added: {blur_demo.run(output / 'blur', overwrite=overwrite)}", flush=True)
    if which in ("deblur", "both", "all"):
        from blur3d.deblur import demo as deblur_demo

        print(f"Blur taken away: {deblur_demo.run(output / 'deblur', overwrite=overwrite)}")
