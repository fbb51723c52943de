"""COLMAP models, text or binary."""

import re
from collections import defaultdict
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import numpy as np

from blur3d.deblur.capture.clips import Clip, ImageClip
from blur3d.deblur.capture.discover import (
    clip_name,
    find_clips,
    find_file,
    find_photographs,
    natural_key,
)
from blur3d.deblur.capture.lens import Distortion, Lens
from blur3d.deblur.capture.rig import Posed, Rig, check_count, listing, rigid
from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera
from blur3d.io.files import read_text, write_text

if TYPE_CHECKING:
    import pycolmap

_MODEL_FOLDERS = ("sparse/0", "sparse", "colmap/sparse/0", "colmap/sparse", "colmap", ".")
_ENOUGH_POINTS = 20
_NUMBERS = re.compile(r"[-+.\deE\s]+")


def find_model(root: Path) -> Path | None:
    folders = (root / name for name in _MODEL_FOLDERS)
    files = (folder / f"cameras.{suffix}" for folder in folders for suffix in ("bin", "txt"))
    return next((file.parent for file in files if file.is_file()), None)


def read_colmap(root: Path, folder: Path) -> Rig:
    """A model of one image from each clip, of all their frames, or of a still scene."""
    model = _read_model(folder)
    images = [image for image in model.images.values() if image.has_pose]
    images.sort(key=lambda image: natural_key(image.name))
    rig = Rig("COLMAP", folder)
    clips = find_clips(root)
    registered = defaultdict(list)
    for image in images:
        registered[clip_name(image.name, clips)].append(image)
    strays = [image.name for image in registered.pop(None, [])]
    if not registered:
        check_count(len(images), folder)
        _refuse_unmatched_videos(clips, strays, folder)
        clips, strays = find_photographs(root), []
        for image in images:
            name = str(PurePosixPath(image.name.replace("\\", "/")).with_suffix(""))
            if file := find_file(root, image.name):
                clips[name] = ImageClip((file,))
            if name in clips:
                registered[name].append(image)
            else:
                strays.append(image.name)
    if strays:
        rig.notes.append(f"{len(strays)} posed images have no file or clip: {listing(strays)}")
    for name, clip in clips.items():
        if name in registered:
            rig.cameras.append(_posed(name, clip, registered[name], model, folder))
        else:
            rig.unregistered.append(name)
    return rig


def _refuse_unmatched_videos(clips: dict[str, Clip], names: list[str], folder: Path) -> None:
    """Several clips are a video capture, which must not pass for the stills that posed it."""
    if len(clips) > 1 and names:
        raise Blur3dError(
            f"{folder} poses {listing(names, 3)}, but the clips are {listing(list(clips), 3)}; "
            "name each clip after its image"
        )


def _read_model(folder: Path) -> "pycolmap.Reconstruction":
    import pycolmap

    try:
        if (folder / "cameras.bin").exists():
            return pycolmap.Reconstruction(folder)
        with TemporaryDirectory() as tidy:
            _copy_text_model(folder, Path(tidy))
            return pycolmap.Reconstruction(tidy)
    except Blur3dError:
        raise
    except (ValueError, RuntimeError, IndexError, MemoryError) as error:
        cause = str(error).partition("] ")[2] or str(error)
        raise Blur3dError(
            f"{folder} is not a whole COLMAP model ({cause.strip()}); export its cameras, images "
            "and points3D again"
        ) from None


def _copy_text_model(folder: Path, tidy: Path) -> None:
    """Restores the empty line under an image that has no points, which editors trim.

    Without it COLMAP's reader skips cameras and says nothing.
    """
    (tidy / "points3D.txt").touch()
    for name in ("cameras.txt", "points3D.txt", "rigs.txt", "frames.txt"):
        if (folder / name).exists():
            write_text(tidy / name, read_text(folder / name))
    lines: list[str] = []
    for line in map(str.strip, read_text(folder / "images.txt").splitlines()):
        if not line or line.startswith("#"):
            continue
        if lines and _NUMBERS.fullmatch(line):
            lines[-1] = line
        else:
            lines += [line, ""]
    write_text(tidy / "images.txt", "\n".join(lines) + "\n")


def _posed(
    name: str,
    clip: Clip,
    images: list["pycolmap.Image"],
    model: "pycolmap.Reconstruction",
    folder: Path,
) -> Posed:
    """Of several posed frames of one camera, the one nearest to their middle stands for all."""
    centres = np.array([image.projection_center() for image in images])
    image = images[np.linalg.norm(centres - np.median(centres, axis=0), axis=1).argmin()]
    camera_from_world = image.cam_from_world().matrix()
    rotation, shift = camera_from_world[:, :3], camera_from_world[:, 3]
    pose = rigid(rotation.T, -rotation.T @ shift, f"the pose of {image.name} in {folder}")
    seen = [model.points3D[point.point3D_id].xyz for point in image.get_observation_points2D()]
    depths = np.reshape(seen, (-1, 3)) @ rotation[2] + shift[2]
    return Posed(name, clip, _lens(model.cameras[image.camera_id]), pose, _bounds(depths))


def _bounds(depths: np.ndarray) -> tuple[float, float] | None:
    """Sparse points miss plain surfaces and what moves, so their range is widened."""
    depths = depths[depths > 0]
    if len(depths) < _ENOUGH_POINTS:
        return None
    near, far = np.percentile(depths, [1, 99]).tolist()
    return 0.6 * near, 1.4 * far


def _lens(camera: "pycolmap.Camera") -> Lens:
    model = camera.model.name
    coefficients = tuple(float(camera.params[index]) for index in camera.extra_params_idxs())
    pinhole = Camera(
        camera.focal_length_x,
        camera.focal_length_y,
        camera.principal_point_x - 0.5,
        camera.principal_point_y - 0.5,
    )
    bends = any(coefficients) or "FISHEYE" in model
    return Lens(
        pinhole, camera.width, camera.height, Distortion(model, coefficients) if bends else None
    )
