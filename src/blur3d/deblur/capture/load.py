"""From a folder to a checked capture."""

import math
from collections.abc import Collection
from pathlib import Path
from typing import TypeVar

import numpy as np

from blur3d.deblur.capture.clips import Clip, ImageClip
from blur3d.deblur.capture.colmap import find_model, read_colmap
from blur3d.deblur.capture.discover import clips_in, images_in, is_video
from blur3d.deblur.capture.lab import (
    OWN_NAME,
    NoPoses,
    find_calibration,
    is_project,
    project_of,
    read_lab,
)
from blur3d.deblur.capture.llff import read_llff
from blur3d.deblur.capture.masks import paced_like
from blur3d.deblur.capture.names import same_name
from blur3d.deblur.capture.rig import PosedClip, Rig, coincident_cameras, listing
from blur3d.deblur.capture.timing import FrameSelection, select_frames
from blur3d.deblur.capture.transforms import find_transforms, read_transforms
from blur3d.deblur.capture.upright import reframed, upright
from blur3d.deblur.capture.views import Capture, View
from blur3d.errors import Blur3dError
from blur3d.io.calibration.poses import check_count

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
    rig: Path | str | None = None,
) -> Capture:
    """Recognises a capture's layout and checks it. No pixels are kept.

    Args:
        path: The capture's folder, or the pose file in it.
        frames: A part of the clips, as a slice or as "START:STOP[:STEP]".
        scale: Shrinks the images by this factor.
        fps: The rate of recording, for frame folders and for videos saved as slow motion.
        masks: A folder with each camera's object masks. Default: the capture's masks/.
        rig: A calibration file to use in place of the capture's own.
    """
    return build_capture(
        *read_rig(Path(path), Path(rig) if rig else None), frames, scale, fps, masks
    )


def build_capture(
    root: Path,
    rig: Rig,
    frames: slice | str | None = None,
    scale: float = 1.0,
    fps: float | None = None,
    masks: Path | None = None,
) -> Capture:
    if not 0 < scale <= 1:
        raise Blur3dError(f"--scale shrinks images, so it lies above 0 and up to 1, not {scale}")
    selections, rate = select_frames(rig, frames, fps)
    object_masks = _object_masks(rig, root, masks, selections)
    valid_masks = _by_camera(rig, {file.stem: file for file in images_in(root / "valid")})
    views = tuple(
        _view(posed, selection, scale, object_masks.get(posed.name), valid_masks.get(posed.name))
        for posed, selection in zip(rig.cameras, selections, strict=True)
    )
    if pairs := coincident_cameras({view.name: view.world_from_camera for view in views}):
        rig.notes.append(f"these have the same pose: {listing(list(map(' and '.join, pairs)))}")
    if rig.unregistered:
        rig.notes.append(f"left out for want of a pose: {listing(rig.unregistered)}")
    unregistered, notes, held_out = map(tuple, (rig.unregistered, rig.notes, rig.held_out))
    return Capture(
        root,
        rig.layout,
        views,
        rate,
        unregistered,
        notes,
        held_out,
        rig.unit,
        rig.scale_error,
        rig.up,
    )


def has_poses(folder: Path) -> bool:
    found = (folder / "poses_bounds.npy").exists() or find_transforms(folder) or find_model(folder)
    return bool(found) or is_project(folder)


def posed_files(folder: Path) -> list[Path]:
    """The frames and masks that the poses in `folder` name, wherever they lie."""
    cameras = _read_poses(folder, None, ())[1].cameras
    return [file for posed in cameras for file in (*posed.clip.files, *posed.valid_masks)]


def read_rig(
    path: Path, file: Path | None = None, without: Collection[Path] = ()
) -> tuple[Path, Rig]:
    """The capture's folder, and its cameras with lenses that fit their pictures as read."""
    root, rig = _read_poses(path, file, without)
    _check_cameras(rig)
    rig.cameras = [reframed(upright(posed), rig.notes) for posed in rig.cameras]
    return root, rig


def _read_poses(path: Path, file: Path | None, without: Collection[Path]) -> tuple[Path, Rig]:
    if not path.exists():
        raise Blur3dError(f"{path} does not exist; name the folder that holds the capture")
    if file and not file.is_file():
        raise Blur3dError(f"{file} is no file; name the rig's calibration")
    root = path if path.is_dir() else path.parent
    take = path if is_video(path) and path != root else None
    if not (file or take or path == root):
        file, root = path, project_of(path)
    if file:
        suffix = file.suffix.lower()
        if suffix in (".npy", ".json"):
            return root, read_llff(root, file) if suffix == ".npy" else read_transforms(
                root, [file]
            )
    elif not take and not ((own := root / OWN_NAME).is_file() and own.resolve() not in without):
        if (root / "poses_bounds.npy").exists():
            return root, read_llff(root, root / "poses_bounds.npy")
        if files := find_transforms(root):
            return root, read_transforms(root, files)
        if model := find_model(root):
            return root, read_colmap(root, model)
    if file := file or find_calibration(root, without):
        return root, read_lab(root, file, take)
    if take:
        raise Blur3dError(f"{path} is one file; name the folder with all the videos")
    raise NoPoses(
        f"{path} has no camera poses; add the rig's calibration, or find it with `blur3d calibrate`"
    )


def check_numbering(clip: Clip | None) -> None:
    if isinstance(clip, ImageClip) and clip.hole_after:
        raise Blur3dError(
            f"the frame after {clip.hole_after} is missing, which would put later ones at a "
            "wrong time; restore it, or export them again"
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
    """Matches names to the rig's cameras. An exact name wins over a like one."""
    names = [posed.name for posed in rig.cameras]
    owners = {name: same_name(name, names) for name in sorted(found, key=names.__contains__)}
    return {camera: found[name] for name, camera in owners.items() if camera}


def _object_masks(
    rig: Rig, root: Path, folder: Path | None, selections: list[FrameSelection]
) -> dict[str, Clip]:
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
    for posed, selection in zip(rig.cameras, selections, strict=True):
        needed = selection.numbers[-1] + 1
        if posed.name in clips and (count := len(clips[posed.name])) < needed:
            raise Blur3dError(
                f"{folder} has {count} masks of {posed.name}, which has {needed} frames; "
                "give every frame one"
            )
    rig.notes.append(f"object masks of {len(clips)} cameras come from {folder}")
    return clips


def _view(
    posed: PosedClip,
    selection: FrameSelection,
    scale: float,
    masks: Clip | None,
    valid: Path | None,
) -> View:
    check_numbering(posed.clip)
    check_numbering(masks)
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
    timing, (right, down) = posed.timing, posed.clip.downwards
    readout = timing.readout_s * selection.second
    return View(
        name=posed.name,
        world_from_camera=posed.world_from_camera,
        bounds=posed.bounds,
        lens=lens.resized(width, height),
        clip=posed.clip,
        frame_numbers=selection.numbers,
        instants=selection.instants,
        interval=selection.interval,
        readout=(readout * right / width, readout * down / height),
        exposure=timing.exposure_s and timing.exposure_s * selection.second,
        mask_clip=masks,
        valid_masks=posed.valid_masks + ((valid,) if valid else ()),
    )
