"""An inspection in words."""

from blur3d.deblur.capture import Capture, View
from blur3d.deblur.capture.rig import listing
from blur3d.deblur.inspection.checks import CameraCheck, Inspection
from blur3d.geometry.distortion import Distortion
from blur3d.text.columns import aligned

_COLUMNS = ("camera", "size", "focal px", "lens", "position", "misfit px", "drift px", "")


def describe(inspection: Inspection) -> str:
    """What was read, a row for each camera, and what looks wrong."""
    capture = inspection.capture
    rows = [_COLUMNS, *map(_row, capture.views, inspection.cameras)]
    notes = (f"Note: {note}." for note in capture.notes)
    return "\n".join([*_summary(capture), *notes, "", *aligned(rows), "", *_findings(inspection)])


def _summary(capture: Capture) -> list[str]:
    count, numbers = len(capture.views), capture.frame_numbers
    content = f"{count} photographs of a still scene"
    if capture.frame_count > 1:
        content = f"{count} cameras × {len(numbers)} frames ({numbers[0]} to {numbers[-1]})"
        if capture.fps != 1 / numbers.step:
            content += f" at {capture.fps:.5g} frames a second"
    depth = "no near and far are stated, and none are needed"
    if bounds := [view.bounds for view in capture.views if view.bounds]:
        nears, fars = zip(*bounds, strict=True)
        depth = f"depths run from {min(nears):.3g} to {max(fars):.3g}"
    unit = f" Lengths are in {capture.unit}." if capture.unit else ""
    return [f"{capture.path}: {capture.layout} layout, {content}; {depth}.{unit}"]


def _row(view: View, check: CameraCheck) -> tuple[str, ...]:
    return (
        view.name,
        f"{view.width}×{view.height}",
        f"{view.camera.fx:.1f}",
        _lens_kind(view.lens.distortion),
        " ".join(f"{value:9.4g}" for value in view.world_from_camera[:3, 3].round(9)),
        *("-" if value is None else f"{value:.2f}" for value in (check.misfit_px, check.drift_px)),
        "MOVING" if check.moving else "MISPOSED" * check.misposed,
    )


def _findings(inspection: Inspection) -> list[str]:
    capture, checks = inspection.capture, inspection.cameras
    misposed = [check for check in checks if check.misposed]
    lines = [
        f"{check.name} looks misposed: it sees details {check.misfit_px:.1f} px or more from where "
        "the others put them. Check that the clip is this camera's, or calibrate it again."
        for check in misposed
    ]
    if len(misposed) > len(checks) / 2:
        lines = [
            f"{len(misposed)} of {len(checks)} cameras look misposed, so the poses as a whole do "
            "not fit the pictures. Check their order, their axes, their direction (world to camera "
            "or camera to world) and the focal length."
        ]
    lines += [
        f"{check.name} looks moving: its picture slides by {check.drift_px:.1f} px. Fit with "
        f"--hold-out {check.name}, or choose --frames in which it stands still."
        for check in checks
        if check.moving
    ]
    lines += [
        f"{name} is unregistered: it has pictures but no pose, and is left out."
        for name in capture.unregistered
    ]
    doubts = []
    if names := [check.name for check in checks if check.misfit_px is None]:
        doubts.append(f"Too few details are shared to check the pose of {listing(names)}.")
    if capture.frame_count > 1 and (names := [c.name for c in checks if c.drift_px is None]):
        doubts.append(f"The picture is too plain to tell whether {listing(names)} stood still.")
    verdict = f"No {'checked ' * bool(doubts)}camera looks misposed, moving or unregistered."
    return [*(lines or [verdict]), *doubts]


def _lens_kind(distortion: Distortion | None) -> str:
    if distortion is None:
        return "pinhole"
    return "fisheye" if distortion.is_fisheye else "distorted"
