"""The layout of a capture that COLMAP has posed: which images belong to which clip."""

from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from blur3d.deblur.capture.clips import Clip, ImageClip
from blur3d.deblur.capture.discover import find_clips, find_photographs, may_be_photographs
from blur3d.deblur.capture.lens import Lens
from blur3d.deblur.capture.listed import FileIndex
from blur3d.deblur.capture.names import clip_name
from blur3d.deblur.capture.rig import PosedClip, Rig, listing
from blur3d.errors import Blur3dError
from blur3d.io.calibration.colmap import read_cameras, read_images, read_points
from blur3d.io.calibration.poses import check_count
from blur3d.io.video.folder import natural_key

_MODEL_FOLDERS = ("sparse/0", "sparse", "colmap/sparse/0", "colmap/sparse", "colmap", ".")
_ENOUGH_POINTS = 20
_STILL_RAD = 0.02
"""How far the frames of a fixed camera may scatter: in angle, and in place as a share of the
scene's size."""


class _Registered(NamedTuple):
    name: str
    lens: Lens
    world_from_camera: np.ndarray
    points: np.ndarray
    """The ids of those that it sees."""

    @property
    def centre(self) -> np.ndarray:
        return self.world_from_camera[:3, 3]


def find_model(root: Path) -> Path | None:
    folders = (root / name for name in _MODEL_FOLDERS)
    files = (folder / f"cameras.{suffix}" for folder in folders for suffix in ("bin", "txt"))
    return next((file.parent for file in files if file.is_file()), None)


def read_colmap(root: Path, folder: Path) -> Rig:
    """Reads a model of one image from each clip, of all their frames, or of a still scene."""
    suffix = ".bin" if (folder / "cameras.bin").exists() else ".txt"
    images, points = _registered(folder, suffix), read_points(folder / f"points3D{suffix}")
    rig = Rig("COLMAP", folder)
    clips = find_clips(root, [image.name for image in images])
    registered = defaultdict(list)
    for image in images:
        registered[clip_name(image.name, clips)].append(image)
    strays = [image.name for image in registered.pop(None, [])]
    moving = _moving(registered, points)
    if moving and not may_be_photographs(clips):
        raise Blur3dError(
            f"{folder} gives the frames of {listing(moving, 3)} different poses, so the camera "
            "moves; blur3d needs fixed cameras, or a still scene's photographs in one folder"
        )
    if moving or not registered:
        check_count(len(images), folder)
        if not may_be_photographs(clips):
            _refuse_unmatched_videos(clips, strays, folder)
        clips, find, strays = find_photographs(root), FileIndex(root), []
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
            rig.cameras.append(_posed(name, clip, registered[name], points))
        else:
            rig.unregistered.append(name)
    return rig


def _registered(folder: Path, suffix: str) -> list[_Registered]:
    cameras, images = read_cameras(folder / f"cameras{suffix}"), []
    for image in read_images(folder / f"images{suffix}"):
        if image.camera not in cameras:
            raise Blur3dError(
                f"{folder} lacks camera {image.camera}, which took {image.name}; export it again"
            )
        lens = Lens.of(cameras[image.camera])
        images.append(_Registered(image.name, lens, image.world_from_camera(folder), image.points))
    return sorted(images, key=lambda image: natural_key(image.name))


def _refuse_unmatched_videos(clips: dict[str, Clip], names: list[str], folder: Path) -> None:
    """Refuses clips that match no posed image, lest they pass for the stills that posed them."""
    if len(clips) > 1 and names:
        raise Blur3dError(
            f"{folder} poses {listing(names, 3)}, but the clips are {listing(list(clips), 3)}; "
            "name each clip after its image"
        )


def _moving(registered: dict[Any, list[_Registered]], points: dict[int, tuple]) -> list[str]:
    """The clips whose frames stand in different poses. A tenth of them may be misregistered."""
    several = {name: images for name, images in registered.items() if len(images) > 1}
    if not several:
        return []
    middles = {name: _middle(images) for name, images in registered.items()}
    places = [image.centre for image in middles.values()]
    if points:
        places.append(np.median([*points.values()], axis=0))
    size = np.linalg.norm(np.ptp(places, axis=0))

    def moves(images: list[_Registered], middle: _Registered) -> bool:
        turns = Rotation.from_matrix([i.world_from_camera[:3, :3] for i in (middle, *images)])
        shifts = [image.centre - middle.centre for image in images]
        astray = (turns[1:] * turns[0].inv()).magnitude() > _STILL_RAD
        astray |= np.linalg.norm(shifts, axis=1) > _STILL_RAD * size
        return astray.sum() > max(len(images) // 10, len(images) > 2)

    return [name for name, images in several.items() if moves(images, middles[name])]


def _middle(images: list[_Registered]) -> _Registered:
    centres = np.array([image.centre for image in images])
    return images[np.linalg.norm(centres - np.median(centres, axis=0), axis=1).argmin()]


def _posed(name: str, clip: Clip, images: list[_Registered], points: dict[int, tuple]) -> PosedClip:
    """Of several posed frames of one camera, the one nearest to their middle stands for all."""
    image = _middle(images)
    seen = [points[number] for number in image.points.tolist() if number in points]
    depths = (np.reshape(seen, (-1, 3)) - image.centre) @ image.world_from_camera[:3, 2]
    return PosedClip(name, clip, image.lens, image.world_from_camera, _bounds(depths))


def _bounds(depths: np.ndarray) -> tuple[float, float] | None:
    """Near and far: the depths' range, widened, since sparse points miss plain surfaces."""
    depths = depths[depths > 0]
    if len(depths) < _ENOUGH_POINTS:
        return None
    near, far = np.percentile(depths, [1, 99]).tolist()
    return 0.6 * near, 1.4 * far
