"""A rig that was found, in words."""

from blur3d.deblur.capture.rig import PosedClip, Rig
from blur3d.text.columns import aligned


def describe(rig: Rig) -> str:
    position = f"position, {rig.unit}" if rig.unit else "position"
    header = "camera", "focal px", position, "start s", "exposure ms", "readout ms"
    notes = (f"Note: {note}." for note in rig.notes)
    return "\n".join([*aligned([header, *map(_row, rig.cameras)]), "", *notes])


def _row(posed: PosedClip) -> tuple[str, ...]:
    timing = posed.timing
    return (
        posed.name,
        f"{posed.lens.fitted(*posed.clip.size, posed.clip.path).camera.fx:.1f}",
        " ".join(f"{value:8.3f}" for value in posed.world_from_camera[:3, 3]),
        f"{timing.start_s:+.4f}",
        *(f"{1000 * s:.1f}" if s else "-" for s in (timing.exposure_s, timing.readout_s)),
    )
