"""Which files an export writes."""

from pathlib import Path

import numpy as np
import trimesh
from trimesh.exchange.ply import export_ply

from blur3d.deblur.outputs.export.gltf import write_gltf
from blur3d.deblur.outputs.export.splats import write_splats
from blur3d.deblur.outputs.export.surface import Surface, surface_of
from blur3d.deblur.outputs.guard import guard_scene
from blur3d.deblur.scene.scene import Scene
from blur3d.errors import Blur3dError
from blur3d.io.files import write_bytes
from blur3d.io.images import to_uint8
from blur3d.io.outputs import Folder
from blur3d.progress import progress

_FORMATS = (".glb", ".gltf", ".ply")
_OTHER_FORMATS = (".abc", ".blend", ".fbx", ".obj", ".stl", ".usd", ".usda", ".usdc", ".usdz")


def export_objects(
    scene: Scene,
    output: Path | str,
    *,
    points: bool = False,
    frame: int | None = None,
    overwrite: bool = False,
    show: bool = False,
) -> list[int]:
    """Writes the moving objects, in the capture's own frame and units, and returns their numbers.

    Args:
        scene: A fitted scene.
        output: FILE.glb or FILE.gltf for the animation, where millimetres become metres; FILE.ply
            for all objects in one frame; or a folder, which gets objectK/NNN.ply for each object
            and frame.
        points: Point clouds instead of meshes.
        frame: The frame of FILE.ply. Default: the middle one.
        overwrite: Whether another export may be replaced.
        show: Shows progress.
    """
    output = Path(output)
    suffix = output.suffix.lower()
    if suffix in _OTHER_FORMATS or (output.is_file() and suffix not in _FORMATS):
        raise Blur3dError(f"cannot write {output}; name a .glb, .gltf or .ply file, or a folder")
    if frame is not None and suffix != ".ply":
        raise Blur3dError(f"{output} gets every frame; leave --frame out, or name a .ply file")
    scene = scene.in_metres() if suffix in (".glb", ".gltf") else scene
    views = [scene.cameras[name] for name in scene.training_cameras]
    found = (surface_of(body, views, points=points) for body in scene.objects)
    surfaces = {number: surface for number, surface in enumerate(found) if surface}
    if not surfaces:
        raise Blur3dError("the scene has no solid moving object to export; `render` draws the rest")
    if suffix == ".ply":
        frame = scene.frames[len(scene.frames) // 2] if frame is None else frame
        surfaces = {
            k: surface for k, surface in surfaces.items() if frame in scene.objects[k].frames
        }
        if not surfaces:
            spans = ", ".join(f"{body.frames[0]} to {body.frames[-1]}" for body in scene.objects)
            raise Blur3dError(f"no object is in frame {frame}; choose a --frame from {spans}")
    target = output if suffix in _FORMATS else Folder(output, r"object\d+/\d{3,}\.ply")
    with guard_scene(target, scene=scene, overwrite=overwrite) as writing:
        if frame is not None:
            _write_ply(writing.drafts[0], scene, surfaces, frame)
        elif suffix in _FORMATS:
            write_gltf(writing.drafts[0], scene, surfaces)
        else:
            _write_frames(writing.drafts[0], scene, surfaces, show)
    return list(surfaces)


def export_splats(
    scene: Scene, output: Path | str, *, frame: int | None = None, overwrite: bool = False
) -> int:
    """Writes one frame, by default the middle one, as Gaussian splats. Returns their number.

    It holds all that moves, and as much of the background as the static field does.
    """
    output, frames = Path(output), scene.frames
    if output.suffix.lower() != ".ply":
        raise Blur3dError(f"cannot write splats to {output}; name a .ply file")
    if (frame := frames[len(frames) // 2] if frame is None else frame) not in frames:
        raise Blur3dError(
            f"the scene has no frame {frame}; choose from {frames[0]} to {frames[-1]}"
        )
    with guard_scene(output, scene=scene, overwrite=overwrite) as writing:
        return write_splats(writing.drafts[0], scene, scene.times[frames.index(frame)])


def _write_frames(folder: Path, scene: Scene, surfaces: dict[int, Surface], show: bool) -> None:
    jobs = [(number, frame) for number in surfaces for frame in scene.objects[number].frames]
    digits = max(3, len(str(scene.frames[-1])))
    with progress("Writing", len(jobs), show=show) as advance:
        for number, frame in jobs:
            path = folder / f"object{number}" / f"{frame:0{digits}}.ply"
            _write_ply(path, scene, {number: surfaces[number]}, frame)
            advance()


def _write_ply(path: Path, scene: Scene, surfaces: dict[int, Surface], frame: int) -> None:
    time = scene.times[scene.frames.index(frame)]
    placed = [surface.placed(scene.objects[k], time) for k, surface in surfaces.items()]
    starts = np.cumsum([0, *map(len, placed)])
    triangles = [
        surface.triangles + start
        for surface, start in zip(surfaces.values(), starts, strict=False)
        if surface.triangles is not None
    ]
    vertices = np.vstack(placed)
    colours = to_uint8(np.vstack([surface.colours for surface in surfaces.values()]))
    shape = (
        trimesh.Trimesh(vertices, np.vstack(triangles), vertex_colors=colours, process=False)
        if triangles
        else trimesh.PointCloud(vertices, colours)
    )
    write_bytes(path, export_ply(shape))
