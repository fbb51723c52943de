"""`blur3d render`."""

from blur3d.cli._options import Flat, Input, Output, Overwrite
from blur3d.deblur.outputs.options import RenderOptions


def main(
    scene: Input, output: Output, options: Flat[RenderOptions], overwrite: Overwrite = False
) -> None:
    """Render a fitted scene sharp, from one of its cameras or on a fly-through.

    Args:
        scene: The folder that `blur3d fit` wrote.
        output: FILE.mp4, one FILE.png, or a folder for 000.png, 001.png, ….
    """
    from blur3d.deblur.outputs.clip import render
    from blur3d.deblur.scene.scene import Scene

    count = render(Scene.load(scene), output, options, overwrite=overwrite, show=True)
    print(f"{output} has {count} picture{'s' * (count > 1)}.")
