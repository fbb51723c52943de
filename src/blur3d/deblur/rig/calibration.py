"""Finding a rig's poses, lenses and clocks from its videos."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation
from threadpoolctl import threadpool_limits

from blur3d.deblur.capture import Capture
from blur3d.deblur.capture.lab import lab_rig
from blur3d.deblur.capture.lens import Lens
from blur3d.deblur.capture.load import build_capture
from blur3d.deblur.capture.rig import Rig
from blur3d.deblur.capture.rig_toml import as_toml, metadata_of
from blur3d.deblur.capture.timing import one_length, one_rate, starts_known
from blur3d.deblur.rig.adjust.bundle import CONFIG as PRIORS
from blur3d.deblur.rig.cameras import (
    LOG_FOCAL,
    RADIAL,
    READOUT,
    ROTATION,
    START,
    Parameters,
    level_up,
    pose_of,
)
from blur3d.deblur.rig.detect.detections import Detections
from blur3d.deblur.rig.detect.stream import Stream
from blur3d.deblur.rig.known import Known
from blur3d.deblur.rig.scale import LengthUnit, check_names, find_unit
from blur3d.deblur.rig.solve import RigSolution, Undetermined, solve
from blur3d.deblur.rig.sources import RigSources
from blur3d.errors import Blur3dError
from blur3d.geometry.distortion import Distortion
from blur3d.io.calibration.labs import Timing, parse_toml
from blur3d.io.files import write_text
from blur3d.io.outputs import guard
from blur3d.progress import progress
from blur3d.text import read_text


def calibrate(
    folder: Path | str,
    output: Path | str,
    known: Known | None = None,
    *,
    fps: float | None = None,
    overwrite: bool = False,
    show: bool = False,
) -> Rig:
    """Writes the poses, lenses and clocks of a folder's cameras. Poses that it has are kept.

    Raises `Undetermined`, with what to film, if the footage does not fix them.
    """
    known, output = known or Known(), Path(output)
    if output.suffix.lower() != ".toml":
        raise Blur3dError(f"cannot write a calibration named {output}; end its name with .toml")
    sources = RigSources.of(Path(folder), known, output=output)
    key = sources.key(known, fps)
    with guard(output, inputs=sources.files, job=key, overwrite=overwrite) as writing:
        if not writing.done:
            write_text(writing.drafts[0], as_toml(_find(sources, known, fps, show), made_from=key))
    return _read_back(sources, read_text(output))


def open_capture(
    path: Path | str,
    frames: slice | str | None = None,
    scale: float = 1.0,
    *,
    fps: float | None = None,
    masks: Path | None = None,
    rig: Path | None = None,
    known: Known | None = None,
    kept: Path | None = None,
    show: bool = False,
) -> tuple[Capture, str | None]:
    """As `load_capture`, but first finds the poses, or the clocks of clips that are out of step.

    Also returns the text of a rig.toml with what it found. If the file `kept` holds the text of
    an earlier call on the same clips, that is used.
    """
    known = known or Known()
    sources = RigSources.of(Path(path), known, rig)
    given, text = sources.rig, None
    alike = one_rate(given, fps) and not given.foreign_clocks
    if not (sources.posed and (starts_known(given) or (alike and one_length(given)))):
        key = sources.key(known, fps)
        text = read_text(kept) if kept and kept.is_file() else None
        if metadata_of(text or "").get("made_from") != key:
            try:
                text = as_toml(_find(sources, known, fps, show), made_from=key)
            except Blur3dError:
                if not (sources.posed and alike):
                    raise
                text = None  # Unequal lengths alone do not show that the starts differ.
    found = _read_back(sources, text) if text else given
    return build_capture(sources.root, found, frames, scale, fps, masks), text


def _read_back(sources: RigSources, text: str) -> Rig:
    """Reads the rig from its text, so that a later run that finds the file gets equal numbers."""
    given = sources.rig
    clips = {posed.name: posed.clip for posed in given.cameras}
    read = lab_rig(parse_toml(text, given.source), given.source, clips)
    if sources.posed:
        pairs = zip(given.cameras, read.cameras, strict=True)
        read = replace(given, cameras=[replace(own, timing=new.timing) for own, new in pairs])
    return replace(read, notes=metadata_of(text)["notes"])


@threadpool_limits.wrap(limits=1)  # Its matrices are small, so more threads only spin.
def _find(sources: RigSources, known: Known, fps: float | None, show: bool) -> Rig:
    streams, timed = sources.streams(fps)
    check_names(known, streams)
    detections = Detections.of(streams, show=show)
    rig = replace(sources.rig, notes=[n for n in sources.rig.notes if "other clips" not in n])
    try:
        with progress("Placing cameras", len(streams), show=show) as advance:
            solution = solve(detections, sources.bundle(), timed, advance)
        what = "the clocks" if sources.posed else "the cameras"
        rig.notes.append(f"{what} were found from {solution.evidence}")
        if not sources.posed:
            if error := solution.posterior.errors[:, LOG_FOCAL].max():  # Speeds may be surer.
                rig.notes.append(f"the focal lengths are good to about {error:.1%}")
            _pose(rig, streams, solution, find_unit(known, solution, streams, rig.notes))
    except Undetermined as error:
        raise Undetermined(f"cannot calibrate {sources.root}: {error}") from None
    rig.cameras = [
        replace(posed, timing=_timing(index, solution, streams[index], fps or posed.timing.fps))
        for index, posed in enumerate(rig.cameras)
    ]
    return rig


def _timing(camera: int, solution: RigSolution, stream: Stream, fps: float | None) -> Timing:
    cameras = solution.posterior.best.cameras
    tracks = (track for ball in solution.balls for track in ball.tracks if track.camera == camera)
    exposures = [exposure for track in tracks for exposure in track.exposures_s]
    readout = np.clip(cameras[camera, READOUT], 0, stream.interval) if _rolls(solution) else 0
    start = cameras[camera, START] - cameras[0, START]
    return Timing(float(start), fps, _exposure(exposures, stream.interval), float(readout))


def _exposure(by_streaks: list[float], interval: float) -> float | None:
    """The streaks' median, if there are five or more and the middle half of them agree."""
    if len(by_streaks) < 5:
        return None
    low, middle, high = np.quantile(by_streaks, [0.25, 0.5, 0.75]).tolist()
    return min(middle, interval) if high - low < 0.4 * middle and middle < 1.15 * interval else None


def _rolls(solution: RigSolution) -> bool:
    """Whether to keep the readouts: if a ball flies, one is given, or the footage shows one."""
    posterior = solution.posterior
    readouts, errors = posterior.best.cameras[:, READOUT], posterior.errors[:, READOUT]
    if solution.thrown or not errors.all():
        return True
    information = (errors**-2 - PRIORS.readout_sigma_s**-2).clip(min=1e-9)
    score = readouts / errors**2 - PRIORS.readout_s / PRIORS.readout_sigma_s**2
    return bool((score / np.sqrt(information) > PRIORS.loss_scale).any())


def _pose(rig: Rig, streams: list[Stream], solution: RigSolution, unit: LengthUnit) -> None:
    """Puts z up, x to the first camera's right, and the origin under the subject's middle."""
    cameras, gravity = solution.posterior.best
    up = -gravity if solution.thrown else level_up(cameras)
    right = Rotation.from_rotvec(cameras[0, ROTATION]).apply([1, 0, 0])
    turn = Rotation.align_vectors([[0, 0, 1], [1, 0, 0]], [up, right], [np.inf, 1])[0]
    points = turn.apply(solution.posterior.subject.triangulate(cameras))
    origin = np.r_[np.median(points[:, :2], axis=0), np.quantile(points[:, 2], 0.01)]
    posed_clips = []
    for index, (posed, values) in enumerate(zip(rig.cameras, cameras, strict=True)):
        pose, lens = pose_of(values), _adjusted_lens(streams[index].lens, values)
        pose[:3] = turn.as_matrix() @ pose[:3]
        pose[:3, 3] = (pose[:3, 3] - origin) / unit.length
        posed_clips.append(replace(posed, lens=lens, world_from_camera=pose))
    rig.cameras = posed_clips
    rig.up = np.array([0.0, 0.0, 1.0]) if solution.thrown else None
    rig.unit, rig.scale_error = "m" if unit.source else "", unit.error


def _adjusted_lens(lens: Lens, values: Parameters) -> Lens:
    zoom = np.exp(values[LOG_FOCAL])
    camera = replace(lens.camera, fx=lens.camera.fx * zoom, fy=lens.camera.fy * zoom)
    if values[RADIAL].any() and not lens.distortion:
        lens = replace(
            lens, distortion=Distortion("FULL_OPENCV", (*values[RADIAL].tolist(), *[0.0] * 6))
        )
    return replace(lens, camera=camera)
