"""COLMAP models, text or binary."""

from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.spatial.transform import Rotation

from blur3d.deblur.capture.clips import Clip, ImageClip
from blur3d.deblur.capture.colmap_files import read_model
from blur3d.deblur.capture.discover import find_clips, find_photographs, may_be_photographs
from blur3d.deblur.capture.lens import Distortion, Lens
from blur3d.deblur.capture.listed import Finder
from blur3d.deblur.capture.names import clip_name
from blur3d.deblur.capture.rig import Posed, Rig, check_count, listing, rigid
from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera
from blur3d.io.video.folder import natural_key

if TYPE_CHECKING:
    import pycolmap

_MODEL_FOLDERS = ("sparse/0", "sparse", "colmap/sparse/0", "colmap/sparse", "colmap", ".")
_ENOUGH_POINTS = 20
_STILL_RAD = 0.02
"""How far the frames of a fixed camera may scatter: in angle, and in place as a share of the
scene's size."""


def find_model(root: Path) -> Path | None:
    folders = (root / name for name in _MODEL_FOLDERS)
    files = (folder / f"cameras.{suffix}" for folder in folders for suffix in ("bin", "txt"))
    return next((file.parent for file in files if file.is_file()), None)


def read_colmap(root: Path, folder: Path) -> Rig:
    """A model of one image from each clip, of all their frames, or of a still scene."""
    model = read_model(folder)
    images = [image for image in model.images.values() if image.has_pose]
    images.sort(key=lambda image: natural_key(image.name))
    rig = Rig("COLMAP", folder)
    clips = find_clips(root, [image.name for image in images])
    registered = defaultdict(list)
    for image in images:
        registered[clip_name(image.name, clips)].append(image)
    strays = [image.name for image in registered.pop(None, [])]
    moving = _moving(registered, model)
    if moving and not may_be_photographs(clips):
        raise Blur3dError(
            f"{folder} gives the frames of {listing(moving, 3)} different poses, so the camera "
            "moves; blur3d needs fixed cameras, or a still scene's photographs in one folder"
        )
    if moving or not registered:
        check_count(len(images), folder)
        if not may_be_photographs(clips):
            _refuse_unmatched_videos(clips, strays, folder)
        clips, find, strays = find_photographs(root), Finder(root), []
        registered.clear()
        for image in images:
            name = str(PurePosixPath(image.name.replace("\\", "/")).with_suffix(""))
            if file := find(image.name):
                name = file.stem if clips.get(file.stem) == ImageClip((file,)) else name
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


def _moving(
    registered: dict[Any, list["pycolmap.Image"]], model: "pycolmap.Reconstruction"
) -> list[str]:
    """The clips whose frames stand in different poses. A tenth of them may be misregistered."""
    several = {name: images for name, images in registered.items() if len(images) > 1}
    if not several:
        return []
    middles = {name: _middle(images) for name, images in registered.items()}
    places = [image.projection_center() for image in middles.values()]
    if points := [point.xyz for point in model.points3D.values()]:
        places.append(np.median(points, axis=0))
    size = np.linalg.norm(np.ptp(places, axis=0))

    def moves(images: list["pycolmap.Image"], middle: "pycolmap.Image") -> bool:
        turns = Rotation.from_quat([i.cam_from_world().rotation.quat for i in (middle, *images)])
        shifts = [image.projection_center() - middle.projection_center() for image in images]
        astray = (turns[1:] * turns[0].inv()).magnitude() > _STILL_RAD
        astray |= np.linalg.norm(shifts, axis=1) > _STILL_RAD * size
        return astray.sum() > max(len(images) // 10, len(images) > 2)

    return [name for name, images in several.items() if moves(images, middles[name])]


def _middle(images: list["pycolmap.Image"]) -> "pycolmap.Image":
    centres = np.array([image.projection_center() for image in images])
    return images[np.linalg.norm(centres - np.median(centres, axis=0), axis=1).argmin()]


def _posed(
    name: str,
    clip: Clip,
    images: list["pycolmap.Image"],
    model: "pycolmap.Reconstruction",
    folder: Path,
) -> Posed:
    """Of several posed frames of one camera, the one nearest to their middle stands for all."""
    image = _middle(images)
    camera_from_world = image.cam_from_world().matrix()
    rotation, shift = camera_from_world[:, :3], camera_from_world[:, 3]
    pose = rigid(rotation.T, -rotation.T @ shift, f"the pose of {image.name} in {folder}")
    numbers = (point.point3D_id for point in image.get_observation_points2D())
    seen = [model.points3D[number].xyz for number in numbers if number in model.points3D]
    depths = np.reshape(seen, (-1, 3)) @ rotation[2] + shift[2]
    return Posed(name, clip, _lens(model.cameras[image.camera_id], folder), pose, _bounds(depths))


def _bounds(depths: np.ndarray) -> tuple[float, float] | None:
    """Sparse points miss plain surfaces and what moves, so their range is widened."""
    depths = depths[depths > 0]
    if len(depths) < _ENOUGH_POINTS:
        return None
    near, far = np.percentile(depths, [1, 99]).tolist()
    return 0.6 * near, 1.4 * far


def _lens(camera: "pycolmap.Camera", folder: Path) -> Lens:
    model, focals = camera.model.name, [camera.params[i] for i in camera.focal_length_idxs()]
    if not focals:  # Asked for one, COLMAP would crash.
        raise Blur3dError(
            f"{folder} has a camera of the model {model}; convert its images to perspective or "
            "fisheye ones"
        )
    if not (np.isfinite(camera.params).all() and min(*focals, camera.width, camera.height) > 0):
        raise Blur3dError(f"{folder} has a camera whose size or focal length is not above 0")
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
