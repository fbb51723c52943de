"""The layout of a capture with a transforms.json: which of its frames belong to which clip."""

from collections import defaultdict
from pathlib import Path, PurePosixPath

import numpy as np

from blur3d.deblur.capture.clips import Clip, ImageClip, VideoClip
from blur3d.deblur.capture.discover import find_clips, find_photographs, is_video, numbered_clip
from blur3d.deblur.capture.lens import Lens
from blur3d.deblur.capture.listed import FileIndex
from blur3d.deblur.capture.names import CAMERA_NAME, clip_name
from blur3d.deblur.capture.rig import PosedClip, Rig, listing
from blur3d.deblur.capture.upright import stored_size
from blur3d.errors import Blur3dError
from blur3d.io.calibration.nerfstudio import NerfstudioFrame, read_frames
from blur3d.io.calibration.poses import check_count
from blur3d.io.video.folder import natural_key
from blur3d.text import read_json

_SPLITS = ("train", "val", "test")


def find_transforms(root: Path) -> list[Path]:
    """The one file, or else all of its splits."""
    if (root / "transforms.json").is_file():
        return [root / "transforms.json"]
    splits = (root / f"transforms_{split}.json" for split in _SPLITS)
    return [file for file in splits if file.is_file()]


def read_transforms(root: Path, files: list[Path]) -> Rig:
    """Entries of one pose are one camera. A lone entry may stand for a whole clip."""
    find = FileIndex(root)
    entries = {entry.listed: entry for file in files for entry in read_frames(file)}
    by_pose = defaultdict(list)
    for entry in sorted(entries.values(), key=lambda entry: natural_key(entry.listed)):
        by_pose[entry.world_from_camera.astype(np.float32).round(6).tobytes()].append(entry)
    groups = list(by_pose.values())
    rig = Rig("transforms.json", files[0], fps=groups[0][0].fps)
    times = sorted({entry.time for entry in entries.values() if entry.time is not None})
    if len(groups) > len(entries) / 2:
        _add_lone_entries(rig, root, find, [entry for group in groups for entry in group], times)
    else:
        _add_runs(rig, find, groups, times)
    _hold_out(rig, groups, _test_images(files[0]))
    return rig


def _hold_out(rig: Rig, groups: list[list[NerfstudioFrame]], tests: set[str]) -> None:
    """Holds out the cameras all of whose frames are test images."""
    by_pose = {
        entry.world_from_camera.tobytes(): share
        for group in groups
        for share in [np.mean([_plain(entry.listed) in tests for entry in group])]
        for entry in group
    }
    shares = {posed.name: by_pose[posed.world_from_camera.tobytes()] for posed in rig.cameras}
    if min(shares.values(), default=1) == 1:
        return
    rig.held_out = [name for name in shares if shares[name] == 1]
    if rig.held_out:
        rig.notes.append(f"held out, as the capture's own test views: {listing(rig.held_out)}")
    if mixed := [name for name in shares if 0 < shares[name] < 1]:
        rig.notes.append(f"{listing(mixed)} have both training and test frames; all are fitted")


def _test_images(file: Path) -> set[str]:
    """What the split files beside `file`, or nerfstudio's lists in it, keep out of training."""
    own, images = read_json(file), {}
    for split in _SPLITS:
        beside = file.with_name(f"transforms_{split}.json")
        try:
            frames = read_json(beside)["frames"] if beside.is_file() else []
            names = [frame.get("file_path", "") for frame in frames]
            images[split] = set(map(_plain, [*names, *own.get(f"{split}_filenames", ())]))
        except (KeyError, TypeError, AttributeError):
            raise Blur3dError(
                f"cannot tell the {split} images of {file}; list their names"
            ) from None
    return (images["val"] | images["test"]) - images["train"]


def _plain(listed: str) -> str:
    return PurePosixPath(listed.replace("\\", "/")).as_posix()


def _add_lone_entries(
    rig: Rig, root: Path, find: FileIndex, entries: list[NerfstudioFrame], times: list[float]
) -> None:
    if len(times) > 1:
        raise Blur3dError(
            f"{rig.source} has a new pose at each time, so its cameras move; blur3d needs two or "
            "more fixed cameras, whose frames repeat one pose each"
        )
    check_count(len(entries), rig.source)
    clips = find_clips(root, [entry.listed for entry in entries])
    owners = [clip_name(entry.listed, clips) for entry in entries]
    if len(set(filter(None, owners))) < sum(map(bool, owners)) or not any(owners):
        clips, owners = {}, [None] * len(entries)
    stems = [Path(entry.listed).stem for entry in entries]
    unique = len(set(stems)) == len(stems)
    missing = []
    for entry, owner, stem in zip(entries, owners, stems, strict=True):
        name = stem if unique else Path(entry.listed).with_suffix("").as_posix()
        file = find(entry.listed)
        if file and is_video(file):
            rig.cameras.append(_posed(name, VideoClip(file), [entry], find))
        elif owner:
            rig.cameras.append(_posed(owner, clips[owner], [entry], find))
        elif file and not clips:
            rig.cameras.append(_posed(name, ImageClip((file,)), [entry], find))
        else:
            missing.append(entry.listed)
    posed = {*stems, *owners, *(camera.clip.path.stem for camera in rig.cameras)}
    rig.unregistered = [name for name in clips or find_photographs(root) if name not in posed]
    _note_missing(rig, missing)


def _add_runs(
    rig: Rig, find: FileIndex, groups: list[list[NerfstudioFrame]], times: list[float]
) -> None:
    check_count(len(groups), rig.source)
    missing = []
    for name, group in zip(_names(groups), groups, strict=True):
        group.sort(key=lambda entry: entry.time or 0)
        found = [find(entry.listed) for entry in group]
        files = [file for file in found if file]
        missing += [entry.listed for entry, file in zip(group, found, strict=True) if not file]
        if not files:
            continue
        if None in found[: len(files)]:
            raise Blur3dError(
                f"{rig.source} lists {group[found.index(None)].listed}, which is missing from the "
                "middle or start of a clip; restore it"
            )
        clip = ImageClip(tuple(files)) if times else numbered_clip(files)
        rig.cameras.append(_posed(name, clip, group, find))
    _note_missing(rig, missing)
    if times:
        interval = _interval(rig, groups)
        rig.fps = rig.fps or _rate(rig, interval, times)


def _interval(rig: Rig, groups: list[list[NerfstudioFrame]]) -> float:
    """The time from frame to frame, which all cameras keep from one start."""
    clocks = [np.array([entry.time or 0 for entry in group]) for group in groups]
    interval = float(np.median(np.concatenate([np.diff(clock) for clock in clocks])))
    start = np.median([clock[0] for clock in clocks])
    for group, clock in zip(groups, clocks, strict=True):
        late = np.abs(clock - start - interval * np.arange(len(clock))) >= 0.6 * interval
        late[1:] = np.abs(np.diff(clock) - interval) >= 0.6 * interval
        if late.any():
            raise Blur3dError(
                f"{rig.source} has a gap in time at {group[late.argmax()].listed}; list every "
                "camera's frames at the same, evenly spaced times"
            )
    longest = max(clocks, key=len)
    return float(np.ptp(longest) / (len(longest) - 1))


def _rate(rig: Rig, interval: float, times: list[float]) -> float | None:
    """The frame rate, if the times are seconds: they may count frames, or run from 0 to 1."""
    if interval >= 1 or np.allclose([times[0], times[-1]], [0, 1]):
        return None
    rig.notes.append(
        f"times are taken as seconds, which gives {1 / interval:.4g} frames a second; --fps sets it"
    )
    return 1 / interval


def _names(groups: list[list[NerfstudioFrame]]) -> list[str]:
    """cam07 from the paths, else each run's folder, else its files' prefix, else a number."""
    paths = [[Path(entry.listed) for entry in group] for group in groups]
    schemes = (
        [(CAMERA_NAME.findall(str(files[0])) or [""])[-1] for files in paths],
        [files[0].parent.name for files in paths],
        [files[0].stem.rstrip("0123456789").rstrip("_-") for files in paths],
        [f"cam{index:02}" for index in range(len(groups))],
    )
    return next(names for names in schemes if all(names) and len(set(names)) == len(names))


def _posed(name: str, clip: Clip, entries: list[NerfstudioFrame], find: FileIndex) -> PosedClip:
    first = entries[0]
    masks = tuple(dict.fromkeys(filter(None, (_mask(entry, find) for entry in entries))))
    lens = Lens.of(first.calibration(*stored_size(clip)))
    return PosedClip(name, clip, lens, first.world_from_camera, first.bounds, masks)


def _mask(entry: NerfstudioFrame, find: FileIndex) -> Path | None:
    if not (listed := entry.settings.get("mask_path")):
        return None
    mask, image = find(str(listed)), find(entry.listed)
    if image and mask in (None, image):
        raise Blur3dError(f"{entry.source} lists the mask {listed}, which is missing; restore it")
    return mask


def _note_missing(rig: Rig, missing: list[str]) -> None:
    if missing:
        rig.notes.append(f"{len(missing)} listed images are missing: {listing(missing, 3)}")
