"""A folder's clips as streams, with the lenses and poses that are given."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from blur3d.deblur.capture.clips import Clip, VideoClip
from blur3d.deblur.capture.discover import entries_in
from blur3d.deblur.capture.lab import NoPoses, find_calibration, find_take, with_clip
from blur3d.deblur.capture.lens import Lens
from blur3d.deblur.capture.load import check_numbering, read_rig
from blur3d.deblur.capture.names import same_name
from blur3d.deblur.capture.pairing import pair
from blur3d.deblur.capture.rig import PosedClip, Rig
from blur3d.deblur.capture.rig_toml import metadata_of
from blur3d.deblur.capture.timestamps import with_timestamps
from blur3d.deblur.capture.timing import check_rate
from blur3d.deblur.capture.upright import reframed
from blur3d.deblur.rig.adjust.bundle import Bundle
from blur3d.deblur.rig.cameras import CENTRE, LOG_FOCAL, RADIAL, READOUT, START, parameters_of
from blur3d.deblur.rig.detect.stream import Stream
from blur3d.deblur.rig.known import Known
from blur3d.deblur.rig.stated_lens import stated_focal_px
from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera
from blur3d.io.calibration import read_calibration
from blur3d.io.calibration.anipose import AniposeProject
from blur3d.io.calibration.labs import read_lab_file
from blur3d.io.receipts import job_key
from blur3d.text import read_text

_MOST_CAMERAS, _FRAMES = 64, range(8, 20_001)
"""The stated limits. Every pair of plates is matched, and every offset tried."""
_LAB_FILES = ".toml", "intri.yml", "intri.yaml", ".qca.txt"


@dataclass(frozen=True)
class RigSources:
    root: Path
    rig: Rig
    """Its poses mean nothing unless it is `posed`."""
    posed: bool
    lenses: dict[str, bool]
    """The cameras whose lenses are given, and whether with their distortion."""
    given: Path | None
    """The file or folder that gives those."""

    @classmethod
    def of(
        cls, path: Path, known: Known, rig: Path | None = None, output: Path | None = None
    ) -> "RigSources":
        """Intrinsics overrule all poses. A length or an `output` overrules our own results."""
        without = [output.resolve()] if output and _is_result(output) else []
        intrinsics = known.intrinsics
        while not intrinsics:
            try:
                root, found = read_rig(path, rig, without)
            except NoPoses:
                intrinsics = rig or (find_calibration(path, without) if path.is_dir() else path)
                break
            again = known.has_length or (output and not found.foreign_clocks)
            if again and not rig and path.is_dir() and _is_result(found.source):
                without.append(found.source.resolve())
            elif known.has_length:
                raise Blur3dError(
                    f"{found.source} already sets the scale; remove it, or give no length"
                )
            else:
                return cls(
                    root, found, True, {posed.name: True for posed in found.cameras}, found.source
                )
        if not path.is_dir():
            raise Blur3dError(f"{path} is no folder; name the one that holds the videos")
        clips, found = find_take(path), Rig("rig.toml", path)
        if not clips:
            raise Blur3dError(f"{path} holds fewer than two videos; put one for each camera in it")
        lenses, bent = _lenses(intrinsics, clips, found.notes) if intrinsics else ({}, False)
        for guessed in _guessed(path, clips):
            posed = lenses.get(guessed.name, guessed)
            posed = replace(posed, world_from_camera=np.eye(4), alias=posed.alias or guessed.alias)
            found.cameras.append(reframed(posed, found.notes))
        found.cameras = with_timestamps(found.cameras)
        return cls(path, found, False, dict.fromkeys(lenses, bent), intrinsics)

    @property
    def files(self) -> list[Path]:
        given = [self.given] if self.given and self.given.is_file() else []
        return [*given, *(file for posed in self.rig.cameras for file in posed.clip.files)]

    def key(self, known: Known, fps: float | None) -> str:
        """A digest of all that decides the calibration."""
        lenses = [
            (posed.name, repr(posed.lens), posed.world_from_camera) for posed in self.rig.cameras
        ]
        rates = [posed.timing.fps for posed in self.rig.cameras if posed.timing.fps]
        return job_key([lenses, self.files, replace(known, intrinsics=None), fps, *rates])

    def streams(self, fps: float | None) -> tuple[list[Stream], bool]:
        """The streams, and whether their times are seconds."""
        check_rate(fps)
        if len(self.rig.cameras) > _MOST_CAMERAS:
            raise Blur3dError(
                f"{self.root} has over {_MOST_CAMERAS} cameras; pose them with COLMAP"
            )
        streams, timed = [], True
        for posed in self.rig.cameras:
            clip, rate = posed.clip, fps or posed.timing.fps
            check_numbering(clip)
            if len(clip) not in _FRAMES:
                raise Blur3dError(
                    f"{clip.path} has {len(clip)} frames; calibration takes clips of "
                    f"{_FRAMES[0]} to {_FRAMES[-1]:,}"
                )
            if isinstance(clip, VideoClip) and clip.info.timeline.timed:
                times = clip.times * (clip.fps / rate if rate else 1)
            else:
                timed &= bool(rate or self.rig.fps)
                times = np.arange(len(clip)) / (rate or self.rig.fps or 1)
            lens = posed.lens.fitted(*clip.size, clip.path)
            lens.check(clip.path)
            streams.append(Stream(posed.name, clip, lens, range(len(clip)), times))
        return streams, timed

    def bundle(self) -> Bundle:
        """The cameras as far as they are given, and the lenses that the clips' metadata state."""
        cameras = np.array([parameters_of(posed.world_from_camera) for posed in self.rig.cameras])
        free, stated = np.ones(cameras.shape, bool), {}
        for index, posed in enumerate(self.rig.cameras):
            free[index, LOG_FOCAL] = posed.name not in self.lenses
            free[index, RADIAL] = not self.lenses.get(posed.name)
            cameras[index, READOUT] = posed.timing.readout_s
            if free[index, LOG_FOCAL] and (focal_px := stated_focal_px(posed.clip)):
                stated[index] = float(np.log(focal_px / posed.lens.camera.fx))
        free[:, READOUT] = cameras[:, READOUT] == 0
        if self.posed:
            free[:, :START] = False
            cameras[:, CENTRE] -= cameras[0, CENTRE]
            cameras[:, CENTRE] /= np.linalg.norm(cameras[:, CENTRE], axis=1).max()
        return Bundle(cameras, free, stated_focals=stated)


def _is_result(file: Path) -> bool:
    return (
        file.suffix.lower() == ".toml"
        and file.is_file()
        and "made_from" in metadata_of(read_text(file))
    )


def _guessed(folder: Path, clips: dict[str, Clip]) -> Iterator[PosedClip]:
    """With a usual lens. In an Anipose project, they have its names and its offsets."""
    project = AniposeProject.around(folder)
    aliases, corners = (project.names(list(clips)), project.offsets) if project else ({}, {})
    for name, clip in clips.items():
        lens, alias = Lens(Camera.from_fov(*clip.size), *clip.size), aliases.get(name, "")
        yield PosedClip(name, clip, lens, np.eye(4), alias=alias, corner=corners.get(alias, (0, 0)))


def _lenses(
    file: Path, clips: dict[str, Clip], notes: list[str]
) -> tuple[dict[str, PosedClip], bool]:
    """The cameras whose lenses it gives, and whether it states their distortion."""
    if not file.exists():
        raise Blur3dError(f"{file} does not exist; name the calibration of the lenses")
    notes.append(f"the lenses are those of {file}")
    if file.name.lower().endswith(_LAB_FILES):
        owners, _ = pair(read_lab_file(file), clips, file, None, notes)
        return {name: with_clip(camera, name, clips[name]) for name, camera in owners.items()}, True
    files = dict.fromkeys(clips, file)
    if file.is_dir():
        others = (
            own for own in entries_in(file) if not any(own in clip.files for clip in clips.values())
        )
        files = {
            name: own for own in others if own.is_file() and (name := same_name(own.stem, clips))
        }
        if not files:
            raise Blur3dError(f"{file} has no camera's lens; name one {next(iter(clips))}.json")
    lenses = {}
    for name, own in files.items():
        stated, size = read_calibration(own, clips[name].path), clips[name].size
        try:
            lens = Lens(stated.for_image(*size).camera, *size)
        except Blur3dError as error:
            raise Blur3dError(f"{own} does not fit {clips[name].path}: {error}") from None
        lenses[name] = PosedClip(name, clips[name], lens, np.eye(4))
    return lenses, False
