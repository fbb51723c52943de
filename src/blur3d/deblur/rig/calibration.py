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
from blur3d.deblur.capture.rig import PosedClip, Rig
from blur3d.deblur.capture.rig_toml import as_toml, metadata_of
from blur3d.deblur.capture.timing import one_length, one_rate, starts_known
from blur3d.deblur.rig.adjust import READOUT_SPREAD_S, USUAL_READOUT_S, Estimate
from blur3d.deblur.rig.bundle import BEND, READOUT, START, TURN, ZOOM, pose_of
from blur3d.deblur.rig.gravity import level_up
from blur3d.deblur.rig.known import Known
from blur3d.deblur.rig.reel import Reel
from blur3d.deblur.rig.scale import Scale, check_names, find_scale
from blur3d.deblur.rig.solve import Solution, Undetermined, solve
from blur3d.deblur.rig.sources import Sources
from blur3d.deblur.rig.survey import Survey
from blur3d.errors import Blur3dError
from blur3d.geometry.distortion import Distortion
from blur3d.io.calibration.labs import Timing, parse_toml
from blur3d.io.files import write_text
from blur3d.io.outputs import guard
from blur3d.progress import progress
from blur3d.text import read_text

_FEWEST_STREAKS = 5
"""Long enough to tell a camera's exposure."""
_CLEAR = 2.5
"""In standard errors."""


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
    sources = Sources.of(Path(folder), known, output=output)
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
    sources = Sources.of(Path(path), known, rig)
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


def _read_back(sources: Sources, text: str) -> Rig:
    """So that a run that finds the file has the very numbers of the run that made it."""
    given = sources.rig
    clips = {posed.name: posed.clip for posed in given.cameras}
    read = lab_rig(parse_toml(text, given.source), given.source, clips)
    if sources.posed:
        pairs = zip(given.cameras, read.cameras, strict=True)
        read = replace(given, cameras=[replace(own, timing=new.timing) for own, new in pairs])
    return replace(read, notes=metadata_of(text)["notes"])


@threadpool_limits.wrap(limits=1)  # Its matrices are small, so more threads only spin.
def _find(sources: Sources, known: Known, fps: float | None, show: bool) -> Rig:
    reels, timed = sources.reels(fps)
    check_names(known, reels)
    with progress(
        "Finding what moves", sum(len(reel.times) for reel in reels), show=show
    ) as advance:
        survey = Survey.of([reel.within() for reel in reels], advance)
    rig = replace(sources.rig, notes=[n for n in sources.rig.notes if "other clips" not in n])
    try:
        with progress("Placing cameras", len(reels), show=show) as advance:
            given = Estimate(*sources.unknowns(), survey.still())
            given.stated_zooms = sources.stated_zooms()
            solution = solve(survey, given, timed, advance)
        what = "the clocks" if sources.posed else "the cameras"
        rig.notes.append(f"{what} were found from {solution.evidence}")
        if not sources.posed:
            rig.notes += _lens_notes(solution)
            _pose(rig, reels, solution, find_scale(known, solution, reels, rig.notes))
    except Undetermined as error:
        raise Undetermined(f"cannot calibrate {sources.root}: {error}") from None
    rig.cameras = [
        replace(posed, timing=_timing(index, solution, reels[index], fps or posed.timing.fps))
        for index, posed in enumerate(rig.cameras)
    ]
    return rig


def _lens_notes(solution: Solution) -> list[str]:
    """A long lens may give sure speeds and still leave its own focal length open."""
    error = solution.estimate.errors[:, ZOOM].max()
    known = error and not solution.by_outlines
    return [f"the focal lengths are good to about {error:.1%}"] if known else []


def _timing(camera: int, solution: Solution, reel: Reel, fps: float | None) -> Timing:
    estimate, row = solution.estimate, solution.estimate.rows[camera]
    tracks = (track for ball in solution.balls for track in ball.tracks if track.camera == camera)
    exposures = [exposure for track in tracks for exposure in track.exposures_s]
    rolls = solution.gravity or _rolls(estimate)
    readout = float(np.clip(row[READOUT], 0, reel.interval)) if rolls else 0.0
    start = float(row[START] - estimate.rows[0, START])
    return Timing(start, fps, _exposure(exposures, reel.interval), readout)


def _exposure(by_streaks: list[float], interval: float) -> float | None:
    """None unless many streaks agree."""
    if len(by_streaks) < _FEWEST_STREAKS:
        return None
    low, middle, high = np.quantile(by_streaks, [0.25, 0.5, 0.75]).tolist()
    return min(middle, interval) if high - low < 0.4 * middle < 0.4 * 1.15 * interval else None


def _rolls(estimate: Estimate) -> bool:
    """Whether a readout is given, or the footage itself, without the prior, shows one."""
    readouts, errors = estimate.rows[:, READOUT], estimate.errors[:, READOUT]
    if not errors.all():
        return True
    weights = (errors**-2 - READOUT_SPREAD_S**-2).clip(min=1e-9)
    own = (readouts / errors**2 - USUAL_READOUT_S / READOUT_SPREAD_S**2) / weights
    return bool((own * np.sqrt(weights) > _CLEAR).any())


def _pose(rig: Rig, reels: list[Reel], solution: Solution, scale: Scale) -> None:
    """Puts z up, x to the first camera's right, and the origin under the subject's middle."""
    rows, gravity = solution.estimate.rows, solution.gravity
    up = -gravity.vector if gravity else level_up(rows)
    right = Rotation.from_rotvec(rows[0, TURN]).apply([1, 0, 0])
    turn = Rotation.align_vectors([[0, 0, 1], [1, 0, 0]], [up, right], [np.inf, 1])[0]
    points = turn.apply(solution.uncertainty.seen.triangulated(rows))
    origin = np.r_[np.median(points[:, :2], axis=0), np.quantile(points[:, 2], 0.01)]
    rig.cameras = [
        _posed(posed, reel.lens, row, turn, origin, scale.length)
        for posed, reel, row in zip(rig.cameras, reels, rows, strict=True)
    ]
    rig.up = np.array([0.0, 0.0, 1.0]) if gravity else None
    rig.unit, rig.scale_error = "m" if scale.source else "", scale.error


def _posed(
    posed: PosedClip, lens: Lens, row: np.ndarray, turn: Rotation, origin: np.ndarray, unit: float
) -> PosedClip:
    pose, zoom = pose_of(row), np.exp(row[ZOOM])
    pose[:3] = turn.as_matrix() @ pose[:3]
    pose[:3, 3] = (pose[:3, 3] - origin) / unit
    camera = replace(lens.camera, fx=lens.camera.fx * zoom, fy=lens.camera.fy * zoom)
    found = (
        Distortion("FULL_OPENCV", (*row[BEND].tolist(), *[0.0] * 6)) if row[BEND].any() else None
    )
    lens = replace(lens, camera=camera, distortion=lens.distortion or found)
    return replace(posed, lens=lens, world_from_camera=pose)
