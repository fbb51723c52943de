"""Neural 3D Video and LLFF: poses_bounds.npy, with one row for each clip in order."""

from itertools import pairwise
from pathlib import Path
from tokenize import TokenError

import numpy as np
from jaxtyping import Float

from blur3d.deblur.capture.clips import Clip
from blur3d.deblur.capture.discover import find_clips, find_photographs, may_be_photographs
from blur3d.deblur.capture.lens import Lens
from blur3d.deblur.capture.rig import PosedClip, Rig, listing
from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera
from blur3d.io.calibration.poses import check_count, rigid


def read_llff(root: Path, file: Path) -> Rig:
    rows = _read_rows(file)
    clips = find_clips(root)
    if len(clips) != len(rows) and may_be_photographs(clips):
        clips = find_photographs(root)
    if len(rows) != len(clips):
        raise Blur3dError(
            f"{file} has {len(rows)} poses but {root} has {len(clips)} videos or frame folders "
            f"({listing(list(clips)) or 'none'}); it needs one row for each, in order of name"
        )
    for earlier, later in pairwise(clips):
        if earlier > later:
            raise Blur3dError(
                f"{file} may list {earlier} before {later} (by number) or after it (by alphabet); "
                "rename the cameras cam00, cam01, … in the order of its rows"
            )
    cameras = [_posed(*named, row, file) for named, row in zip(clips.items(), rows, strict=True)]
    return Rig("Neural 3D Video", file, cameras)


def _read_rows(file: Path) -> Float[np.ndarray, "cameras columns"]:
    try:
        rows = np.atleast_2d(np.lib.format.open_memmap(file, "r"))
    except (ValueError, EOFError, TypeError, OverflowError, SyntaxError, TokenError):
        raise Blur3dError(f"{file} is not a NumPy array of numbers; export it again") from None
    if rows.ndim != 2 or rows.shape[1] not in (15, 17) or rows.dtype.kind not in "uif":
        raise Blur3dError(f"{file} has shape {rows.shape}; it needs 17 numbers for each camera")
    check_count(len(rows), file)
    return np.array(rows, float)


def _posed(name: str, clip: Clip, row: Float[np.ndarray, " columns"], file: Path) -> PosedClip:
    where = f"the pose of {name} in {file}"
    down, right, back, position, (height, width, focal) = row[:15].reshape(3, 5).T
    pose = rigid(np.column_stack([right, down, -back]), position, where)
    if not all(1 <= value < np.inf for value in (height, width, focal)):
        raise Blur3dError(f"{where} needs a height, width and focal length in pixels")
    width, height = round(width), round(height)
    near, far = row[15:].tolist() or (0, 0)
    bounds = (near, far) if 0 < near < far < np.inf else None
    return PosedClip(
        name, clip, Lens(Camera.centred(width, height, focal), width, height), pose, bounds
    )
