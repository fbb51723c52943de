"""From a folder to a checked capture."""

import math
from pathlib import Path
from typing import TypeVar

import numpy as np

from blur3d.deblur.capture.clips import Clip, ImageClip
from blur3d.deblur.capture.colmap import find_model, read_colmap
from blur3d.deblur.capture.discover import clips_in, images_in
from blur3d.deblur.capture.llff import read_llff
from blur3d.deblur.capture.masks import paced_like
from blur3d.deblur.capture.names import same_name
from blur3d.deblur.capture.rig import Posed, Rig, check_count, listing
from blur3d.deblur.capture.timing import frame_rate, select_frames
from blur3d.deblur.capture.transforms import find_transforms, read_transforms
from blur3d.deblur.capture.upright import upright
from blur3d.deblur.capture.views import Capture, View
from blur3d.errors import Blur3dError

MAX_PIXELS = 40_000_000
MIN_SIDE_PX = 16

Item = TypeVar("Item")


def load_capture(
    path: Path | str,
    frames: slice | str | None = None,
    scale: float = 1.0,
    *,
    fps: float | None = None,
    masks: Path | None = None,
) -> Capture:
    """Recognises a capture's layout and checks it. No pixels are kept.

    Args:
        path: The capture's folder, or the pose file in it.
        frames: A part of the clips, as a slice or as "START:STOP[:STEP]".
        scale: Shrinks the images by this factor.
        fps: The rate of recording, for frame folders and for videos saved as slow motion.
        masks: A folder with each camera's object masks. Default: the capture's masks/.
    """
    if not 0 < scale <= 1:
        raise Blur3dError(f"--scale shrinks images, so it lies above 0 and up to 1, not {scale}")
    root, rig = _read_rig(Path(path))
    _check_cameras(rig)
    rig.cameras = list(map(upright, rig.cameras))
    selected = select_frames(rig, frames)
    rate = frame_rate(rig, fps) / selected.step
    object_masks = _object_masks(rig, root, masks, selected)
    valid_masks = _by_camera(rig, {file.stem: file for file in images_in(root / "valid")})
    views = tuple(
        _view(posed, selected, scale, object_masks.get(posed.name), valid_masks.get(posed.name))
        for posed in rig.cameras
    )
    if rig.unregistered:
        rig.notes.append(f"left out for want of a pose: {listing(rig.unregistered)}")
    unregistered, notes, held_out = map(tuple, (rig.unregistered, rig.notes, rig.held_out))
    return Capture(root, rig.layout, views, rate, unregistered, notes, held_out=held_out)


def has_poses(folder: Path) -> bool:
    found = (folder / "poses_bounds.npy").exists() or find_transforms(folder) or find_model(folder)
    return bool(found)


def posed_files(folder: Path) -> list[Path]:
    """The frames and masks that the poses in `folder` name, wherever they lie."""
    cameras = _read_rig(folder)[1].cameras
    return [file for posed in cameras for file in (*posed.clip.files, *posed.valid_masks)]


def _read_rig(path: Path) -> tuple[Path, Rig]:
    if not path.exists():
        raise Blur3dError(f"{path} does not exist; name the folder that holds the capture")
    if path.suffix.lower() == ".npy":
        return path.parent, read_llff(path.parent, path)
    if path.suffix.lower() == ".json":
        return path.parent, read_transforms(path.parent, [path])
    if not path.is_dir():
        raise Blur3dError(
            f"{path} is one file; name the folder with all the videos and their poses"
        )
    if (path / "poses_bounds.npy").exists():
        return path, read_llff(path, path / "poses_bounds.npy")
    if files := find_transforms(path):
        return path, read_transforms(path, files)
    if model := find_model(path):
        return path, read_colmap(path, model)
    raise Blur3dError(
        f"{path} has no camera poses; add poses_bounds.npy, transforms.json or a COLMAP model "
        "in sparse/0"
    )


def _check_cameras(rig: Rig) -> None:
    check_count(len(rig.cameras), rig.source)
    if len(rig.cameras) < 2:
        found = "one camera only" if rig.cameras else "no camera whose images are there"
        raise Blur3dError(f"{rig.source} has {found}; depth needs two or more, filming together")
    positions = np.array([posed.world_from_camera[:3, 3] for posed in rig.cameras])
    if np.ptp(positions, axis=0).max() <= 1e-12 * np.abs(positions).max():
        raise Blur3dError(f"{rig.source} puts all cameras in one place; calibrate them again")


def _by_camera(rig: Rig, found: dict[str, Item]) -> dict[str, Item]:
    """A name that is exactly one camera's is no other's."""
    names = [posed.name for posed in rig.cameras]
    owners = {name: same_name(name, names) for name in sorted(found, key=names.__contains__)}
    return {camera: found[name] for name, camera in owners.items() if camera}


def _object_masks(rig: Rig, root: Path, folder: Path | None, selected: range) -> dict[str, Clip]:
    if folder is None:
        folder = root / "masks"
        listed = any(posed.valid_masks for posed in rig.cameras)
        if listed or not folder.is_dir() or len(rig.cameras[0].clip) == 1:
            return {}
    clips = _by_camera(rig, clips_in(folder, [posed.name for posed in rig.cameras]))
    if not clips:
        name = rig.cameras[0].name
        raise Blur3dError(
            f"{folder} has no camera's object masks; put them in {name}/ or {name}.mp4 there"
        )
    clips = {p.name: paced_like(clips[p.name], p.clip) for p in rig.cameras if p.name in clips}
    for name, clip in clips.items():
        if len(clip) <= selected[-1]:
            raise Blur3dError(
                f"{folder} has {len(clip)} masks of {name}, which has {selected[-1] + 1} frames; "
                "give every frame one"
            )
    rig.notes.append(f"object masks of {len(clips)} cameras come from {folder}")
    return clips


def _view(
    posed: Posed, frames: range, scale: float, masks: Clip | None, valid: Path | None
) -> View:
    for clip in (posed.clip, masks):
        if isinstance(clip, ImageClip) and clip.hole_after:
            raise Blur3dError(
                f"the frame after {clip.hole_after} is missing, which would put later ones at a "
                "wrong time; restore it, or export them again"
            )
    lens = posed.lens.fitted(*posed.clip.size, posed.clip.path)
    lens.check(posed.clip.path)
    if masks is not None:
        lens.fitted(*masks.size, masks.path)
    width, height = round(lens.width * scale), round(lens.height * scale)
    if min(width, height) < MIN_SIDE_PX:
        raise Blur3dError(
            f"{posed.clip.path} would be {width}×{height}; use a --scale or images that leave "
            f"{MIN_SIDE_PX} pixels a side"
        )
    if width * height > MAX_PIXELS:
        enough = math.floor(100 * math.sqrt(MAX_PIXELS / (lens.width * lens.height))) / 100
        raise Blur3dError(
            f"{posed.clip.path} has over {MAX_PIXELS // 10**6} megapixels a frame; "
            f"pass --scale {enough} or less"
        )
    return View(
        name=posed.name,
        world_from_camera=posed.world_from_camera,
        bounds=posed.bounds,
        lens=lens.resized(width, height),
        clip=posed.clip,
        frame_numbers=frames,
        mask_clip=masks,
        valid_masks=posed.valid_masks + ((valid,) if valid else ()),
    )
