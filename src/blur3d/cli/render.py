"""`blur3d render`."""

from blur3d.cli._options import Flat, Input, Output
from blur3d.deblur.outputs.options import RenderOptions


def main(scene: Input, output: Output, options: Flat[RenderOptions]) -> None:
    """Render a fitted scene sharp, from one of its cameras or on a fly-through.

    Args:
        scene: The folder that `blur3d fit` wrote.
        output: FILE.mp4, one FILE.png, or a folder for 000.png, 001.png, ….
    """
    from blur3d.deblur.outputs.clip import render
    from blur3d.deblur.scene import Scene

    count = render(Scene.load(scene), output, options, show=True)
    print(f"Wrote {count} picture{'s' * (count > 1)} to {output}.")
