"""Which clip belongs to which camera of a lab's calibration."""

import re
from collections import defaultdict
from pathlib import Path

from blur3d.deblur.capture.clips import Clip
from blur3d.deblur.capture.names import casefold, last_number_key, same_name
from blur3d.deblur.capture.rig import listing
from blur3d.errors import Blur3dError
from blur3d.io.calibration.labs import LabCamera, LabFile

_PLACE_IN_RIG = re.compile(r"(?:miqus|oqus|arqus)_\d+(?=_\d)|\.idx-\d+")
"""Qualisys and FreeMoCap put a second number into a video's name, beside the camera's own."""


def pair(
    stated: LabFile, clips: dict[str, Clip], file: Path, take: Path | None, notes: list[str]
) -> tuple[dict[str, LabCamera], dict[str, Clip]]:
    """Pairs clips with cameras by name, or else by order. Also returns the recording's clips."""
    cameras = {camera.name: camera for camera in stated.cameras}
    takes = _takes_as_found(stated, list(clips), take) or _takes(stated.names, list(clips))
    if len(takes) > 1:
        chosen = [owners for owners in takes if take and take.stem in owners]
        if not chosen:
            firsts = listing([clips[min(owners)].path.name for owners in takes], 3)
            raise Blur3dError(
                f"{next(iter(clips.values())).path.parent} holds {len(takes)} recordings; name one "
                f"video of the one you want: {firsts}"
            )
        takes, clips = chosen, {name: clips[name] for name in chosen[0]}
    owners = takes[0] if takes else {}
    if len(owners) < min(len(stated.names), len(clips)) or not clips:
        if in_order := _in_order(stated, list(clips), len(owners)):
            owners = in_order
            pairs = listing([f"{clip} is {name}" for clip, name in owners.items()])
            notes.append(f"clips and cameras differ in name, and are paired in order: {pairs}")
        elif len(owners) < 2:
            raise Blur3dError(
                f"{file} has the cameras {listing(stated.names)}, but the clips are "
                f"{listing(list(clips)) or 'missing'}; name each clip after its camera"
            )
    return {clip: cameras[name] for clip, name in owners.items() if name in cameras}, clips


def _takes_as_found(stated: LabFile, clips: list[str], take: Path | None) -> list[dict[str, str]]:
    """Groups clips by the names that a rig.toml keeps of its own, if those are not the lab's."""
    if not any(camera.clip for camera in stated.cameras):
        return []
    names = {camera.clip or camera.name: camera.name for camera in stated.cameras}
    takes = (owners for owners in _takes(list(names), clips) if not take or take.stem in owners)
    return [{clip: names[name] for clip, name in owners.items()} for owners in takes]


def _in_order(stated: LabFile, clips: list[str], named: int) -> dict[str, str]:
    """Pairs by order, if there is a camera for each clip and the `named` pairs agree."""
    if stated.layout in ("Pose2Sim", "Qualisys"):
        clips = sorted(clips, key=last_number_key)
    for names in stated.filming or [stated.names]:
        shifted = named == len(names) - 1 and _counts_up(names) and _counts_up(clips)
        if len(names) == len(clips) and (not named or shifted):
            return dict(zip(clips, names, strict=True))
    return {}


def _takes(names: list[str], clips: list[str]) -> list[dict[str, str]]:
    """For each recording, the camera of each clip: cam_1, port_1, walk-camA or run_Miqus_21386."""
    whole = {clip: name for clip in clips if (name := same_name(clip, names))}
    if len(set(whole.values())) == len(whole) > 1:
        return [whole]
    for spell in re.escape, _ending:
        takes: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        for name in names:
            pattern = re.compile(
                rf"(?:(?<![^\W_])|(?<=cam)|(?<=camera))0*{spell(casefold(name))}(?![^\W_])"
            )
            for clip in clips:
                for found in pattern.finditer(text := _PLACE_IN_RIG.sub("", casefold(clip))):
                    takes[text[: found.start()], text[found.end() :]][clip] = name
        most = max(map(len, takes.values()), default=0)
        if most > 1:
            fullest = [rest for rest, owners in takes.items() if len(owners) == most]
            marked = [rest for rest in fullest if re.search(r"cam(era)?[ _-]?$", rest[0])]
            return [takes[rest] for rest in marked or fullest]
    return []


def _ending(name: str) -> str:
    """The number that tells a camera from the others, as in int_cam01_img."""
    numbers = re.findall(r"cam(?:era)?[ _-]?(\d+)", name)
    return str(int(numbers[-1])) if numbers else re.escape(name)


def _counts_up(names: list[str]) -> bool:
    """Whether the names' last numbers count up from 0 or from 1."""
    numbers = [int(found[-1]) for name in names if (found := re.findall(r"\d+", name))]
    return numbers in (list(range(len(names))), list(range(1, len(names) + 1)))
