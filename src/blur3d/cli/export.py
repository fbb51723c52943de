"""`blur3d export`."""

from blur3d.cli._options import Input, Output, Overwrite
from blur3d.errors import Blur3dError


def main(
    scene: Input,
    output: Output,
    points: bool = False,
    splats: bool = False,
    frame: int | None = None,
    unit: str | None = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a scene's moving objects as coloured, animated meshes, for Blender and other viewers.

    Args:
        scene: The folder that `blur3d fit` wrote.
        output: FILE.glb or FILE.gltf for the animation with the cameras; FILE.ply for one frame;
            or a folder, which gets a PLY for each object and frame.
        points: Write point clouds instead of meshes.
        splats: Write FILE.ply as Gaussian splats instead, background included.
        frame: The frame that FILE.ply shows. Default: the middle one.
        unit: The unit of the capture's poses, if it names none: m, mm, or so many metres.
    """
    from blur3d.deblur.outputs.export import export_objects, export_splats
    from blur3d.deblur.scene.scene import Scene
    from blur3d.deblur.scene.units import in_unit

    fitted = in_unit(Scene.load(scene), unit)
    if splats and points:
        raise Blur3dError("--splats and --points are two kinds of file; choose one")
    if splats:
        count = export_splats(fitted, output, frame=frame, overwrite=overwrite)
        print(f"Wrote {count:,} splats to {output}.")
        return
    written = export_objects(
        fitted, output, points=points, frame=frame, overwrite=overwrite, show=True
    )
    names = ", ".join(f"object{number}" for number in written)
    print(f"Wrote {names} ({len(written)} of the scene's {len(fitted.objects)}) to {output}.")
